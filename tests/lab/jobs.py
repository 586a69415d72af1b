"""What `make lab` runs: jobs on a real verbs adapter. The processor is emulated, so nothing is timed."""

import math
import re

import pytest
from harness import NO_SHARED_MEMORY, ROOT, UCX, run
from lab.guests import two_guests

UCX_ON_RXE = (*UCX, "-x", "UCX_NET_DEVICES=rxe0:1", "-x", "UCX_TLS=rc,self")
LIBRARIES = {"ucx": UCX_ON_RXE, "verbs": ("--mca", "pml", "cm", "-x", "FI_PROVIDER=verbs;ofi_rxm")}
ACROSS = ("--mca", "plm_rsh_agent", "/run/remote-shell", "-H", "10.1.0.1,10.1.0.2", "--bind-to", "none")
ACROSS += ("--mca", "btl_tcp_if_include", "eth0")
SECONDS = 240
EAGER_BYTES = 64 << 10
COLUMNS = "(bytes, sends and registrations for 100 messages, copies of each)"
each_library = pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture(scope="module")
def booted(build, program):
    """The guests cache files, so all is built first."""
    build.make("mpirun", "count_verbs", "small_adapter")
    for source in ("network/traffic.c", "network/links.c", "lab/counts.c", "shmem/calls.c"):
        program(source)
    for source in ("network/sockets.c", "recovery/killed.c", "shmem/flag.c"):
        program(source)
    (build.folder / "lab").mkdir(exist_ok=True)
    run("mpicc.openmpi", "-O2", ROOT / "tests/lab/counts.c", "-o", build.folder / "lab/counts.openmpi", "-ldl")
    with two_guests(build.folder / "lab") as guests:
        yield guests


@pytest.fixture
def guest(booted):
    """The first, on which mpirun runs."""
    booted[0].run("rm", "-f", "stop", "received", "away", "sent")
    return booted[0]


@pytest.fixture
def cut_roce(booted):
    """The second guest's packets go to an adapter that does not exist, and nobody is told."""
    entry = ("10.2.0.1", "dev", "eth1")
    yield lambda: booted[1].run("ip", "neigh", "replace", *entry, "lladdr", "02:00:00:00:00:99")
    booted[1].run("ip", "neigh", "del", *entry)


@pytest.fixture
def add_twins(booted):
    """Gives each guest rxe1 and rxe2, on one cable. It is not rxe0's, which would claim their addresses."""

    def add(*subnets):
        for number, each in enumerate(booted, 1):
            script = "sysctl -q net.ipv4.conf.all.arp_ignore=1"
            for twin, subnet in enumerate(subnets, 1):
                script += f"; ip link add twin{twin} link eth0 up type macvlan mode bridge"
                script += f"; ip address add {subnet}.{twin}{number}/24 dev twin{twin}"
                script += f"; rdma link add rxe{twin} type rxe netdev twin{twin}"
            each.run("sh", "-ec", script)

    yield add
    for each in booted:
        each.run("sh", "-ec", "for twin in 1 2; do rdma link del rxe$twin; ip link del twin$twin; done")
        each.run("sysctl", "-q", "net.ipv4.conf.all.arp_ignore=0")


def test_explain_says_why_soft_roce_is_passed_over(guest, launcher, program):
    output = guest.run(launcher, "--explain", *ACROSS, program("network/links.c"), "greet")
    for host in ("10.1.0.1", "10.1.0.2"):
        assert re.search(f"adapters of {host}:\n  rxe0 .* passed over: it does RDMA in software", output), output


@each_library
def test_all_kinds_of_traffic_pass_the_adapter(guest, launcher, program, library):
    assert guest.run(launcher, *ACROSS, *library, program("network/traffic.c"), 4) == "round\n"


