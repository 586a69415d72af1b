"""One rank of a collective has no data, and the others have."""

import pytest


@pytest.mark.parametrize(("call", "empty_rank"), [("Bcast", 1), ("Gather", 0), ("Reduce", 0), ("Alltoall", 2)])
def test_data_for_a_rank_without_room_fails_the_job(mpirun, program, call, empty_rank):
    job = mpirun("-n", 3, program("collectives/empty.c"), call, empty_rank, check=False)
    assert job.returncode != 0
    assert f"MPI_{call}" in job.stderr
    assert "0 bytes" in job.stderr
    assert "4 bytes" in job.stderr


@pytest.mark.parametrize(("call", "empty_rank"), [("Bcast", 0), ("Gather", 1)])
def test_room_for_a_rank_without_data_draws_a_warning(mpirun, program, call, empty_rank):
    assert mpirun("-n", 3, program("collectives/empty.c"), call, empty_rank).stderr.count("warning") == 1


def test_a_rank_that_leaves_an_empty_block_out_answers_those_who_wait_for_it(mpirun, program):
    assert mpirun("-n", 17, program("collectives/empty.c"), "late_Alltoallv", 0).stderr.count("warning") == 1


def test_a_block_for_a_rank_that_expects_none_fails_the_job(mpirun, program):
    job = mpirun("-n", 17, program("collectives/empty.c"), "Alltoallv", 0, check=False)
    assert job.returncode != 0
    assert "rank 1 sends 4 bytes, but rank 0 expects 0 bytes" in job.stderr
