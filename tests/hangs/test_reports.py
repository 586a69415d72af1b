"""Deadlock, stall and status reports, from real jobs."""

import contextlib
import os
import re
import select
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import NO_SHARED_MEMORY, line_of
from reports import QUICK, says
from running import PATIENCE, Running, wait_until

SOURCE = "hangs/troubles.c"
IMPATIENT = QUICK | {"DUNLIN_STALL_TIME": "0.3"}
TRANSPORTS = [(), NO_SHARED_MEMORY]


class Job(Running):
    """One that the test steers through its standard input."""

    def report(self, last_words):
        """Standard error, up to those words and the end of their line."""
        text = ""
        while not re.search(last_words + ".*\n", text, re.S):
            assert select.select([self.stderr], [], [], PATIENCE)[0], f"nothing follows\n{text}"
            more = os.read(self.stderr.fileno(), 65536).decode()
            assert more, f"the job ended after\n{text}"
            text += more
        return text

    def let_rank_0_go_on(self):
        print(file=self.stdin, flush=True)

    def last_errors(self):
        done = self.finish()
        assert done.returncode == 0, done.stderr
        return done.stderr


@pytest.fixture
def start(launcher):
    with contextlib.ExitStack() as stack:
        yield lambda *words, env=QUICK: stack.enter_context(Job(launcher, *words, env=env))


@pytest.fixture
def status_showing(dunlin):
    def wait_for(job, words):
        def status():
            text = dunlin("status", job.pid, check=False).stdout
            return words in text and text

        return wait_until(status, f"the status shows {words}")

    return wait_for


def test_deadlock_gives_calls_lines_groups_and_the_near_miss(failure, program, abi):
    says(
        failure("-n", 4, program(SOURCE, abi), "wrong_tag"),
        ["dunlin: deadlock: all 4 ranks wait"],
        ["rank 0 on ", "MPI_Recv from rank 1, tag 7, MPI_COMM_WORLD", line_of(SOURCE, "the receive")],
        ["rank 1 on ", "MPI_Recv from rank 0, tag 7, MPI_COMM_WORLD", line_of(SOURCE, "the receive")],
        ["ranks 2-3 on ", "MPI_Barrier", "MPI_COMM_WORLD", line_of(SOURCE, "the barrier")],
        ["rank 1 holds an unreceived message from rank 0 with tag 8, MPI_COMM_WORLD"],
    )


def random_jobs(mpirun, path, seeds, *arguments):
    def job(seed):
        words = (*TRANSPORTS[seed % 2], "-n", 2 + seed % 3, path, seed, *arguments)
        return mpirun(*words, env=QUICK, check=False)

    with ThreadPoolExecutor(len(seeds)) as pool:
        return list(pool.map(job, seeds))


def test_random_programs_that_only_pause_draw_no_report(mpirun, program):
    for job in random_jobs(mpirun, program("hangs/random_program.c"), range(8)):
        assert (job.returncode, job.stderr) == (0, ""), job.args


def test_random_programs_that_lack_a_send_are_deadlocks(mpirun, program):
    for job in random_jobs(mpirun, program("hangs/random_program.c"), range(8), "broken"):
        rank, tag = job.stdout.split()
        assert job.returncode != 0
        says(job.stderr, ["deadlock"], [f"rank {rank} on ", f"tag {tag},"])


def test_a_rank_with_no_launcher_reports_its_own_deadlock(dunlin, troubles):
    job = dunlin("exec", troubles, "ring", check=False)
    assert job.returncode != 0
    says(job.stderr, ["deadlock", "MPI_Recv from rank 0, tag 7"])


def test_names_cannot_steer_the_terminal(failure, troubles):
    says(failure("-n", 1, troubles, "odd_name"), ["MPI_Recv", "a?[2J?%s?"])


@pytest.mark.parametrize("transport", TRANSPORTS, ids=["shm", "tcp"])
def test_a_lock_that_is_never_released_is_a_deadlock(failure, troubles, transport):
    says(
        failure(*transport, "-n", 2, troubles, "lock_never_released"),
        ["deadlock"],
        ["rank 1 on ", "MPI_Win_lock for a shared lock on rank 0", "window counter"],
        ["held by rank 0, window counter"],
    )


def test_threads_that_all_wait_are_a_deadlock(failure, troubles):
    says(failure("-n", 2, troubles, "threads_all_waiting"), ["deadlock"], ["MPI_Probe", "tag 9"], ["MPI_Recv", "tag 7"])


def test_a_free_thread_makes_one_stall_and_the_job_goes_on(start, troubles):
    job = start("-n", 2, troubles, "threads_one_free", env=IMPATIENT)
    report = job.report("goes on")
    says(report, ["dunlin: stalled"], ["rank 1 on ", "MPI_Recv from rank 0"], ["another thread"])
    assert "deadlock" not in report
    job.let_rank_0_go_on()
    assert job.last_errors() == ""


def test_a_lock_that_was_not_waited_for_is_named_by_its_unlock(failure, program):
    report = failure(*NO_SHARED_MEMORY, "-n", 2, program("hangs/windows.c"), "put_behind_a_lock")
    says(report, ["deadlock"], ["rank 1 on ", "MPI_Win_unlock for an exclusive lock on rank 0"], ["held by rank 0"])


