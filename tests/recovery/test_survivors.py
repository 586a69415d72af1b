"""Jobs that outlive their ranks and hosts."""

import os
import re
import signal

import pytest
from harness import NO_SHARED_MEMORY, ROOT, RXM, UCX, run
from network import network
from running import parent_of

FT = ("--with-ft", "ulfm")
KINDS = ("flood", "messages", "collectives", "requests", "constructors", "windows", "files", "agreements")
KINDS += ("modes", "uneven", "topologies", "epochs")
WAYS = {
    "own_cores": ("--mca", "oversubscribed", "no"),
    "oversubscribed": ("--mca", "oversubscribed", "yes"),
    "workers": ("--mca", "workers", 3),
    "tcp": NO_SHARED_MEMORY,
    "ucx": (*NO_SHARED_MEMORY, *UCX),
    "ofi": (*NO_SHARED_MEMORY, *RXM, "-x", "FI_OFI_RXM_MSG_RX_SIZE=64"),
}
KILLED = r"dunlin: rank (\d+) on \S+ was killed by signal 9 .*"


@pytest.fixture
def told(program):
    return program("recovery/told.c")


@pytest.mark.parametrize("way", WAYS)
def test_ranks_are_killed_anywhere_in_every_kind_of_call(mpirun, program, way, tmp_path):
    done = mpirun(*FT, *WAYS[way], "-n", len(KINDS) + 2, program("recovery/killed.c"), *KINDS, cwd=tmp_path)
    assert "2 left" in done.stdout.splitlines()  # UCX may print there too
    assert len(set(re.findall(KILLED, done.stderr))) == done.stderr.count("dunlin") == len(KINDS)


def test_ucx_aborts_no_survivor_whose_peer_dies_as_the_two_first_connect(mpirun, program, tmp_path):
    done = mpirun(*FT, *WAYS["ucx"], "-n", 11, program("recovery/first_contact.c"), cwd=tmp_path)
    assert "survived" in done.stdout.splitlines()


@pytest.mark.sanitized
@pytest.mark.parametrize("case", ["wildcards", "acknowledgements", "persistence", "two_groups", "port", "handler"])
def test_survivors_are_told(mpirun, program, abi, case):
    done = mpirun(*FT, "-n", 4, program("recovery/told.c", abi), case)
    assert re.fullmatch(f"{KILLED}; the job goes on with 3 ranks\n", done.stderr)[1] == "3"


@pytest.mark.parametrize("oversubscribed", ["yes", "no"])
def test_no_put_reaches_the_memory_of_a_failed_window_once_it_is_freed(mpirun, told, oversubscribed):
    done = mpirun(*FT, "--mca", "oversubscribed", oversubscribed, "-n", 3, told, "freed_window")
    assert re.fullmatch(f"{KILLED}; the job goes on with 2 ranks\n", done.stderr)


@pytest.mark.parametrize("option", ["--enable-recovery", "-disable-auto-cleanup", "--mca mpi_ft_enable true"])
def test_the_other_mpis_options_turn_it_on(mpirun, told, option):
    assert "goes on" in mpirun(*option.split(), "-n", 2, told, "acknowledgements").stderr


@pytest.mark.parametrize(("options", "case"), [((), "wildcards"), (("--with-ft", "no"), "wildcards"), (FT, "fatal")])
def test_a_death_that_nobody_handles_ends_the_job(mpirun, told, options, case):
    done = mpirun(*options, "-n", 3, told, case, check=False)
    assert done.returncode == 128 + signal.SIGKILL
    assert re.match(KILLED, done.stderr)[1] == "2"


def test_a_job_with_no_survivor_fails(mpirun, told):
    done = mpirun(*FT, "-n", 1, told, "acknowledgements", check=False)
    assert done.returncode == 128 + signal.SIGKILL
    assert re.fullmatch(f"{KILLED}; no rank is left\n", done.stderr)


def test_a_deadlock_among_the_survivors_is_proved(mpirun, told):
    done = mpirun(*FT, "--mca", "hang_check_interval", 0.05, "-n", 3, told, "deadlock", check=False)
    assert done.returncode == 1
    assert re.search(r"(?s)deadlock.*tag 9", done.stderr)


def lose_in_a_chain(hosts, launcher, told, victims, *options):
    """Each victim is a rank, and what to kill of its host. It is first stopped, so that packets die with it."""
    survivors = sorted(set(range(len(hosts.hosts))) - {rank for rank, _ in victims})
    options = (*FT, *options, "--timeout", 300, "--mca", "launch_fanout", 1, "-H", ",".join(hosts.hosts))
    with hosts.running(launcher, *options, told, "host", env={"SURVIVORS": str(len(survivors))}) as job:
        daemons, early = {}, ""
        while len(daemons) < len(hosts.hosts) or "rank 0 line" not in early:
            early += (line := job.stdout.readline())
            assert line, job.finish()
            if line[0].isdigit():
                daemons[int(line.split()[0])] = int(line.split()[2])
        for rank, pick in victims:
            victim = pick(daemons[rank])
            os.kill(victim, signal.SIGSTOP)
            early += "".join(job.stdout.readline() for _ in range(20))
            os.kill(victim, signal.SIGKILL)
        output, errors = early + job.stdout.read(), job.finish().stderr
    for rank in survivors:
        (count,) = re.findall(rf"rank {rank} wrote (\d+) lines, and is one of {len(survivors)}", output)
        assert re.findall(rf"rank {rank} line (\d+)", output) == [str(line) for line in range(int(count))]
    return job.returncode, errors


@pytest.mark.root
@pytest.mark.sanitized
@pytest.mark.parametrize("victims", [[(1, parent_of)], [(2, parent_of)], [(2, int)]], ids=["high", "low", "daemon"])
def test_the_job_outlives_a_host_in_the_middle_of_the_tree_and_loses_no_output(launcher, told, victims):
    with network(5) as hosts:
        status, errors = lose_in_a_chain(hosts, launcher, told, victims)
    (report,) = re.findall("dunlin: .*", errors)
    assert re.fullmatch(f"dunlin: .*the daemon on node{victims[0][0] + 1}.*; the job goes on with 4 ranks", report)
    assert status == 0


@pytest.mark.root
def test_a_deadlock_is_proved_in_a_tree_that_has_closed_round_a_lost_host(launcher, told):
    options = "--mca", "hang_check_interval", 0.05, "-x", "THEN_DEADLOCK=1"
    with network(5) as hosts:
        status, errors = lose_in_a_chain(hosts, launcher, told, [(2, parent_of)], *options)
    assert status == 1
    assert re.search(r"(?s)deadlock.*tag 9", errors)


def test_the_example_replaces_its_ranks_and_gets_the_same_answer(build, mpirun, tmp_path):
    solver = tmp_path / "respawn"
    run(build.path("bin/mpicc"), "-o", solver, ROOT / "examples/respawn.c")
    undisturbed = mpirun("-n", 4, solver).stdout
    done = mpirun(*FT, "-n", 4, solver, "0@250", "2@620", "0@910")
    assert done.stdout == undisturbed != ""
    assert done.stderr.count("killed by signal 9") == 3
