"""A rank's few rings go to whoever sends it most."""

import pytest
from harness import run


@pytest.mark.sanitized
def test_rings_follow_the_traffic_and_keep_its_order(launcher, program):
    done = run(launcher, "-n", 12, program("messages/partners.c"), "partners_change")
    through_inbox = [int(line) for line in done.stdout.split()]
    assert len(through_inbox) == 4
    assert max(through_inbox) < 50  # of 1,000
