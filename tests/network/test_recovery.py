"""Jobs that outlive a reset connection, a dead rail or a dead fabric, with nothing lost, doubled or reordered."""

import contextlib
import re

import pytest
from harness import NO_SHARED_MEMORY, RXM, UCX
from network import ONLY_IPV4
from running import wait_until

pytestmark = pytest.mark.root

ON_RAIL = {"ucx": (*UCX, "-x", "UCX_NET_DEVICES=rail"), "rxm": (*RXM, "-x", "FI_TCP_IFACE=rail")}
STRIPED = {"tcp": (), "rxm": (*RXM, "--mca", "ofi_adapters", "eth0,rail")}
IMPATIENT = ("--mca", "fabric_timeout", 1)

RESET_ALL = """nft 'add table inet resets; add chain inet resets in { type filter hook input priority 0; };
add rule inet resets in meta l4proto tcp reject with tcp reset'; sleep 0.05; nft delete table inet resets"""


def cut_rail(hosts):
    """Packets go to an adapter that does not exist, so neither side is told."""
    for host, other in (("node1", 2), ("node2", 1)):
        hosts.shell(host, f"ip neigh replace 10.99.0.{other} dev rail lladdr 02:00:00:00:00:99")


class Traffic:
    def __init__(self, job, folder):
        self.job, self.folder = job, folder

    def run_a_round(self):
        (self.folder / "tick").touch()
        self.await_round()

    def await_round(self):
        """UCX reports its errors on the same stream."""
        assert "round\n" in self.job.stdout, self.job.finish().stderr

    def stop(self):
        (self.folder / "stop").touch()
        done = self.job.finish()
        assert done.returncode == 0, done.stderr
        return done.stderr


@pytest.fixture
def traffic(pair, launcher, program, tmp_path):
    @contextlib.contextmanager
    def start(*options, hosts="node1,node2"):
        command = (launcher, "--bind-to", "none", "-H", hosts, "--wdir", tmp_path, "--timeout", 300, *options)
        with pair.running(*command, program("network/traffic.c")) as job:
            running = Traffic(job, tmp_path)
            running.await_round()
            yield running

    return start


@pytest.mark.parametrize("rails", [1, 2])
def test_reset_connections_are_made_again_in_silence(pair, traffic, rails):
    with traffic("--mca", "rails", rails, hosts="node2:2,node1:1") as job:
        for host in pair.hosts * 2:
            pair.shell(host, RESET_ALL)
            job.run_a_round()
        assert job.stop() == ""


def test_tcp_and_the_launcher_move_from_a_dead_rail_to_another(pair, traffic):
    with traffic(hosts="node2,node1") as job:
        pair.cut("node2")
        job.run_a_round()
        said = job.stop()
    assert re.fullmatch(r"dunlin: .*eth0 no longer reaches rank . on node.; the traffic moves to rail\n", said)


def bytes_sent(hosts, interface):
    return int(hosts.shell("node1", f"cat /sys/class/net/{interface}/statistics/tx_bytes"))


@pytest.mark.parametrize("network_name", STRIPED)
def test_long_messages_are_striped_over_two_rails_until_one_dies(pair, traffic, network_name):
    with traffic(*STRIPED[network_name], *IMPATIENT) as job:
        wait_until(lambda: bytes_sent(pair, "rail") > 1 << 20 < bytes_sent(pair, "eth0"), "both rails carry data")
        cut_rail(pair)
        for _ in range(3):
            job.run_a_round()
        said = job.stop()
    assert re.fullmatch(r"dunlin: .*rail (no longer reaches|passes no traffic to) rank . on node.*\n", said)


def test_a_fabric_that_dies_gives_way_to_tcp_with_one_line(pair, traffic):
    with traffic(*ON_RAIL["ucx"], *IMPATIENT, *ONLY_IPV4) as job:
        cut_rail(pair)
        job.run_a_round()
        assert len(re.findall(r"(?m)^dunlin.* on rail passes no traffic to rank .*over TCP$", job.stop())) == 1


