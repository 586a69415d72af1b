"""Jobs under real Slurm, started by srun or by mpirun."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from greetings import HERE, hellos
from harness import run, shell_script, sorted_lines
from network import network
from running import Running, parent_of, wait_until

FOUR = ("-N2", "-n4")

# Once a task has died of SIGKILL or SIGTERM, srun drops the output that is still on its way when the last one ends.
# A shell turns such a death into an exit status.
IN_SHELL = ("sh", "-c", 'trap : TERM; "$@"; exit $?', "-")

CONFIGURATION = """
ClusterName=birds
SlurmctldHost=node1
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS=/dev/shm
KillWait=3
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, hosts, folder):
        self.hosts = hosts
        self.home = folder / "home"
        self.home.mkdir()
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "HOME": str(self.home)}

    def run(self, *words, host="node1", env=None, **options):
        return run(*self.hosts.command(host, *words), env=self.env | (env or {}), **options)

    def start(self, *words):
        return Running(*self.hosts.command("node1", *words), env=self.env)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if os.geteuid() != 0 or not shutil.which("slurmctld") or not shutil.which("slurmd"):
        pytest.skip("needs root and Slurm")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    with network(3) as hosts:
        slurm = Slurm(hosts, folder)
        slurm.run("slurmctld", "-c")
        for host in hosts.hosts:
            slurm.run("slurmd", host=host)
        idle = "sinfo", "-h", "-t", "idle", "-o", "%D"
        wait_until(lambda: slurm.run(*idle, check=False).stdout.strip() == "3", "Slurm is up")
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    wait_until(lambda: not cluster.run("squeue", "-h").stdout, "the queue is empty")
    assert not list(cluster.home.iterdir())


def entry_of(process, name):
    """Slurm's own processes come and go."""
    try:
        return Path(f"/proc/{process}/{name}").read_bytes()
    except OSError:
        return b""


def reports(done):
    return [line for line in done.stderr.splitlines() if line.startswith("dunlin")]


@pytest.mark.parametrize("form", ["--mpi=pmix", "--mpi=pmi2", "--mpi=none"])
def test_srun_forms_one_job(slurm, rank, form):
    done = slurm.run("srun", form, *FOUR, "--distribution=cyclic", rank)
    assert (sorted_lines(done), reports(done)) == (hellos("node1", "node2", "node1", "node2"), [])


@pytest.mark.parametrize(
    ("form", "early", "extent"), [("pmix", 0, "session"), ("pmi2", 2, "world"), ("none", 2, "alone")]
)
def test_under_srun_session_init_waits_for_no_rank(slurm, program, tmp_path, form, early, extent):
    script = f'while [ $SLURM_PROCID != {early} -a ! -e opened ]; do sleep 0.01; done; exec "$0" local_session {extent}'
    words = "srun", f"--mpi={form}", *FOUR, "-D", tmp_path, "sh", "-c", script, program("comm/lifecycle.c")
    done = slurm.run(*words)
    assert (done.stdout, reports(done)) == ("" if extent == "alone" else "4\n" * 4, [])


@pytest.mark.parametrize(("form", "family"), [("--mpi=pmix", "openmpi"), ("--mpi=pmi2", "mpich")])
def test_mpirun_within_a_step_serves_pmi_in_place_of_slurm(slurm, launcher, built_by, form, family):
    own_mpi = "env", "-u", "LD_AUDIT", built_by(family)
    done = slurm.run("srun", form, "-n1", "-c2", "-w", "node1", launcher, "--oversubscribe", "-n", 2, *own_mpi)
    assert sorted_lines(done) == hellos("node1", "node1")


def test_under_srun_an_abort_gives_its_status(slurm, rank):
    done = slurm.run("srun", "--mpi=pmi2", *FOUR, *IN_SHELL, rank, "abort", 42, check=False)
    assert done.returncode == 42
    assert ["rank 3 on node2: " in report for report in reports(done)] == [True]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("exit",), "rank 3 on node2 exited without calling MPI_Finalize"),
        (("raise", signal.SIGKILL.value), "rank 3 on node2 died"),
        (("raise", signal.SIGILL.value), "rank 3 on node2 was killed by signal 4"),
        (("deadlock", 7), "deadlock"),
    ],
)
def test_under_srun_a_failure_ends_the_job_with_its_cause(slurm, rank, words, cause):
    done = slurm.run("srun", *FOUR, *IN_SHELL, rank, *words, env={"DUNLIN_HANG_CHECK_INTERVAL": "0.05"}, check=False)
    assert done.returncode != 0
    assert [cause in report for report in reports(done)] == [True]


