import pytest
from reports import QUICK


@pytest.fixture
def troubles(program):
    return program("hangs/troubles.c")


@pytest.fixture
def failure(mpirun):
    def standard_error(*words, env=QUICK):
        job = mpirun(*words, env=env, check=False)
        assert job.returncode != 0
        return job.stderr

    return standard_error
