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


@pytest.mark.parametrize(
    ("ranks", "name"),
    [(3, "flood_while_another_is_named"), (3, "flood_under_a_wildcard"), (2, "flood_a_prober_with_receives_posted")],
)
def test_a_200_mb_flood_does_not_fill_a_receiver_that_can_do_without_it(strain, ranks, name):
    (kilobytes,) = strain(ranks, name)
    assert kilobytes < 50_000


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_may_all_send_80_mb_before_they_receive(strain, ranks):
    assert strain(ranks, "all_send_then_all_receive") == [10_000] * ranks


def test_flow_control_gives_way_when_the_receiver_depends_on_the_flooder(strain):
    assert strain(3, "flood_in_a_circle") == [10_000]


def test_flow_control_gives_way_to_a_receiver_that_only_polls(strain):
    assert strain(2, "poll_for_the_end_of_a_flood") == [3000]


def test_an_unexpected_message_takes_about_its_own_size(strain):
    (bytes_each,) = strain(2, "queue_messages_of_17_kb")
    assert bytes_each < 24 << 10


def test_ranks_that_wait_a_second_use_little_processor_time(strain):
    milliseconds = strain(3, "wait_long")
    assert len(milliseconds) == 2 and max(milliseconds) < 250


def test_one_message_carries_more_than_4_gb(strain):
    assert strain(2, "send_huge") == [2**32 + 4099]
