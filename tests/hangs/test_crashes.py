"""What is said of a rank that crashes."""

import pytest
from harness import line_of
from reports import says

SOURCE = "hangs/crashes.c"


@pytest.fixture
def crashes(program):
    return program(SOURCE)


def test_crash_gives_address_and_source_lines(failure, crashes):
    says(
        failure("-n", 2, crashes, "bad_store"),
        ["rank 1 on ", "SEGV"],
        ["address 0x20"],
        ["#0", "store_at", line_of(SOURCE, "the bad store")],
        ["#1", line_of(SOURCE, "its caller")],
    )


def test_call_through_a_bad_pointer_names_the_caller(failure, crashes):
    says(failure("-n", 1, crashes, "wild_call"), ["#1", line_of(SOURCE, "the wild call")])


def test_stack_overflow_is_called_one(failure, crashes):
    says(failure("-n", 2, crashes, "overflow"), ["stack overflowed"], ["recurse at crashes.c", "times"])


def test_the_programs_own_handler_stays(mpirun, crashes):
    assert mpirun("-n", 2, crashes, "bad_store_with_own_handler", check=False).returncode == 9
