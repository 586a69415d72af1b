"""Puts and gets to the private memory of a rank on the same host."""

import pytest


@pytest.mark.sanitized
@pytest.mark.parametrize("oversubscribed", ["no", "yes"])
def test_a_put_or_get_takes_effect_once_whoever_copies_it(mpirun, program, oversubscribed):
    done = mpirun("--mca", "oversubscribed", oversubscribed, "-n", 2, program("windows/revocable.c"))
    assert "ok: 4" in done.stdout