def test_a_rank_stopped_in_a_long_accumulate_is_named(start, program):
    report = start("-n", 2, program("hangs/windows.c"), "stopped_in_accumulate", env=IMPATIENT).report("is that")
    says(report, ["rank 1 on ", "for rank 0 to finish an accumulate on rank 0"])


def test_polling_loops_stall(start, troubles):
    report = start("-n", 2, troubles, "polling", env=IMPATIENT).report("goes on")
    says(report, ["stalled"], *([f"rank {r} on ", "MPI_Test", "tag 7", line_of(SOURCE, "the test")] for r in range(2)))
    says(report, ["polls with MPI_Test"])


@pytest.mark.parametrize(("transport", "call"), [((), "sync"), ((), "flush"), (NO_SHARED_MEMORY, "flush")])
def test_polling_a_window_that_never_changes_stalls(start, troubles, transport, call):
    says(
        start(*transport, "-n", 2, troubles, "polling_a_window", call, env=IMPATIENT).report("goes on"),
        ["stalled"],
        ["rank 0 on "],
        ["rank 1 on ", "MPI_Barrier"],
    )


@pytest.mark.parametrize("call", ["sync", "flush"])
def test_polling_a_window_that_changes_is_no_stall(mpirun, troubles, call):
    """A busy host may stall the barriers around the loop, which is not the loop's fault."""
    assert "polls with" not in mpirun("-n", 2, troubles, "polling_a_window", f"{call} counting", env=IMPATIENT).stderr


def test_waiting_for_a_rank_that_ended_its_session_and_exited_is_a_deadlock(failure, troubles):
    says(
        failure("-n", 2, troubles, "leaving_early"),
        ["deadlock: every rank that has not exited waits"],
        ["rank 0 on ", "MPI_Sendrecv_replace"],
        ["rank 1 on ", "has exited"],
    )


def test_computing_between_probes_is_no_stall(mpirun, troubles):
    assert "polls with" not in mpirun("-n", 2, troubles, "computing_between_probes", env=IMPATIENT).stderr


def test_python_with_a_thread_of_its_own_stalls(start, build):
    script = f"""if True:
        import ctypes, threading
        mpi = ctypes.CDLL("{build.path("lib/libmpi_abi.so.1")}")
        threading.Thread(target=input, daemon=True).start()
        multiple, world, any_source = {abi_values(build, "MPI_THREAD_MULTIPLE", "MPI_COMM_WORLD", "MPI_ANY_SOURCE")}
        mpi.MPI_Init_thread(None, None, multiple, ctypes.byref(ctypes.c_int()))
        mpi.MPI_Probe(any_source, 7, ctypes.c_void_p(world), None)"""
    says(start("-n", 1, sys.executable, "-c", script, env=IMPATIENT).report("goes on"), ["MPI_Probe", "tag 7"])


def abi_values(build, *names):
    header = build.path("include/mpi.h").read_text()
    return [int(re.search(rf"\b{name}\b[^\n]*?(-?\b(0x\w+|\d+))", header)[1], 0) for name in names]


def test_a_stopped_rank_with_a_message_waiting_is_no_deadlock(start, troubles, status_showing):
    job = start("-n", 2, troubles, "rank_0_reads_input", env=IMPATIENT)
    stopped = job.read_processes(2)[1][0]
    status_showing(job, "MPI_Recv")
    os.kill(stopped, signal.SIGSTOP)
    status_showing(job, "stopped in")
    job.let_rank_0_go_on()
    report = job.report("goes on")
    os.kill(stopped, signal.SIGCONT)
    says(report, ["rank 1 on ", "stopped in MPI_Recv"])
    assert "deadlock" not in report + job.last_errors()


def test_a_kept_deadlock_names_processes_that_still_run(start, troubles, status_showing):
    job = start("--on-deadlock=wait", "-n", 2, troubles, "ring")
    pids = re.findall(r"gdb -p (\d+)", job.report("stays as it is"))
    assert [os.readlink(f"/proc/{pid}/exe") for pid in pids] == [str(troubles)] * 2
    status_showing(job, "MPI_Recv from rank 1")


def test_status_shows_waiting_and_running_ranks(start, troubles, status_showing, dunlin):
    job = start("-n", 2, troubles, "rank_0_reads_input")
    job.read_processes(2)
    says(
        status_showing(job, "MPI_Recv"),
        [f"job {job.pid}: ", "troubles"],
        ["rank 0 on ", "running"],
        ["rank 1 on ", "MPI_Recv from rank 0, tag 7", line_of(SOURCE, "the receive")],
    )
    assert f"job {job.pid}: " in dunlin("status", check=False).stdout
    job.let_rank_0_go_on()
    assert job.last_errors() == ""
    assert "no job" in dunlin("status", job.pid, check=False).stderr
    assert "usage" in dunlin("status", "twelve", check=False).stderr


def test_timeout_shows_the_ranks_first(failure, troubles):
    errors = failure("--timeout", 2, "-n", 2, troubles, "ring", env={"DUNLIN_HANG_CHECK_INTERVAL": "0"})
    # A slow machine may not have brought them to their receives by then, or may not let them answer.
    assert re.search(r"^  (rank 0 on (.|\n)*^  rank 1 on |ranks 0-1 on |no answer came)", errors, re.M), errors
