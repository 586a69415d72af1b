"""Which network a job gets, its routes, and UCX and libfabric on their software transports."""

import os
import re

import pytest
from harness import NO_SHARED_MEMORY, ROOT, RXM, UCX
from network import ONLY_IPV4, strict_fabric

RXD = ("--mca", "pml", "cm", "-x", "FI_PROVIDER=udp;ofi_rxd")
TWO_BY_NETWORK = (*NO_SHARED_MEMORY, "-n", 2)

# The tests of mpi/streams.c that hold even if a provider refuses or loses a send, which only a later call repeats.
PATIENT_STREAMS = (
    "messages_of_mixed_sizes_and_layouts_keep_their_order",
    "long_messages_overlap_with_short_ones_between",
    "a_burst_that_fills_the_buffers_arrives_whole",
    "what_follows_a_truncated_message_is_intact",
)
ONE_WINDOW_TEST = ("long_runs_arrive_by_each_fence",)


def test_a_job_on_one_host_opens_no_port_and_loads_no_network_library(mpirun, links):
    loaded = mpirun("-n", 2, links, "loaded").stdout
    assert "libmpi_abi" in loaded
    assert not re.search("LISTEN|libuc[mpst]|libfabric|libhwloc", loaded)


@pytest.mark.skipif("DUNLIN_TEST_UCC" not in os.environ, reason="needs the UCX that comes with DUNLIN_TEST_UCC")
@pytest.mark.parametrize("source", ["mpi/long_messages.c", "mpi/streams.c", "mpi/window_access.c"])
def test_a_recent_ucx_carries_every_kind_of_traffic(mpirun, program, source):
    """A transfer that stalled would go on over TCP, with a warning."""
    recent = {"LD_LIBRARY_PATH": os.environ["DUNLIN_TEST_UCC"] + "/lib"}
    assert mpirun(*UCX, *TWO_BY_NETWORK, program(source), env=recent).stderr == ""


def test_ranks_listen_within_the_port_range(mpirun, links):
    ports = ("--mca", "btl_tcp_port_min_v4", 21000, "--mca", "btl_tcp_port_range_v4", 500)
    listening = re.findall(r"LISTEN.*?:(\d+) ", mpirun(*ports, *TWO_BY_NETWORK, links, "loaded").stdout)
    assert len(set(listening)) == 2
    assert all(21000 <= int(port) < 21500 for port in listening)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--mca", "btl_tcp_if_include", "eth9"), "included: eth9; this host has: lo"),
        (("--mca", "btl_tcp_if_exclude", "10.0.0.0/40"), "10.0.0.0/40"),
        (("--mca", "btl", "^tcp"), "ruled out by btl=^tcp"),
        ((*UCX, "-x", "UCX_NET_DEVICES=mlx5_9:1"), "UCX_NET_DEVICES=mlx5_9:1"),
        (("--mca", "mtl", "ofi", "-x", "FI_PROVIDER=cxi"), "FI_PROVIDER=cxi"),
        (("--mca", "mtl", "ofi"), "no provider for an adapter"),
    ],
)
def test_a_network_that_cannot_be_had_is_named(mpirun, links, options, words):
    done = mpirun(*options, *TWO_BY_NETWORK, links, "greet", check=False)
    assert done.returncode != 0
    assert words in done.stderr


@pytest.mark.parametrize(("options", "library"), [(UCX, "libucp.so.0"), (RXM, "libfabric.so.1")])
def test_a_library_that_does_not_load_is_named(mpirun, links, tmp_path, options, library):
    (tmp_path / library).touch()
    done = mpirun(*options, "-x", f"LD_LIBRARY_PATH={tmp_path}", *TWO_BY_NETWORK, links, "greet", check=False)
    assert done.returncode != 0
    assert library in done.stderr


def test_falling_back_from_a_fast_adapter_says_why_once(mpirun, links):
    host = ROOT / "tests/network/topologies/mellanox.xml"
    done = mpirun(*TWO_BY_NETWORK, "env", f"HWLOC_XMLFILE={host}", "UCX_TLS=tcp", links, "greet")
    assert done.stdout == "ok\n"
    assert len(re.findall("using TCP, though .* has InfiniBand or RoCE; UCX: .*no active RDMA port", done.stderr)) == 1