def test_under_srun_a_job_outlives_its_ranks(slurm, program):
    words = "srun", "--kill-on-bad-exit=0", *FOUR, *IN_SHELL, program("recovery/killed.c"), "messages", "collectives"
    done = slurm.run(*words, env={"DUNLIN_FAULT_TOLERANCE": "1"}, check=False)
    assert done.stdout == "2 left\n"
    assert reports(done)[-1].endswith("the job goes on with 2 ranks")


@pytest.mark.parametrize("starter", ["srun", "mpirun"])
def test_a_guest_of_the_tree_returns_to_its_root_when_its_parent_is_lost(slurm, launcher, program, starter):
    variables = "env", "DUNLIN_FAULT_TOLERANCE=1", "DUNLIN_LAUNCH_FANOUT=1", "SURVIVORS=2"
    srun = "srun", "-N3", "--kill-on-bad-exit=0", *IN_SHELL
    start = srun if starter == "srun" else ("salloc", "-N3", launcher, "--pernode")
    with slurm.start(*variables, *start, program("recovery/told.c"), "host") as job:
        assert any("rank 2 line" in line for line in job.stdout)
        (proxy,) = (process for process in slurm.hosts.processes("node2") if entry_of(process, "comm") == b"mpirun\n")
        os.kill(proxy, signal.SIGKILL)
        done = job.finish()
    assert sorted(re.findall(r"rank (\d) wrote \d+ lines, and is one of 2", done.stdout)) == ["0", "2"]
    assert ["the job goes on with 2 ranks" in report for report in reports(done) if "lost the" in report] == [True]


def test_when_rank_0_cannot_start_the_job_the_others_do_not_wait(slurm, rank):
    done = slurm.run("srun", "--mpi=pmi2", "-N2", "-n2", rank, env={"DUNLIN_LAUNCH_PORTS": "some"}, check=False)
    assert done.returncode == 1
    assert "launch_ports" in done.stderr


@pytest.mark.parametrize(("form", "dead", "seconds"), [("pmix", "0", "1"), ("pmi2", "[23]", "1"), ("none", "3", "5")])
def test_under_srun_a_rank_that_dies_before_mpi_init_ends_the_job(slurm, rank, form, dead, seconds):
    task = "sh", "-c", f'case $SLURM_PROCID in {dead}) exit 3;; esac; exec "$0"', rank
    env = {"DUNLIN_JOIN_TIMEOUT": seconds}
    done = slurm.run("srun", f"--mpi={form}", *FOUR, *IN_SHELL, *task, env=env, check=False)
    assert done.returncode != 0
    assert "Exited with exit code 3" in done.stderr
    # Plain srun has a time limit too, which may come first.
    assert re.search(f"rank {dead} has ended without joining|have joined within|should have written", done.stderr)


def test_under_pmi_a_rank_may_be_late_for_mpi_init(slurm, rank, tmp_path):
    # It comes once the others have asked Slurm about it, and have warned of it.
    log = tmp_path / "errors"
    wait = f"until grep -q 'has waited' {log}; do sleep 0.1; done"
    task = "sh", "-c", f'if [ $SLURM_PROCID = 3 ]; then {wait}; fi; exec "$0" 2>>{log}', rank
    done = slurm.run("srun", "--mpi=pmi2", *FOUR, *task, env={"DUNLIN_JOIN_TIMEOUT": "1"})
    assert sorted_lines(done) == hellos("node1", "node1", "node2", "node2")


def test_under_srun_ranks_may_outlast_a_sigterm_to_the_whole_step(slurm, rank, tmp_path):
    with slurm.start("srun", "-N2", "-n2", rank, "outlast-sigterm", tmp_path / "over") as job:
        ranks = [own for own, _ in job.read_processes(2)]
        # As Slurm does where it tracks a step by its cgroup, which the one here does not.
        everyone = slurm.hosts.processes("node1") + slurm.hosts.processes("node2")
        daemons = [process for process in everyone if b"--dunlin-adopt" in entry_of(process, "cmdline")]
        assert len(daemons) == 4
        for process in ranks + daemons:
            os.kill(process, signal.SIGTERM)
        time.sleep(0.4)  # longer than a job that is ending waits for last words
        (tmp_path / "over").touch()
        done = job.finish()
    assert (done.returncode, reports(done)) == (0, [])


def test_under_srun_ranks_may_go_on_after_rank_0_is_done(slurm, rank):
    done = slurm.run("srun", "-N2", "-n2", rank, "fail-late", 3, check=False)
    assert done.returncode == 3
    assert "rank 0 wrote its results" in done.stdout


