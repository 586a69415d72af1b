"""A rank keeps a bounded number of connections open."""

import os

import pytest
from harness import NO_SHARED_MEMORY, RXM, UCX

RECENT = os.environ.get("DUNLIN_TEST_UCC")
NETWORKS = [
    pytest.param((), id="tcp", marks=pytest.mark.sanitized),
    pytest.param(UCX, id="ucx"),
    pytest.param(
        (*UCX, "-x", f"LD_LIBRARY_PATH={RECENT}/lib"),
        id="recent-ucx",
        marks=pytest.mark.skipif(not RECENT, reason="needs the UCX that comes with DUNLIN_TEST_UCC"),
    ),
    pytest.param(RXM, id="rxm"),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_idle_connections_are_closed_and_no_data_is_lost(mpirun, program, network):
    """A fabric that lost a message would go on over TCP, with a warning."""
    options = *NO_SHARED_MEMORY, *network, "-x", "UCX_NET_DEVICES=lo", "--mca", "connections", 1
    sockets = 3 if network else 1  # one stands by for a failover, and UCX may have one for each direction
    done = mpirun(*options, "-n", 6, program("network/sockets.c"), sockets)
    assert done.stdout == done.stderr == ""


def test_a_random_program_is_right_although_its_sockets_keep_closing(mpirun, program):
    done = mpirun(*NO_SHARED_MEMORY, "--mca", "connections", 1, "-n", 5, program("mpi/random_programs.c"))
    assert "ok" in done.stdout
