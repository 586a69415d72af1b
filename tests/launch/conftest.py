import pytest
from network import network
from running import wait_until_gone


@pytest.fixture(scope="session")
def rank(program, launcher):
    return program("launch/rank.c")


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