def test_under_srun_a_ranks_own_program_runs_alone(slurm, rank):
    assert sorted_lines(slurm.run("srun", "--mpi=pmi2", *FOUR, rank, "run", rank)) == hellos("node1")


def test_under_pmix_a_task_may_run_one_program_after_another(slurm, rank):
    done = slurm.run("srun", "--mpi=pmix", "-N2", "-n2", "sh", "-c", '"$0" && "$0"', rank)
    assert sorted_lines(done) == sorted(2 * hellos("node1", "node2"))


def test_under_pmi2_a_tasks_second_program_is_told_what_to_use(slurm, rank):
    done = slurm.run("srun", "--mpi=pmi2", "-N2", "-n2", "sh", "-c", '"$0" && "$0"', rank, check=False)
    assert (done.returncode, sorted_lines(done)) == (1, hellos("node1", "node2"))
    assert ["only the first MPI program of each task" in report for report in reports(done)] == [True, True]


@pytest.mark.parametrize("outer", ["srun", "mpirun"])
def test_a_rank_may_start_a_whole_job_with_srun(slurm, launcher, rank, outer):
    words = ["srun", "--mpi=pmi2", "-N1", "-n1"] if outer == "srun" else [launcher, "-n", 1]
    done = slurm.run("salloc", *FOUR, *words, rank, "run", f"srun --overlap -N2 -n2 {rank}")
    assert sorted_lines(done) == hellos("node1", "node2")


def test_under_srun_a_prebuilt_program_runs_through_dunlin_exec(slurm, build, program):
    done = slurm.run("srun", "-N2", "-n2", build.command("dunlin"), "exec", program("launch/rank.c", "openmpi"))
    assert sorted_lines(done) == hellos("node1", "node2")


def test_a_job_under_srun_can_be_examined(slurm, build, rank, tmp_path):
    with slurm.start("srun", *FOUR, rank, "stay", tmp_path / "over") as job:
        job.read_processes(4)
        assert "node2" in slurm.run(build.command("dunlin"), "status").stdout
        (tmp_path / "over").touch()
        assert job.finish().returncode == 0


def test_plain_srun_without_a_shared_home_names_the_option_to_add(slurm, rank):
    env = {"DUNLIN_MEETING_FOLDER": "/dev/shm", "DUNLIN_JOIN_TIMEOUT": "1"}
    done = slurm.run("srun", "-N2", "-n2", rank, env=env, check=False)
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert "--mpi=pmix" in done.stderr
    assert "DUNLIN_RUN_ALONE=1" in done.stderr


def test_a_task_farm_can_ask_for_jobs_of_one_rank(slurm, rank):
    done = slurm.run("srun", "-N2", "-n2", rank, env={"DUNLIN_RUN_ALONE": "1"})
    assert sorted_lines(done) == hellos("node1") + hellos("node2")


def test_in_an_allocation_mpirun_starts_its_daemons_with_srun(slurm, launcher, rank):
    done = slurm.run("salloc", "-N3", "-n6", launcher, "-H", "node3,node1,node2", rank)
    assert sorted_lines(done) == hellos("node3", "node1", "node2")


@pytest.mark.parametrize(("card", "in_a_step"), [("net/eth0", ["node2"]), ("cxi/cxi0", ["node1", "node2"])])
def test_on_slingshot_mpiruns_own_host_joins_the_step_that_has_the_vni(slurm, launcher, card, in_a_step):
    add_card = f'mount -t tmpfs none /sys/class; mkdir -p /sys/class/{card}; exec "$@"'
    with_card = "unshare", "-m", "sh", "-c", add_card, "-"
    ancestors = 'p=$$; while [ $p -gt 1 ]; do cat /proc/$p/comm; p=$(ps -o ppid= $p | tr -d " "); done'
    tell = f"if ({ancestors}) | grep -q slurmstepd; then hostname; fi"
    assert sorted_lines(slurm.run("salloc", "-N2", "-n2", *with_card, launcher, "sh", "-c", tell)) == in_a_step


def test_srun_does_not_carry_the_environment_to_mpiruns_daemons(slurm, launcher):
    with slurm.hosts.capturing() as packets:
        words = "salloc", "-N2", "-n2", launcher, "printenv", "API_KEY"
        assert slurm.run(*words, env={"API_KEY": "of-the-job"}).stdout == "of-the-job\n" * 2
    assert b"--dunlin-relay" in packets
    assert b"of-the-job" not in packets


def test_after_sigterm_ranks_get_the_sites_time_and_no_more(slurm, launcher):
    saving = "trap 'sleep 1.5; echo saved; exec sleep 600' TERM; echo $PMI_RANK $PPID; while :; do sleep 1 & wait; done"
    with slurm.start("salloc", "-N2", "-n2", launcher, "sh", "-c", saving) as job:
        (daemon,), _ = job.read_processes(2)
        os.kill(parent_of(daemon), signal.SIGTERM)
        done = job.finish()
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "saved\n" * 2)


