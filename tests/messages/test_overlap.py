"""Long nonblocking operations move while the program is away from MPI."""

import pytest
from harness import NO_SHARED_MEMORY, run

ROUTES = {"shm": (), "two-copies": ("--mca", "single_copy", "0"), "tcp": NO_SHARED_MEMORY}


@pytest.mark.sanitized
@pytest.mark.threaded
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["sending", "receiving", "reducing", "coming_and_going"])
def test_operations_finish_in_the_background(launcher, program, tmp_path, name, route):
    options = ("--mca", "oversubscribed", "no", *ROUTES[route])
    run(launcher, *options, "-n", 2, program("messages/overlap.c"), name, cwd=tmp_path)
