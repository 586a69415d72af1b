"""Flow control, sleeping, and huge messages."""

import pytest


@pytest.fixture(params=["1", "0"], ids=["shm", "tcp"])
def strain(request, mpirun, program):
    def figures(ranks, name):
        done = mpirun("--mca", "shared_memory", request.param, "-n", ranks, program("messages/strain.c"), name)
        assert done.stderr == ""
        return [int(line) for line in done.stdout.split()]

    return figures


def test_a_small_message_that_must_be_queued_costs_under_100_bytes(strain):
    (kilobytes,) = strain(2, "flood_that_must_be_queued")
    assert kilobytes * 1024 < 100 * 500_000


def test_a_400_mb_flood_does_not_fill_a_receiver_that_waits_for_another_rank(strain):
    (kilobytes,) = strain(3, "flood_that_may_be_held_back")
    # The receiver gives way ever more slowly: it would have to wait for about a minute to hold this much.
    assert kilobytes < 100_000


def test_flow_control_gives_way_when_the_receiver_depends_on_the_flooder(strain):
    assert strain(3, "flood_in_a_circle") == [200]


def test_ranks_that_wait_a_second_use_little_processor_time(strain):
    milliseconds = strain(3, "wait_long")
    assert len(milliseconds) == 2 and max(milliseconds) < 250


def test_one_message_carries_more_than_4_gb(strain):
    assert strain(2, "send_huge") == [2**32 + 4099]
