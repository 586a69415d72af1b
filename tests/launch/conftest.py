import pytest


@pytest.fixture(scope="session")
def launcher(build):
    """The path of mpirun."""
    return build.command("mpirun")


@pytest.fixture(scope="session")
def rank(program, launcher):
    return program("launch/rank.c")
