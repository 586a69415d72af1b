"""Threads, joined jobs, OpenSHMEM, a rank that computes and a flood, while the network fails.

A dead fabric takes seconds to find, so a test runs all its jobs side by side through one fault.
"""

import contextlib
import re
import threading
import time

import pytest
from harness import RXM, UCX
from network import ONLY_IPV4

pytestmark = pytest.mark.root

NETWORKS = {
    "tcp": (),
    "ucx": (*UCX, "-x", "UCX_NET_DEVICES=rail"),
    "rxm": (*RXM, "-x", "FI_TCP_IFACE=rail", "-x", "FI_OFI_RXM_MSG_RX_SIZE=64"),
}
OPTIONS = ("--bind-to", "none", "-H", "node1,node2", "--timeout", 120, "--mca", "oversubscribed", "yes", *ONLY_IPV4)
LAYOUTS = ("threads", "spawn", "accept", "shmem", "compute")


def filter_packets(hosts, host, rule, seconds):
    chain = "add table inet fault; add chain inet fault in { type filter hook input priority 0; }"
    hosts.shell(host, f"nft '{chain}; add rule inet fault in {rule}'; sleep {seconds}; nft delete table inet fault")


class Job:
    """Steered as rounds.h says. The layout "accept" has a second mpirun, which connects."""

    def __init__(self, folder, launchers):
        self.folder, self.launchers = folder, launchers

    def await_line(self, line):
        """UCX reports its errors on the same stream."""
        assert f"{line}\n" in self.launchers[0].stdout, (self.folder.name, self.launchers[0].finish().stderr)

    def finish(self):
        results = [launcher.finish() for launcher in self.launchers]
        assert not any(done.returncode for done in results), results
        return results[0]


def run_a_round(jobs):
    for job in jobs:
        (job.folder / "tick").touch()
    for job in jobs:
        job.await_line("round")


def stop(jobs):
    for job in jobs:
        (job.folder / "stop").touch()
    return [job.finish() for job in jobs]


@contextlib.contextmanager
def computing(job):
    (job.folder / "compute1").touch()
    job.await_line("computing")
    yield
    (job.folder / "compute1").unlink()


@pytest.fixture
def start(pair, launcher, program, tmp_path):
    layouts, shmem = program("network/layouts.c"), program("shmem/ping_pong.c")

    def start_job(network_name, layout):
        folder = tmp_path / f"{network_name}-{layout}"
        folder.mkdir()
        command = (launcher, *OPTIONS, *NETWORKS[network_name], "--mca", "fabric_timeout", 1, "--wdir", folder)
        command += (shmem if layout == "shmem" else layouts,)
        roles = (layout, "connect") if layout == "accept" else (layout,)
        return Job(folder, [stack.enter_context(pair.running(*command, role)) for role in roles])

    def start_jobs(network_names, layout_names):
        jobs = [start_job(name, layout) for name in network_names for layout in layout_names]
        for job in jobs:
            job.await_line("round")
        return jobs

    with contextlib.ExitStack() as stack:
        yield start_jobs


def test_every_layout_outlives_resets_in_silence(pair, start):
    jobs = start(["tcp"], LAYOUTS)
    for host in pair.hosts:
        filter_packets(pair, host, "meta l4proto tcp reject with tcp reset", 0.1)
        run_a_round(jobs)
    assert [done.stderr for done in stop(jobs)] == [""] * len(jobs)


def hold(pair, launcher, program, folder, role):
    (folder / role).touch()
    command = (launcher, "--bind-to", "none", "-n", 1, "--timeout", 20, "--wdir", folder, program("network/layouts.c"))
    return pair.running(*command, "accept"), pair.running(*command, "connect", host="node2")


@pytest.mark.parametrize("role", ["accept", "connect"])
def test_jobs_meet_at_a_port_in_spite_of_a_reset(pair, launcher, program, tmp_path, role):
    (tmp_path / "stop").touch()
    server, client = hold(pair, launcher, program, tmp_path, role)
    with server, client:
        assert (server if role == "accept" else client).stdout.readline() == "held\n"
        time.sleep(0.2)  # for a client that is not held to join the port's queue
        threading.Timer(0.1, (tmp_path / role).unlink).start()
        filter_packets(pair, "node1", "meta l4proto tcp reject with tcp reset", 0.4)
        Job(tmp_path, [server, client]).finish()


def test_every_layout_outlives_its_fabric(pair, start):
    jobs = start(["ucx"], LAYOUTS)
    with computing(jobs[LAYOUTS.index("compute")]):
        pair.shell("node1", "ip neigh replace 10.99.0.2 dev rail lladdr 02:00:00:00:00:99")
        pair.shell("node2", "ip neigh replace 10.99.0.1 dev rail lladdr 02:00:00:00:00:99")
        time.sleep(2)
    run_a_round(jobs)
    for done in stop(jobs):
        assert "on rail passes no traffic" in done.stderr


def test_a_flood_that_is_not_acknowledged_takes_bounded_memory(pair, start):
    """The kernel's bare acknowledgements still pass, so only Dunlin can hold the sender back."""
    jobs = start(NETWORKS, ["flood"])
    filter_packets(pair, "node1", "tcp flags & psh == psh drop", 1)
    run_a_round(jobs)
    for done in stop(jobs):
        assert int(re.search(r"grew by (\d+) KB", done.stdout)[1]) < 16 << 10
