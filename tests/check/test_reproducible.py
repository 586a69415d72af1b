"""mpirun --reproducible."""

import pytest
from harness import NO_SHARED_MEMORY


@pytest.mark.sanitized
@pytest.mark.parametrize(("ranks", "network"), [(2, ()), (5, ()), (7, NO_SHARED_MEMORY)])
def test_every_form_of_a_sum_gives_the_same_bits(mpirun, program, ranks, network):
    mpirun("--reproducible", *network, "-n", ranks, program("check/reproducible.c"))
