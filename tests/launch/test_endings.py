"""However a job ends, its first cause is told, the exit status fits, and no process is left."""

import os
import re
import signal

import pytest
from running import Running, state_of, wait_until, wait_until_gone

pytestmark = pytest.mark.sanitized

# Each rank leaves a grandchild in another session, which holds its output and ignores the same signals.
STUBBORN = 'trap "" TERM INT HUP; setsid sleep 600 & echo $PMI_RANK $$ $PPID $!; wait'


@pytest.mark.parametrize(
    ("how", "value", "status", "report"),
    [
        ("exit", 0, 1, "exited with status 0 without calling MPI_Finalize"),
        ("exit", 5, 5, "exited with status 5 without calling MPI_Finalize"),
        ("abort", 42, 42, "MPI_Abort"),
        ("abort", 256, 1, "MPI_Abort"),
        ("raise", signal.SIGKILL.value, 137, "SIGKILL"),
    ],
)
def test_only_the_rank_that_failed_is_reported(mpirun, rank, how, value, status, report):
    done = mpirun("-n", 3, rank, how, value, check=False)
    assert (done.returncode, re.findall(r"rank (\d+)", done.stderr)) == (status, ["2"])
    assert report in done.stderr
    assert done.stdout.count("was here") == 3


def test_a_death_behind_a_script_that_goes_on_ends_the_job(mpirun, rank):
    done = mpirun("-n", 2, "sh", "-c", '"$0" exit; sleep 600', rank, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"dunlin: rank 1 on \S+ ended without calling MPI_Finalize\n", done.stderr)


def test_a_crash_behind_a_script_that_hides_it_is_named(mpirun, rank):
    done = mpirun("-n", 2, "sh", "-c", 'ulimit -c 0; "$0" raise 4; true', rank, check=False)
    assert done.returncode == 128 + signal.SIGILL
    assert re.search(r"dunlin: rank 1 on \S+ was killed by signal 4 .*\n  #0", done.stderr)


def test_a_script_that_does_not_wait_for_its_program_is_told_so(mpirun, rank):
    script = '(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; exec "$0") &'
    done = mpirun("--mca", "kill_delay", 60, "-n", 1, "sh", "-c", script, rank, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"dunlin: rank 0 on \S+ exited and left its MPI program in the background.*\n", done.stderr)


def test_a_rank_that_never_calls_mpi_init_does_not_hang_the_others(mpirun, rank):
    done = mpirun("-n", 2, rank, ":", "-n", 1, "true", check=False)
    assert done.returncode == 1
    assert re.match(r"dunlin: rank 2 on \S+ exited without calling MPI_Init", done.stderr)


def test_a_failure_after_mpi_finalize_lets_the_others_finish(mpirun, rank):
    done = mpirun("-n", 2, rank, "fail-late", 3, check=False)
    assert done.returncode == 3
    assert "rank 0 wrote its results" in done.stdout


def test_the_first_failing_rank_gives_the_status(mpirun):
    assert mpirun("-n", 1, "sleep", 600, ":", "-n", 1, "sh", "-c", "exit 7", check=False).returncode == 7


def test_a_timeout_ends_the_job(launcher):
    with (
        Running(launcher, "-n", 2, "--timeout", 1, "sleep", 600) as by_option,
        Running(launcher, "-n", 2, "sleep", 600, env={"MPIEXEC_TIMEOUT": "1"}) as by_variable,
    ):
        for done in by_option.finish(), by_variable.finish():
            assert done.returncode == 110
            assert "timeout of 1 s" in done.stderr


@pytest.mark.parametrize(
    ("start", "status", "lives"), [("setsid", 0, True), ("nohup", 0, True), ("setsid", 3, True), ("nohup", 3, False)]
)
def test_a_helper_outlives_the_job_unless_that_failed_and_it_had_not_detached(mpirun, tmp_path, start, status, lives):
    helper = f"{start} sh -c 'echo $$ >id; exec sleep 600' >/dev/null 2>&1 &"
    script = f"{helper} until test -s id; do sleep 0.01; done; exit {status}"
    done = mpirun("--mca", "kill_delay", 600, "-n", 1, "sh", "-c", script, cwd=tmp_path, check=False)
    process = int((tmp_path / "id").read_text())
    assert (done.returncode, state_of(process) != "Z") == (status, lives)
    if lives:
        os.kill(process, signal.SIGKILL)


