import pytest
from profiles import WORKLOAD, Profile


@pytest.fixture
def workload(program):
    return program(WORKLOAD)


@pytest.fixture
def profile(tmp_path):
    return Profile(tmp_path)
