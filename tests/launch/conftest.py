import functools
import shutil

import pytest
from harness import ROOT, run
from network import network
from running import wait_until_gone


@pytest.fixture(scope="session")
def rank(program, launcher):
    return program("launch/rank.c")


@pytest.fixture(scope="session")
def built_by(tmp_path_factory):
    """built_by("mpich") is rank.c as that MPI's own compiler builds it."""

    @functools.cache
    def build(family):
        if not shutil.which(f"mpicc.{family}"):
            pytest.skip(f"needs mpicc.{family}")
        path = tmp_path_factory.mktemp(family) / "rank"
        run(f"mpicc.{family}", "-D_GNU_SOURCE", f"-I{ROOT}/tests/mpi", ROOT / "tests/launch/rank.c", "-o", path)
        return path

    return build


@pytest.fixture(scope="session")
def shared_hosts():
    with network(3) as hosts:
        yield hosts


@pytest.fixture
def hosts(shared_hosts):
    """Three hosts, on which a test must leave no process."""
    yield shared_hosts
    for host in shared_hosts.hosts:
        shared_hosts.heal(host)
        wait_until_gone(shared_hosts.processes(host))