@pytest.mark.parametrize(
    ("subnet", "ranks", "used"),
    [("10.3.0", 2, 2), ("10.3.0", 3, 1), ("10.4.0", 2, 1)],
    ids=["striped", "shared out", "two subnets"],
)
def test_verbs_uses_the_adapters_of_one_subnet(guest, add_twins, launcher, program, subnet, ranks, used):
    """Of three ranks, two share out the first guest's adapters, and the third has both of the other's."""
    add_twins("10.3.0", subnet)
    options = (*ACROSS, *LIBRARIES["verbs"], "-x", "FI_VERBS_IFACE=twin", "--explain")
    options += ("--oversubscribe", "--map-by", "node", "-n", ranks)
    output = guest.run(launcher, *options, program("network/traffic.c"), 4)
    first_list = re.findall(r"adapters of 10.1.0.1:\n((?:  rxe.*\n)+)", output)[0]
    assert first_list.count(", used\n") == used, output
    assert output.endswith("round\n") and "passes no traffic" not in output, output
    packets = int(guest.run("cat", "/sys/class/infiniband/rxe2/ports/1/hw_counters/rcvd_pkts"))
    assert (packets > 0) == (subnet == "10.3.0")


@pytest.mark.parametrize("options", [(), ("-x", "FI_OFI_RXM_USE_SRX=no")], ids=["shared", "unshared"])
def test_the_queues_of_verbs_fit_a_small_adapter(guest, launcher, program, build, options):
    options += ("-x", f"LD_PRELOAD={build.folder}/tests/lab/libsmall_adapter.so", *NO_SHARED_MEMORY)
    options += ("--oversubscribe", "-n", 5, "--timeout", SECONDS, *LIBRARIES["verbs"])
    assert guest.run(launcher, *options, program("network/traffic.c"), 4) == "round\n"


def test_a_queue_that_is_too_long_for_the_adapter_is_named(guest, launcher, program):
    options = (*ACROSS, *LIBRARIES["verbs"], "-x", "FI_UNIVERSE_SIZE=1024")
    output = guest.run("sh", "-c", '! "$@"', "sh", launcher, *options, program("network/links.c"), "greet")
    assert "rxe0 may be unable to hold a completion queue for FI_UNIVERSE_SIZE=1024" in output, output


@each_library
def test_openshmem_passes_the_adapter(guest, launcher, program, library):
    assert re.search("(?m)^ok", guest.run(launcher, *ACROSS, *library, program("shmem/calls.c")))


@each_library
def test_idle_connections_are_closed_and_no_data_is_lost(guest, launcher, program, library):
    four = (*NO_SHARED_MEMORY, "--oversubscribe", "-n", 4, "--timeout", SECONDS, "--mca", "connections", 1)
    assert guest.run(launcher, *four, *library, program("network/sockets.c"), 1) == ""


@each_library
def test_a_job_outlives_its_ranks(guest, launcher, program, library):
    four = (*NO_SHARED_MEMORY, "--oversubscribe", "-n", 4, "--timeout", SECONDS, "--with-ft", "ulfm")
    assert "2 left" in guest.run(launcher, *four, *library, program("recovery/killed.c"), "flood", "windows")


@pytest.mark.parametrize("starter", [None, "mpiexec.hydra"], ids=["mpirun", "hydra"])
def test_under_yama_a_receiver_still_reads_its_sender(guest, launcher, program, starter):
    """With no progress thread, only the kernel's copy can bring the message. Root must give up its exemption."""
    guest.run("sysctl", "-q", "kernel.yama.ptrace_scope=1")
    restricted = "setpriv", "--bounding-set", "-sys_ptrace", "env", "DUNLIN_OVERLAP=0", "timeout", 120
    assert guest.run(*restricted, starter or launcher, "-n", 2, program("network/links.c"), "away") == "ok\n"


@each_library
def test_a_long_message_arrives_while_its_sender_computes(guest, launcher, program, library):
    two = (*NO_SHARED_MEMORY, "-n", 2, "--timeout", SECONDS)
    assert guest.run(launcher, *two, *library, program("network/links.c"), "away") == "ok\n"


@each_library
def test_a_complete_send_arrives_while_its_sender_computes(guest, launcher, program, library):
    two = (*NO_SHARED_MEMORY, "-n", 2, "--timeout", SECONDS)
    assert guest.run(launcher, *two, *library, program("network/links.c"), "fill", 20000) == "ok\n"


