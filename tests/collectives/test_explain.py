"""What --explain says about collectives."""


def test_explain_prints_the_rows_that_can_apply_to_the_job(mpirun, program):
    rows = mpirun("--explain", "-n", 3, program("launch/rank.c")).stderr
    assert rows.count("collectives on MPI_COMM_WORLD") == 1
    assert "shm allreduce_in_slots, blocking, up to 96 bytes" in rows
    assert "sched gather_directly" in rows
    assert "shm exchange_listed, blocking" in rows
    for out_of_reach in ("gather_by_tree", "bcast_inter", "ucc"):
        assert f" {out_of_reach}" not in rows
