"""Flow control, sleeping, huge messages, and the paths that only a setting reaches on a small machine."""

import os

import pytest
from harness import run


@pytest.fixture(params=["1", "0"], ids=["shm", "tcp"])
def strain(request, mpirun, program):
    def figures(ranks, name):
        done = mpirun("--mca", "shared_memory", request.param, "-n", ranks, program("messages/strain.c"), name)
        assert done.stderr == ""
        return [int(line) for line in done.stdout.split()]

    return figures


def test_a_small_message_that_must_be_queued_costs_under_100_bytes(strain):
    (kilobytes,) = strain(2, "forced")
    assert kilobytes * 1024 < 100 * 500_000


def test_a_400_mb_flood_does_not_fill_a_receiver_that_waits_for_another_rank(strain):
    (kilobytes,) = strain(3, "busy")
    assert kilobytes < 40_000


def test_flow_control_gives_way_when_the_receiver_depends_on_the_flooder(strain):
    assert strain(3, "circle") == [200]


def test_ranks_that_wait_a_second_use_little_processor_time(strain):
    receiver, sender = strain(3, "wait")
    assert max(receiver, sender) < 20


def test_one_message_carries_more_than_4_gb(strain):
    assert strain(2, "huge") == [2**32 + 4099]


def test_messages_arrive_where_single_copy_is_forbidden(mpirun, program):
    assert "ok" in mpirun("--mca", "single_copy", "0", "-n", 3, program("mpi/messages.c")).stdout


def test_an_alltoall_that_outgrows_a_crowded_hosts_caches_is_right(build, program):
    one_core = ("taskset", "-c", min(os.sched_getaffinity(0)))
    ranks = ("-n", 9, program("mpi/shared_collectives.c"), "alltoalls_of_long_blocks_give_the_right_data")
    assert run(*one_core, build.command("mpirun"), *ranks).stdout.startswith("ok")


def test_short_reductions_are_right_in_a_tree_that_follows_the_caches(mpirun, program):
    options = ["--mca", "collective_radix", 2, "--map-by", "package", "--bind-to", "core", "-n", 11]
    imagined = {"HWLOC_SYNTHETIC": "pack:2 l3:2 core:3 pu:1"}
    assert "ok" in mpirun(*options, program("mpi/shared_collectives.c"), env=imagined).stdout


@pytest.mark.parametrize(("radix", "ranks"), [(2, 7), (3, 11)])
def test_short_reductions_are_right_in_a_tree(mpirun, program, radix, ranks):
    done = mpirun("--mca", "collective_radix", radix, "-n", ranks, program("mpi/shared_collectives.c"))
    assert "ok" in done.stdout