def test_a_host_whose_adapters_cannot_be_listed_says_so_once(mpirun, links, tmp_path):
    (tmp_path / "libhwloc.so.15").touch()
    host = ROOT / "tests/network/topologies/mellanox.xml"
    done = mpirun(*TWO_BY_NETWORK, "env", f"HWLOC_XMLFILE={host}", f"LD_LIBRARY_PATH={tmp_path}", links, "greet")
    assert done.stdout == "ok\n"
    assert len(re.findall("cannot look for a fast adapter.*libhwloc.so.15", done.stderr)) == 1


def test_ucx_streams_by_rendezvous_and_in_short_segments(mpirun, program):
    limits = {"UCX_RNDV_THRESH": "4096", "UCX_TCP_TX_SEG_SIZE": "2k", "UCX_TCP_RX_SEG_SIZE": "2k"}
    assert mpirun(*UCX, *TWO_BY_NETWORK, program("mpi/streams.c"), *PATIENT_STREAMS, env=limits).stderr == ""


def test_ucx_leaves_malloc_alone_when_it_hooks_memory_by_relocation(mpirun, program):
    hooks = {"UCX_MEM_MMAP_HOOK_MODE": "reloc"}
    assert mpirun(*UCX, *TWO_BY_NETWORK, program("mpi/long_messages.c"), env=hooks).stderr == ""


@pytest.mark.parametrize(("options", "name"), [(UCX, "UCX"), (RXM, "libfabric")])
def test_libraries_leave_the_programs_signal_handlers_alone(mpirun, links, options, name):
    done = mpirun("--explain", *options, *TWO_BY_NETWORK, links, "signals")
    assert f"between hosts: {name}" in done.stderr


@pytest.mark.parametrize(
    ("options", "case"),
    [
        (TWO_BY_NETWORK, "session"),
        ((*UCX, *TWO_BY_NETWORK), "session"),
        ((*RXM, *TWO_BY_NETWORK), "receiver"),
        (("--oversubscribe", "-n", 1), "spawned"),
    ],
    ids=["tcp", "ucx", "receiver", "spawned"],
)
def test_an_exit_without_a_barrier_loses_no_message(mpirun, program, options, case):
    done = mpirun(*options, program("network/early_exit.c"), case)
    assert (sorted(done.stdout.split()), done.stderr) == (["received", "sent"], "")


@pytest.mark.parametrize("options", [UCX, RXM], ids=["ucx", "rxm"])
def test_an_exit_handler_from_before_mpi_init_can_communicate(mpirun, links, options):
    done = mpirun(*options, *TWO_BY_NETWORK, links, "atexit")
    assert (done.stdout, done.stderr) == ("ok\n", "")


# The bits of mr_mode, from fi_mr(3).
MODES = {"LOCAL": 4, "RAW": 8, "VIRT_ADDR": 16, "ALLOCATED": 32, "PROV_KEY": 64}
MODES |= {"MMU_NOTIFY": 128, "RMA_EVENT": 256, "ENDPOINT": 512, "HMEM": 1024}


@pytest.fixture
def strictly(mpirun, build, tmp_path):
    """Runs two ranks over libstrict_fabric.c, and gives each one's counts of reads, writes and refusals."""
    stand_in = strict_fabric(build, tmp_path)

    def start(modes, *command, **variables):
        variables |= stand_in
        variables["DUNLIN_TEST_MODES"] = str(sum(MODES[mode] for mode in modes))
        output = mpirun(*RXM, *TWO_BY_NETWORK, *command, env=variables).stdout
        counts = re.findall(r"strict: (\d+) reads, (\d+) writes, (\d+) refusals, 0 keys left", output)
        assert len(counts) == 2
        return [tuple(map(int, count)) for count in counts]

    return start


def test_libfabric_streams_with_every_registration_mode_short_limits_retries_and_reordering(strictly, program):
    counts = strictly(MODES, program("mpi/streams.c"), *PATIENT_STREAMS)
    assert all(reads and refusals for reads, _, refusals in counts)


