"""A rank with no data leaves a collective in shared memory at once. A mistake must come out all the same."""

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


@pytest.mark.parametrize(("call", "ranks"), [("late_Allgather", 3), ("late_Alltoallv", 17)])
def test_a_rank_without_data_answers_those_who_asked_early(mpirun, program, call, ranks):
    assert mpirun("-n", ranks, program("collectives/empty.c"), call, 0).stderr.count("warning") == 1