@each_library
def test_read_only_memory_is_sent_in_silence(guest, launcher, program, library):
    two = (*NO_SHARED_MEMORY, "-n", 2, "--timeout", SECONDS)
    assert guest.run(launcher, *two, *library, program("network/links.c"), "constants") == "ok\n"


@pytest.mark.parametrize(
    ("library", "said"),
    [("ucx", "ulimit -l allows less than the 80 MB"), ("verbs", "go on over TCP\nok\n")],
)
def test_a_low_limit_on_locked_memory_is_no_hang(guest, launcher, program, library, said):
    limited = "sh", "-c", 'ulimit -l 3072; setpriv --bounding-set -ipc_lock "$@" || true', "sh"
    two = (*NO_SHARED_MEMORY, "-n", 2, "--timeout", SECONDS)
    output = guest.run(*limited, launcher, *two, *LIBRARIES[library], program("network/links.c"), "constants")
    assert said in output and "UCX  ERROR" not in output, output[:2000]


@each_library
def test_a_flag_whose_acknowledgement_is_lost_is_set_only_once(booted, guest, cut_roce, launcher, program, library):
    guest.start(launcher, *ACROSS, *library, "--timeout", SECONDS, program("shmem/flag.c"))
    guest.finish(until="ready")
    cut_roce()
    booted[1].run("sh", "-c", "echo touch /tmp/stop | busybox nc 10.1.0.1 514")
    assert "passes no traffic" in guest.finish()


@each_library
@pytest.mark.parametrize("when", ["dies", "never_passes"])
def test_a_job_finishes_over_tcp_if_roce(guest, cut_roce, launcher, program, library, when):
    if when == "never_passes":
        cut_roce()
    guest.start(launcher, *ACROSS, *library, "--timeout", SECONDS, program("network/traffic.c"), 12)
    output = guest.finish(until="round")
    if when == "dies":
        cut_roce()
    output += guest.finish()
    assert len(re.findall("(?m)^dunlin: .* on rxe0.* passes no traffic .* over TCP$", output)) == 1, output


@pytest.fixture
def count(guest):
    def rows_of(*command):
        rows = re.findall(r"(\d+) bytes: (\d+) sends, (\d+) registrations, (\d+) copies", guest.run(*command))
        return [tuple(map(int, row)) for row in rows]

    return rows_of


@pytest.fixture
def counting(build):
    return (*NO_SHARED_MEMORY, "-n", 2, "-x", f"LD_PRELOAD={build.folder}/tests/lab/libcount_verbs.so")


def test_the_verbs_provider_registers_a_buffer_only_once(count, counting, launcher, program):
    rows = count(launcher, *counting, *LIBRARIES["verbs"], program("lab/counts.c"))
    print(f"{COLUMNS}\nDunlin:   {rows}")
    assert [(registrations, copies) for size, _, registrations, copies in rows if size > EAGER_BYTES] == [(0, 0)] * 2


def test_a_message_costs_what_it_does_in_open_mpi_and_a_kept_copy(count, counting, launcher, program, build):
    options = (*counting, *UCX_ON_RXE)
    ours = count(launcher, *options, program("lab/counts.c"))
    options += ("--allow-run-as-root", "--oversubscribe")
    options += ("--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any")
    theirs = count("mpirun.openmpi", *options, "--mca", "btl", "self", build.folder / "lab/counts.openmpi")
    print(f"{COLUMNS}\nDunlin:   {ours}\nOpen MPI: {theirs}")
    assert len(ours) == len(theirs) > 0
    for (size, sends, registrations, copies), (_, their_sends, their_registrations, their_copies) in zip(ours, theirs):
        is_eager = size <= EAGER_BYTES
        # Each rank asks for credit once for each megabyte of eager data, and is answered.
        for_credit = 4 * math.ceil(50 * size / 2**20) * is_eager
        assert 100 <= sends <= their_sends + for_credit
        assert registrations <= their_registrations
        # A copy is kept in case the adapter dies. Below 4 KB, UCX copies that once more.
        assert copies <= their_copies + (size < 4096)
    assert ours[2][3] > 0, "copies are not being counted"