@pytest.mark.parametrize("library", ON_RAIL)
def test_a_fabric_that_never_passes_traffic_gives_way_to_tcp(pair, traffic, library):
    cut_rail(pair)
    with traffic(*ON_RAIL[library], *IMPATIENT, *ONLY_IPV4) as job:
        assert "on rail passes no traffic" in job.stop()


@pytest.mark.parametrize("library", ON_RAIL)
def test_a_fabric_whose_connections_are_reset_loses_nothing(pair, traffic, library):
    with traffic(*ON_RAIL[library], *IMPATIENT, *ONLY_IPV4) as job:
        pair.shell("node2", RESET_ALL)
        job.run_a_round()
        job.stop()


RANK_PORTS = ("--mca", "tcp_port_min", 21000, "--mca", "tcp_port_range", 10, "--mca", "launch_ports", "21010-21019")
REJECT_RANK_PORTS = """nft 'add table inet ranks; add chain inet ranks in { type filter hook input priority 0; };
add rule inet ranks in tcp dport 21000-21009 reject with tcp reset;
add rule inet ranks in tcp sport 21000-21009 tcp flags & rst == 0 reject with tcp reset'"""


def test_a_dead_fabric_is_not_awaited_anew_for_each_peer(pair, launcher, links):
    """Each of the 16 peers would take 4 s."""
    cut_rail(pair)
    options = ("-H", "node1,node2:16", "--bind-to", "none", "--timeout", 60, *ON_RAIL["ucx"], *IMPATIENT, *ONLY_IPV4)
    assert "on rail passes no traffic" in pair.run(launcher, *options, links, "turns").stderr


def test_a_peer_that_neither_the_fabric_nor_tcp_has_ever_reached_is_named(pair, launcher, links):
    """Ranks 0 and 1 reach each other, so the fabric works, and a firewall could explain TCP's failure."""
    cut_rail(pair)
    pair.shell("node1", REJECT_RANK_PORTS)
    options = ("-H", "node1:2,node2", "--timeout", 120, *RANK_PORTS, *NO_SHARED_MEMORY, *ON_RAIL["rxm"], *ONLY_IPV4)
    done = pair.run(launcher, *options, "--mca", "silence_timeout", 2, links, "turns", check=False)
    assert "lost its libfabric connection to rank 2 on node2: no answer on rail" in done.stdout, done.stderr


def test_a_peer_that_computes_behind_a_firewall_is_not_given_up(pair, launcher, links):
    pair.shell("node1", REJECT_RANK_PORTS)
    options = ("-H", "node1:2", "--timeout", 120, *RANK_PORTS, *NO_SHARED_MEMORY, *ON_RAIL["rxm"], *ONLY_IPV4)
    done = pair.run(launcher, *options, "--mca", "silence_timeout", 2, links, "both", 6)
    assert done.stdout == "ok\n" and "that rank may be computing" in done.stderr, done.stderr


@pytest.fixture
def early_exit(pair, launcher, program):
    def start(case, *options):
        command = (launcher, "--bind-to", "none", "--timeout", 120, *RANK_PORTS, *options)
        return pair.running(*command, program("network/early_exit.c"), case)

    return start


def test_an_exiting_sender_waits_for_its_fabric_where_a_firewall_refuses_tcp(pair, early_exit):
    pair.shell("node1", REJECT_RANK_PORTS)
    with early_exit("session", "-H", "node1:2", *UCX, *NO_SHARED_MEMORY) as job:
        done = job.finish()
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["received", "sent"]), done.stderr


def test_an_exiting_sender_outlives_a_reset(pair, early_exit):
    with early_exit("late", "-H", "node1,node2", *ONLY_IPV4) as job:
        assert job.stdout.readline() == "ready\n"
        pair.shell("node2", f"sleep 0.1; {REJECT_RANK_PORTS}; sleep 1; nft delete table inet ranks")
        done = job.finish()
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["received", "sent"]), done.stderr