def test_what_a_rank_started_may_finish_writing(mpirun):
    done = mpirun("--mca", "kill_delay", 60, "-n", 1, "sh", "-c", "(sleep 0.1; echo late) &")
    assert (done.stdout, done.stderr) == ("late\n", "")


def test_only_output_that_is_cut_off_draws_a_warning(mpirun):
    hasty = "--mca", "kill_delay", 0, "-n", 2
    assert "left running" in mpirun(*hasty, "sh", "-c", "while echo more; do sleep 0.1; done &").stderr
    assert mpirun(*hasty, "seq", 30_000).stderr == ""


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("mpirun", signal.SIGTERM),
        ("mpirun", signal.SIGKILL),
        ("its group", signal.SIGINT),
        ("its group", signal.SIGKILL),
        ("the daemon", signal.SIGTERM),
        ("the daemon", signal.SIGKILL),
    ],
)
def test_no_signal_leaves_a_process(launcher, victim, number):
    with Running(launcher, "--mca", "kill_delay", 0.05, "-n", 2, "sh", "-c", STUBBORN) as job:
        processes = job.read_processes(2)
        os.kill({"mpirun": job.pid, "its group": -job.pid, "the daemon": processes[0][1]}[victim], number)
        done = job.finish()
        wait_until_gone(sum(processes, []))
    assert done.returncode != 0
    assert done.returncode == -signal.SIGKILL or number.name in done.stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGUSR1, 0), (signal.SIGTERM, 143)])
def test_signals_reach_the_ranks(launcher, number, status):
    script = f'trap "echo caught; exit 0" {number.name[3:]}; echo $PMI_RANK $$; while :; do sleep 1 & wait; done'
    with Running(launcher, "--mca", "kill_delay", 30, "-n", 2, "sh", "-c", script) as job:
        job.read_processes(2)
        job.send_signal(number)
        done = job.finish()
    assert (done.returncode, done.stdout) == (status, "caught\ncaught\n")


def test_a_program_may_save_its_work_although_its_script_has_died(launcher, tmp_path):
    # The trap comes second. A child forked with it could swallow the signal before it had become sleep.
    program = f"sleep 600 >&- 2>&- & trap 'sleep 0.3; touch {tmp_path}/saved; exit' TERM; "
    program += "echo 0 $$; exec >&- 2>&-; wait"
    with Running(launcher, "--mca", "kill_delay", 60, "-n", 1, "sh", "-c", 'sh -c "$0"; exit', program) as job:
        job.read_processes(1)
        job.terminate()
        assert job.finish().returncode == 128 + signal.SIGTERM
    assert (tmp_path / "saved").exists()


def test_signals_that_the_shell_switched_off_do_not_end_the_job(launcher):
    script = "echo $PMI_RANK $$; read line"
    with Running("sh", "-c", 'trap "" INT HUP; exec "$@"', "-", launcher, "-n", 1, "sh", "-c", script) as job:
        ((process,),) = job.read_processes(1)
        for number in (signal.SIGINT, signal.SIGHUP):
            job.send_signal(number)
            os.kill(process, number)
        assert (job.communicate("\n", timeout=60), job.returncode) == (("", ""), 0)


def test_ctrl_z_suspends_the_whole_job_and_it_goes_on_afterwards(launcher, rank, tmp_path):
    with Running(launcher, "-n", 2, rank, "stay", tmp_path / "over") as job:
        processes = [job.pid] + [own for own, _ in job.read_processes(2)]
        os.killpg(job.pid, signal.SIGTSTP)
        wait_until(lambda: all(state_of(process) == "T" for process in processes), "all have stopped")
        (tmp_path / "over").touch()
        os.killpg(job.pid, signal.SIGCONT)
        done = job.finish()
    assert (done.returncode, done.stderr) == (0, "")
