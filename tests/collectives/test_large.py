"""Collectives of many ranks, or of many bytes."""

import os

import pytest


def test_collectives_of_34_ranks_move_every_block(mpirun, program):
    assert mpirun("-n", 34, program("collectives/many.c")).stdout == "ok: 3 tests\n"


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 6 << 30, reason="needs 6 GB of memory")
def test_counts_past_two_gigabytes_arrive_whole(mpirun, program):
    assert mpirun("-n", 2, program("collectives/large.c")).stdout == "ok: 3 tests\n"
