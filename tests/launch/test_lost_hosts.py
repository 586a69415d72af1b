"""What a job on several hosts says, and leaves, when a process or a whole host is lost."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import run, shell_script
from running import parent_of, wait_until, wait_until_gone

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

THREE = ("-H", "node1,node2,node3")
CHAIN = ("--mca", "launch_fanout", 1)


@pytest.mark.parametrize(
    ("victim", "report"),
    [
        (lambda rank, daemon: rank, "rank 1 on node2 was killed by signal 9"),
        (lambda rank, daemon: daemon, "the daemon on node2 was killed by signal 9"),
        (lambda rank, daemon: parent_of(daemon), "lost the daemon on node2"),
    ],
    ids=["rank", "daemon", "proxy"],
)
def test_a_kill_in_the_middle_of_the_tree_is_the_only_thing_reported(hosts, launcher, rank, victim, report):
    with hosts.running(launcher, *CHAIN, *THREE, rank, "stay", "/never") as job:
        os.kill(victim(*job.read_processes(3)[1]), signal.SIGKILL)
        done = job.finish()
    assert done.returncode != 0
    assert [report in line for line in done.stderr.splitlines() if line.startswith("dunlin")] == [True]


def test_a_crash_is_the_cause_although_its_debug_information_is_slow_to_read(hosts, launcher, rank, tmp_path):
    debug = tmp_path / "rank.debug"
    debug.write_text("checksummed")
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", rank, tmp_path / "rank")
    debug.unlink()
    os.mkfifo(debug)
    other = f"until test -e {tmp_path}/crashed; do sleep 0.05; done; echo $$; exit 7"
    programs = "-H", "node2", "sh", "-c", 'ulimit -c 0; exec "$0" stay /never', tmp_path / "rank"
    programs += ":", "-H", "node1", "sh", "-c", f'"$0" stay /never & {other}', rank
    with hosts.running(launcher, *programs) as job:
        crashing, daemon = job.read_processes(2)[0]
        os.kill(crashing, signal.SIGILL)
        wait_until(lambda: "libdw" in Path(f"/proc/{daemon}/maps").read_text(), "the daemon reads the backtrace")
        (tmp_path / "crashed").touch()
        wait_until_gone([int(job.stdout.readline())])
        with debug.open("r+b", buffering=0):  # the daemon has been waiting for a writer
            done = job.finish()
    assert done.returncode == 128 + signal.SIGILL
    assert re.match(r"dunlin: rank 0 on node2 was killed by signal 4 .*\n  #0", done.stderr)


def test_killing_mpirun_empties_every_host(hosts, launcher, rank):
    with hosts.running(launcher, *CHAIN, *THREE, rank, "stay", "/never") as job:
        processes = job.read_processes(3)
        job.kill()
        wait_until_gone(sum(processes, []))


def test_a_silent_host_is_named_and_its_ranks_end_by_themselves(hosts, launcher):
    script = "echo $PMI_RANK $$ $PPID; exec sleep 600"
    with hosts.running(launcher, "--mca", "silence_timeout", 1, *THREE, "sh", "-c", script) as job:
        processes = job.read_processes(3)
        job.send_signal(signal.SIGSTOP)
        hosts.cut("node3")
        wait_until_gone(processes[2])
        job.send_signal(signal.SIGCONT)
        done = job.finish()
    assert done.returncode == 1
    assert re.fullmatch(r"dunlin: lost the daemon on node3: the host has been silent .*\n", done.stderr)


def test_a_silent_host_is_not_waited_for_once_its_remote_shell_has_failed(hosts, launcher, tmp_path):
    start = f'exec 3<&0; {hosts.remote_shell} "$@" <&3 >/dev/null 2>&1 &'
    agent = shell_script(tmp_path / "agent", f"{start} until test -e {tmp_path}/dead; do sleep 0.02; done; exit 1")
    script = "echo $PMI_RANK $$; exec sleep 600"
    with hosts.running(launcher, "--mca", "remote_shell", agent, "-H", "node1,node2", "sh", "-c", script) as job:
        job.read_processes(2)
        hosts.cut("node2")
        (tmp_path / "dead").touch()
        done = job.finish()
    assert (done.returncode, done.stderr) == (1, f"dunlin: lost the daemon on node2: {agent} exited with status 1\n")


def test_an_outage_is_survived(hosts, launcher, rank, tmp_path):
    with hosts.running(launcher, *THREE, rank, "stay", tmp_path / "over") as job:
        job.read_processes(3)
        hosts.cut("node2")
        time.sleep(1)
        hosts.heal("node2")
        (tmp_path / "over").touch()
        done = job.finish()
    assert (done.returncode, done.stderr) == (0, "")


def test_a_host_that_is_stopped_for_longer_than_the_timeout_is_not_silent(hosts, launcher, rank, tmp_path):
    with hosts.running(launcher, "--mca", "silence_timeout", 1, *THREE, rank, "stay", tmp_path / "over") as job:
        job.read_processes(3)
        stopped = hosts.processes("node2")
        for process in stopped:
            os.kill(process, signal.SIGSTOP)
        time.sleep(3)
        for process in reversed(stopped):
            os.kill(process, signal.SIGCONT)
        (tmp_path / "over").touch()
        done = job.finish()
    assert (done.returncode, done.stderr) == (0, "")
