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


@pytest.fixture
def pair():
    """Two hosts, which a second cable named "rail" joins too."""
    with network(2) as hosts:
        hosts.shell("node1", f"ip link add rail type veth peer name rail netns {hosts.holders['node2'].pid}")
        for number, host in enumerate(hosts.hosts, 1):
            hosts.shell(host, f"ip link set rail up; ip address add 10.99.0.{number}/24 dev rail")
            hosts.shell(host, "mount -t sysfs sysfs /sys")  # where UCX looks for devices
        yield hosts
