"""This folder's programs again, on the paths that only a setting reaches on a small machine."""

import os

import pytest
from harness import run


@pytest.mark.parametrize("source", ["mpi/messages.c", "mpi/window_access.c"])
def test_data_arrives_where_single_copy_is_forbidden(mpirun, program, source):
    assert "ok" in mpirun("--mca", "single_copy", "0", "-n", 3, program(source)).stdout


def test_an_alltoall_that_outgrows_an_oversubscribed_hosts_caches_is_right(build, program):
    one_core = ("taskset", "-c", min(os.sched_getaffinity(0)))
    ranks = ("-n", 9, program("mpi/shared_collectives.c"), "alltoalls_of_long_blocks_give_the_right_data")
    small_cache = {"HWLOC_SYNTHETIC": "pack:1 l3:1(size=1MB) core:1 pu:1"}
    assert run(*one_core, build.command("mpirun"), *ranks, env=small_cache).stdout.startswith("ok")


def test_messages_that_outgrow_the_caches_are_right(mpirun, program):
    small_cache = {"HWLOC_SYNTHETIC": "pack:1 l3:1(size=1MB) core:2 pu:1"}
    assert "ok" in mpirun("--bind-to", "none", "-n", 2, program("mpi/long_messages.c"), env=small_cache).stdout


def test_long_messages_are_right_on_an_oversubscribed_host(mpirun, program):
    assert "ok" in mpirun("--mca", "oversubscribed", "yes", "-n", 2, program("mpi/long_messages.c")).stdout


def test_short_reductions_are_right_in_a_tree_that_follows_the_caches(mpirun, program):
    options = ["--mca", "collective_radix", 2, "--map-by", "package", "--bind-to", "core", "-n", 11]
    imagined = {"HWLOC_SYNTHETIC": "pack:2 l3:2 core:3 pu:1"}
    assert "ok" in mpirun(*options, program("mpi/shared_collectives.c"), env=imagined).stdout


@pytest.mark.parametrize(("radix", "ranks"), [(2, 7), (3, 11)])
def test_short_reductions_are_right_in_a_tree(mpirun, program, radix, ranks):
    done = mpirun("--mca", "collective_radix", radix, "-n", ranks, program("mpi/shared_collectives.c"))
    assert "ok" in done.stdout


@pytest.mark.parametrize("radix", [3, 8])
def test_an_allreduce_of_a_few_lines_is_right_on_many_cores(mpirun, program, radix):
    options = "--mca", "oversubscribed", "no", "--mca", "collective_radix", radix, "-n", 11
    cases = "allreduces_of_a_few_lines_give_the_right_data", "a_disagreement_fails_its_call_and_spares_the_next"
    assert "ok: 2" in mpirun(*options, program("mpi/shared_collectives.c"), *cases).stdout
