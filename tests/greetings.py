"""What launch/rank.c prints when it is given no scenario."""

import socket

HERE = socket.gethostname()


def hellos(*hosts, apps=None):
    """The sorted lines of a job that has one rank on each of these."""
    size = len(hosts)
    return sorted(
        f"rank {rank} of {size}, app {apps[rank] if apps else 0}, on {host}, sum {sum(range(size))}"
        for rank, host in enumerate(hosts)
    )
