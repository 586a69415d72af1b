"""Outages, dead links and dead peers between ranks."""

import contextlib
import os
import re
import signal
import time

import pytest
from harness import NO_SHARED_MEMORY, RXM, UCX
from network import ONLY_IPV4
from running import wait_until

PROC_ABORTED = 42  # the exit status of links.c
SILENCE = 3


def cut_between_node2_and_node3(hosts, cut=True):
    """Each sends the other's packets to an adapter that does not exist. Both still reach node1."""
    for host, other in (("node2", 3), ("node3", 2)):
        entry = f"10.88.0.{other} dev eth0"
        hosts.shell(host, f"ip neigh replace {entry} lladdr 02:00:00:00:00:99" if cut else f"ip neigh del {entry}")


def test_a_rank_that_loses_a_peer_in_waitall_is_not_blamed(mpirun, links):
    done = mpirun(*NO_SHARED_MEMORY, "-n", 2, links, "abort", check=False)
    assert done.returncode == PROC_ABORTED
    assert "rank 0" not in done.stderr


@pytest.mark.parametrize("size", [5000, 30000])
def test_a_complete_send_arrives_while_its_sender_is_away(mpirun, links, tmp_path, size):
    assert mpirun(*NO_SHARED_MEMORY, "-n", 2, "--wdir", tmp_path, links, "fill", size).stdout == "ok\n"


@pytest.mark.root
def test_an_outage_is_survived(hosts, launch, links, tmp_path):
    with hosts.running(*launch, *ONLY_IPV4, "--wdir", tmp_path, links, "bounce") as job:
        assert job.stdout.readline() == "ready\n"
        cut_between_node2_and_node3(hosts)
        time.sleep(1.2)
        cut_between_node2_and_node3(hosts, cut=False)
        (tmp_path / "stop").touch()
        done = job.finish()
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.root
def test_a_connection_that_is_begun_during_an_outage_is_made_afterwards(hosts, launch, links, tmp_path):
    with hosts.running(*launch, *ONLY_IPV4, "--wdir", tmp_path, links, "late") as job:
        assert job.stdout.readline() == "ready\n"
        hosts.cut("node3")
        hosts.shell("node2", "ip neigh flush all; echo 100 >/proc/sys/net/ipv4/neigh/eth0/retrans_time_ms")
        (tmp_path / "stop").touch()
        wait_until(lambda: re.search("FAILED|INCOMPLETE", hosts.shell("node2", "ip neigh")), "rank 1 tries to connect")
        time.sleep(0.5)
        hosts.heal("node3")
        done = job.finish()
    assert (done.stdout, done.returncode) == ("ok\n", 0)


@pytest.mark.root
@pytest.mark.parametrize(("options", "scenario"), [((), "bounce"), ((), "idle"), (UCX, "bounce"), (RXM, "bounce")])
def test_a_dead_link_is_an_error_that_names_both_ends(hosts, launch, links, options, scenario):
    with hosts.running(*launch, *options, *ONLY_IPV4, "--mca", "silence_timeout", SILENCE, links, scenario) as job:
        assert job.stdout.readline() == "ready\n"
        cut_between_node2_and_node3(hosts)
        done = job.finish()
    output = done.stdout + done.stderr
    assert job.returncode == PROC_ABORTED, output
    assert re.search(r"rank [12] on node[23] lost its \w+ connection to rank [12] on node[23]", output)


@pytest.mark.root
@pytest.mark.parametrize("access", ["put", "get"])
@pytest.mark.parametrize("options", [UCX, RXM], ids=["ucx", "rxm"])
def test_a_target_that_dies_during_a_long_transfer_is_named(hosts, launch, links, options, access):
    with hosts.running(*launch, *options, "--mca", "silence_timeout", SILENCE, links, "kill", access) as job:
        report = job.stdout.readline()
        for process in hosts.processes("node3"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGCONT)
        job.finish()
    assert re.search(r"rank 1 on node2 lost its \w+ connection to rank 2 on node3", report)
    assert job.returncode in (PROC_ABORTED, 128 + signal.SIGKILL)


@pytest.mark.root
def test_a_peer_that_cannot_be_reached_is_named_with_its_addresses(hosts, launch, links):
    cut_between_node2_and_node3(hosts)
    done = hosts.run(*launch, *ONLY_IPV4, "--mca", "silence_timeout", SILENCE, links, "greet", check=False)
    assert re.search(r"on node[23] cannot connect to rank [12] on node[23] over TCP: 10\.88\.0\.[23] port", done.stderr)


@pytest.mark.root
def test_a_peer_that_computes_is_not_silent(hosts, launch, links):
    done = hosts.run(*launch, "--mca", "silence_timeout", SILENCE, links, "compute", SILENCE + 2)
    assert (done.stdout, done.stderr) == ("ok\n", "")