def test_the_daemons_step_suits_newer_slurms_and_ignores_options_for_the_users_steps(slurm, launcher, rank):
    options = "env", "SLURM_DEBUG=1", "SLURM_GPUS=8", "SLURM_EXACT=1"
    done = slurm.run("salloc", "-N3", "-n3", *options, launcher, "-v", rank)
    assert sorted_lines(done) == hellos("node1", "node2", "node3")
    assert "--distribution=arbitrary" in done.stderr
    assert "--nodes" not in done.stderr


def test_within_a_step_mpirun_takes_that_steps_hosts(slurm, launcher, rank):
    done = slurm.run("salloc", "-N3", "-n3", "srun", "-N1", "-n1", "-w", "node2", launcher, rank)
    assert sorted_lines(done) == hellos("node2")


def test_the_parts_of_a_heterogeneous_job_meet_although_srun_gives_each_its_own_port(rank, tmp_path):
    step = {"SLURM_HET_SIZE": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1", "HOME": str(tmp_path)}
    task = 'SLURM_PROCID=$part SLURM_SRUN_COMM_PORT=4000$part "$0"'
    done = run("sh", "-c", f"for part in 0 1; do {task} & done; wait", rank, env=step | {"DUNLIN_JOIN_TIMEOUT": "300"})
    assert sorted_lines(done) == hellos(HERE, HERE)


@pytest.mark.parametrize("outer", ["srun", "mpirun"])
def test_ranks_can_spawn_under_slurm(slurm, launcher, rank, outer):
    done = slurm.run("salloc", *FOUR, launcher if outer == "mpirun" else outer, "-n", 3, rank, "spawn", 3)
    assert sorted_lines(done) == hellos("node1", "node1", "node2")


def test_a_batch_script_runs_jobs_and_single_programs(slurm, launcher, rank, tmp_path):
    script = f"{launcher} {rank} && {rank} && touch {tmp_path}/done"
    slurm.run("sbatch", "-N2", "--ntasks-per-node=2", "-o", tmp_path / "out", "--wrap", script)
    wait_until((tmp_path / "done").exists, "the script has run")
    expected = hellos("node1", "node1", "node2", "node2") + hellos("node1")
    assert sorted(re.findall("rank .*", (tmp_path / "out").read_text())) == sorted(expected)


@pytest.mark.parametrize("name", ["10.88.0.2", "node2.example"])
def test_an_allocated_host_may_be_named_by_address_or_in_full(slurm, launcher, name):
    assert slurm.run("salloc", "-Q", "-w", "node2", launcher, "-H", name, "hostname").stdout == "node2\n"


def test_open_mpis_parameters_shape_the_step_of_the_daemons(slurm, launcher):
    options = "--mca", "ras_base_launch_orted_on_hn", 1, "--mca", "plm_slurm_args", "--job-name 'a b'"
    options += "--launch-agent", "env WRAPPED=yes orted"
    show = "sh", "-c", "echo $(hostname) $WRAPPED $(squeue -hs -o %j)"
    done = slurm.run("salloc", "-Q", "-N2", "-w", "node[1-2]", launcher, *options, *show)
    assert sorted_lines(done) == ["node1 yes a b", "node2 yes a b"]


def test_plm_can_choose_the_remote_shell_inside_an_allocation(slurm, launcher, tmp_path):
    shell_script(tmp_path / "ssh", f'exec {slurm.hosts.remote_shell} "$@"')
    job = launcher, "--mca", "plm", "^slurm", "sh", "-c", "echo step=$SLURM_STEP_ID"
    done = slurm.run("salloc", "-Q", "-w", "node2", *job, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert done.stdout == "step=\n"


@pytest.mark.parametrize("through_mpirun", [False, True])
def test_under_slurm_a_deadlock_is_proved_through_a_tree_of_daemons(slurm, launcher, rank, through_mpirun):
    srun = "srun", "-N3", "-n6", "--distribution=cyclic", *IN_SHELL
    start = ("salloc", "-N3", "-n6", launcher) if through_mpirun else srun
    env = {"DUNLIN_LAUNCH_FANOUT": "1", "DUNLIN_HANG_CHECK_INTERVAL": "0.05"}
    done = slurm.run(*start, rank, "deadlock", 7, env=env, check=False)
    assert ["deadlock: all 6 ranks wait" in report for report in reports(done)] == [True]
    assert "node3" in done.stderr and "no answer came" not in done.stderr
