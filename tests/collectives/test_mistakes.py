"""What a job says when its ranks disagree about a collective."""

import pytest

# On one host, a communicator's first collectives are messages and its later ones go through shared memory.
routes = pytest.mark.parametrize("calls_before", [0, 10], ids=["messages", "shared-memory"])


@routes
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("call", ["MPI_Barrier", "MPI_Bcast (root 0, 4 bytes)"]),
        ("two_roots", ["the root", "MPI_Bcast (root 0", "MPI_Bcast (root 1"]),
        ("two_roots_long_ago", ["the root", "MPI_Bcast (root 0", "MPI_Bcast (root 1"]),
        ("two_leaves", ["the root", "MPI_Reduce (root 0", "MPI_Reduce (root 1"]),
        ("two_roots_returning", ["the root", "MPI_Bcast (root 0", "MPI_Bcast (root 1"]),
        ("operation", ["the operation", "MPI_MIN", "MPI_PROD"]),
        ("size", ["the size", "16 bytes", "32 bytes"]),
        ("counts", ["MPI_Gatherv", "rank 1", "20", "12"]),
        ("shares", ["MPI_Reduce_scatter", "the array of counts"]),
        ("empty_then_call", ["MPI_Ibcast (root 0, 0 bytes)", "MPI_Ibarrier"]),
        ("empty_then_data", ["the size", "MPI_Ibcast", "4 bytes", " 0 bytes"]),
        ("constructor", ["MPI_Comm_dup"]),
    ],
)
def test_a_disagreement_fails_the_job_and_shows_both_sides(mpirun, program, mistake, words, calls_before):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), mistake, calls_before, check=False)
    assert job.returncode != 0
    for word in [*words, "MPI_COMM_WORLD"]:
        assert word in job.stderr
    assert set(job.stdout.splitlines()) <= {"got 42"}


def test_finalize_reports_a_message_that_no_call_took(mpirun, program):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), "extra_call", 0, check=False)
    assert job.returncode != 0
    assert "MPI_Finalize" in job.stderr
    assert "rank 0 sent 4 bytes for collective 1 on MPI_COMM_WORLD, MPI_Bcast (root 0, 4 bytes)" in job.stderr


def test_finalize_reports_a_slot_that_no_call_read(mpirun, program):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), "extra_call", 10, check=False)
    assert job.returncode != 0
    assert "collective 11 on MPI_COMM_WORLD was MPI_Bcast (root 0, 4 bytes) on this rank, but rank 1" in job.stderr


def test_a_mismatch_is_named_before_the_deadlock_that_follows_it(mpirun, program):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), "two_roots_then_stuck", 0, check=False)
    assert job.returncode != 0
    assert "ranks disagree about the root" in job.stderr


def test_a_mismatch_is_named_after_the_other_rank_has_freed_the_communicator(mpirun, program):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), "freed", 0, check=False)
    assert job.returncode != 0
    assert "MPI_Reduce_scatter_block (MPI_SUM, 8 bytes), but rank 1 called MPI_Gather (root 0, 4 bytes)" in job.stderr


@routes
def test_spare_room_draws_one_warning(mpirun, program, calls_before):
    job = mpirun("-n", 2, program("collectives/mistakes.c"), "spare_room", calls_before)
    assert job.stdout.splitlines() == ["got 42"] * 2
    assert job.stderr.count("warning") == 1
    assert f"in collective {calls_before + 1} on MPI_COMM_WORLD" in job.stderr
    assert "rank 0 sends 8 bytes, but rank 1 expects 28 bytes" in job.stderr


def test_many_ranks_draw_one_warning_between_them(mpirun, program):
    job = mpirun("-n", 35, program("mpi/collective_spare_room.c"))
    assert job.stdout == "ok: 3 tests\n"
    assert job.stderr.count("warning") == 1


@pytest.mark.root
def test_a_call_that_returns_a_disagreement_between_hosts_does_not_also_print_it(two_hosts, launcher, program):
    tests = [f"{who}_sum_when_hosts_differ_about_its_length" for who in ("no_rank_gets_a", "a_late_rank_gets_no")]
    hosts = ("--bind-to", "none", "-H", "node1:4,node2:2")
    job = two_hosts.run(launcher, *hosts, program("mpi/collective_errors.c"), *tests)
    assert (job.stdout, job.stderr) == ("ok: 2 tests\n", "")