@pytest.mark.parametrize(
    "modes",
    ["", "LOCAL VIRT_ADDR ALLOCATED PROV_KEY", "ALLOCATED ENDPOINT", "RAW", " ".join(MODES)],
    ids=["none", "as verbs", "as cxi", "raw", "all"],
)
def test_libfabric_puts_and_gets_in_each_registration_mode(strictly, program, modes):
    counts = strictly(modes.split(), program("mpi/window_long_runs.c"), *ONE_WINDOW_TEST)
    assert all(reads and writes for reads, writes, _ in counts)


def test_a_long_message_arrives_while_its_sender_computes(mpirun, links, tmp_path):
    """libfabric's shm provider reads without the target's help, as an adapter does."""
    shm = ("--mca", "pml", "cm", "-x", "FI_PROVIDER=shm", "--timeout", 300)
    assert mpirun(*shm, *TWO_BY_NETWORK, links, "away", cwd=tmp_path).stdout == "ok\n"


def test_explain_lists_each_adapter_and_why_it_is_passed_over(mpirun, links):
    host = ROOT / "tests/network/topologies/soft-roce.xml"
    done = mpirun("--explain", *TWO_BY_NETWORK, "env", f"HWLOC_XMLFILE={host}", links, "greet")
    assert re.search("rxe0 +InfiniBand or RoCE, passed over: it does RDMA in software", done.stderr)


@pytest.mark.parametrize("options", [(), RXM], ids=["tcp", "rxm"])
def test_a_fence_between_two_ranks_completes_their_accesses(mpirun, program, options):
    fenced = "puts_and_gets_of_every_length_arrive_by_the_next_fence"
    assert mpirun(*options, *TWO_BY_NETWORK, program("mpi/window_access.c"), fenced).stderr == ""


def test_under_an_exclusive_lock_the_network_replaces_and_reads_by_itself(strictly, program):
    counts = strictly(MODES, program("mpi/window_long_runs.c"), "long_updates_take_effect_in_order")
    assert all(writes for _, writes, _ in counts)


def test_a_window_that_cannot_be_registered_is_reached_by_packets(strictly, program):
    counts = strictly(MODES, program("mpi/window_long_runs.c"), *ONE_WINDOW_TEST, DUNLIN_TEST_PINNED="1000")
    assert [writes for _, writes, _ in counts] == [0, 0]


@pytest.mark.root
@pytest.mark.parametrize("options", [UCX, RXM, RXD], ids=["ucx", "rxm", "rxd"])
def test_long_puts_and_gets_cross_hosts(hosts, launch, program, options):
    assert hosts.run(*launch, *options, program("mpi/window_long_runs.c"), *ONE_WINDOW_TEST).stderr == ""


@pytest.mark.root
@pytest.mark.parametrize("options", [ONLY_IPV4, ("--mca", "btl_tcp_if_include", "fd88::/64"), UCX, RXM, RXD])
def test_streams_cross_hosts(hosts, launch, program, options):
    assert hosts.run(*launch, *options, program("mpi/streams.c"), *PATIENT_STREAMS).stderr == ""


@pytest.mark.root
def test_useless_interfaces_cost_no_hang_and_no_warning(hosts, launch, links):
    for number, host in enumerate(hosts.hosts, 1):
        # The only address that works comes last, after one that all share and two that lead nowhere.
        hosts.shell(
            host,
            "ip link add docker0 up type veth peer name far; ip link set far up;"
            f"ip address add 172.17.0.1/16 dev docker0; ip address add 10.5.0.{number}/24 dev docker0;"
            f"ip address add 10.6.{number}.1/24 dev docker0",
        )
    done = hosts.run(*launch, "--mca", "btl_tcp_if_exclude", "10.88.0.0/24", links, "greet")
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.root
def test_running_out_of_descriptors_names_the_limit(hosts, launcher, links):
    def with_limit(flag):
        rank = ("sh", "-c", f'ulimit {flag} 16; exec "$0" greet', links)
        return hosts.run(launcher, "--bind-to", "none", "-H", "node1:1,node2:12", *rank, check=False)

    assert with_limit("-Sn").stdout == "ok\n"
    assert "ulimit -n" in with_limit("-n").stderr
