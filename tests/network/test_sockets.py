"""A rank keeps a bounded number of sockets open."""

import pytest
from harness import NO_SHARED_MEMORY


@pytest.mark.sanitized
def test_idle_sockets_are_closed_and_no_data_is_lost(mpirun, program):
    limit = "--mca", "tcp_connections", 3
    assert mpirun(*NO_SHARED_MEMORY, *limit, "-n", 9, program("network/sockets.c"), 3).stderr == ""


def test_a_random_program_is_right_although_its_sockets_keep_closing(mpirun, program):
    done = mpirun(*NO_SHARED_MEMORY, "--mca", "tcp_connections", 1, "-n", 5, program("mpi/random_programs.c"))
    assert "ok" in done.stdout
