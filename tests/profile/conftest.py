import pytest
from profiles import Profile


@pytest.fixture
def workload(program):
    return program("profile/workload.c")


@pytest.fixture
def profile(tmp_path):
    return Profile(tmp_path)
