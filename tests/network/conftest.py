import pytest
from network import network


@pytest.fixture
def links(program):
    return program("network/links.c")


@pytest.fixture
def hosts():
    with network(3) as three:
        yield three


@pytest.fixture
def launch(launcher):
    return (launcher, "--bind-to", "none", "-H", "node1,node2,node3")
