"""dunlin doctor on sound hosts, and on hosts that are broken in the usual ways."""

import re

import pytest
from harness import ROOT, needs, run
from network import network

# A loaded machine is no reason for a finding.
PATIENT = {"DUNLIN_LAUNCH_TIMEOUT": "120", "DUNLIN_SILENCE_TIMEOUT": "60"}
WITH_INFINIBAND = f"HWLOC_XMLFILE={ROOT}/tests/network/topologies/mellanox.xml"


def findings(done):
    """From each finding's first line to where it holds. Each must say what was seen, and how to mend it."""
    blocks = re.findall(r"^((?:PROBLEM|warning): .*)\n((?:  .*\n)+)", done.stdout, re.MULTILINE)
    parts = {what: re.fullmatch(r"  where: (.+)\n  seen: .+\n  mend: .+", rest, re.DOTALL) for what, rest in blocks}
    return {what: re.split(r",\s+", match[1]) for what, match in parts.items()}


def problems(done):
    return {what.removeprefix("PROBLEM: "): where for what, where in findings(done).items() if "PROBLEM" in what}


def hosts_with(done, words):
    """Where the finding holds whose first line has these words."""
    return [host for what, where in findings(done).items() if words in what for host in where]


@pytest.fixture
def hosts():
    with network(3) as three:
        yield three


@pytest.fixture
def doctor(hosts, build, tmp_path):
    """Runs on node1. `login` holds the cases of a shell `case` on the host's name, which come before each login."""

    def run_doctor(*options, login="", **keywords):
        shell = tmp_path / "rsh"
        shell.write_text(f'#!/bin/sh\ncase $1 in\n{login}\nesac\nexec {hosts.remote_shell} "$@"\n')
        shell.chmod(0o755)
        env = PATIENT | {"DUNLIN_REMOTE_SHELL": str(shell)}
        return hosts.run(build.command("dunlin"), "doctor", *options, env=env, check=False, timeout=600, **keywords)

    return run_doctor


@pytest.mark.sanitized
def test_one_machine_is_checked_and_its_shared_memory_measured(dunlin):
    done = dunlin("doctor", env=PATIENT, timeout=600)
    assert "hosts:   1 of 1 " in done.stdout
    assert re.search(r"^links: +within \S+: [\d.]+ us, [\d.]+ MB/s$", done.stdout, re.MULTILINE)


def test_a_confined_machine_is_warned_of_each_restriction(build, program):
    confine = f'ulimit -l 64 -f 4000000; {WITH_INFINIBAND} exec "$@"'
    words = program("commands/without_process_vm.c"), build.path("bin/dunlin"), "doctor", "-H", "localhost:1"
    done = run("bash", "-ec", confine, "bash", *words, env=PATIENT, timeout=600)
    for finding, seen in (
        ("locked memory is limited", "ulimit -l is 64"),
        ("the size of files is limited", "ulimit -f is 4000000"),
        ("copied twice", "process_vm_readv is forbidden"),
    ):
        (host,) = hosts_with(done, finding)
        assert f"  seen:  {host}: {seen}\n" in done.stdout


def test_long_messages_arrive_where_the_doctor_warns_of_a_second_copy(build, program):
    job = build.command("mpirun"), "-n", 2, program("mpi/long_messages.c")
    run(program("commands/without_process_vm.c"), *job)


@pytest.mark.parametrize("blocks", [0, 100])
def test_a_file_size_that_leaves_no_room_for_shared_memory_is_a_problem(build, blocks):
    script = f'ulimit -f {blocks}; exec "$0" doctor'
    done = run("bash", "-c", script, build.path("bin/dunlin"), env=PATIENT, check=False)
    assert list(problems(done)) == ["a limit is too low for the host's slots"]
    assert re.search("seen: .*shared memory.*ulimit -f", done.stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--hostfile"], "--hostfile lacks its value"),
        (["--hostfile", "/no/such/file"], "cannot read /no/such/file"),
        (["hosts"], "such as --hostfile hosts"),
        (["--hostfil", "hosts"], "the nearest is --hostfile"),
    ],
)
def test_a_bad_command_line_is_explained(dunlin, words, message):
    done = dunlin("doctor", *words, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.root
def test_sound_hosts_have_no_problem(doctor, tmp_path):
    (tmp_path / "hosts").write_text("# rack 1\r\nnode1 slots=1\r\nnode2\r\nroot@node3:1\r\n")
    done = doctor("--hostfile", tmp_path / "hosts", login="node2) echo Welcome; echo to node2 >&2 ;;")
    assert (done.returncode, problems(done)) == (0, {})
    for line in ("hosts:   3 of 3 ", "network: between hosts: TCP", "routes:  6 of 6 ", "links:   3 of 3 "):
        assert line in done.stdout
    assert re.search(r"node2 - node3: [\d.]+ us, [\d.]+ MB/s", done.stdout)
    assert "measuring links: 0 of 3 done" in done.stderr


@pytest.mark.root
def test_each_bad_host_is_found_and_the_others_are_still_measured(doctor, hosts):
    login = f"""
        locked) echo "me@locked: Permission denied (publickey,password)." >&2; exit 255 ;;
        down*) echo "ssh: connect to host $1 port 22: No route to host" >&2; exit 255 ;;
        old) exec {hosts.remote_shell} node3 "$2" "$3" 0.0.1 ;;
        bare) exec {hosts.remote_shell} node3 /nowhere/bin/mpirun ;;
        deaf) shift; exec {hosts.remote_shell} node3 "$@" </dev/null ;;
    """
    down = [f"down{number}" for number in range(40)]
    done = doctor("-H", ",".join(["locked,node1,old,typo,bare,deaf", *down, "node2"]), login=login)
    assert done.returncode == 1
    assert problems(done) == {
        "ssh cannot log in without a password": ["locked"],
        "another version of Dunlin is installed": ["old"],
        "the host's name is not known": ["typo"],
        "Dunlin is not installed, or not readable, at the same path": ["bare"],
        "the remote shell does not pass its input on": ["deaf"],
        "ssh cannot reach the host": down,
    }
    assert "links:   node1 - node2: " in done.stdout


@pytest.mark.root
def test_limits_and_odd_hosts_are_warned_of(doctor, hosts, tmp_path):
    hosts.shell("node3", f"ip link set eth0 mtu 1400; mount -t tmpfs tmpfs {tmp_path}")
    (tmp_path / "work").mkdir()
    login = "node2) ulimit -n 60; ulimit -s 1024 ;;"
    done = doctor("-H", "node1,node2,node3", login=login, cwd=tmp_path / "work")
    assert done.returncode == 0
    assert hosts_with(done, "open files") == hosts_with(done, "stack") == ["node2"]
    assert hosts_with(done, "MTU") == hosts_with(done, "directory") == ["node3"]


@pytest.mark.root
def test_another_build_adapter_or_processor_is_pointed_out(doctor, hosts, build, tmp_path):
    library = build.path("lib/libmpi_abi.so.1")
    (tmp_path / "rebuilt").write_bytes(library.read_bytes() + b"\0")
    hosts.shell("node2", f"mount --bind {tmp_path}/rebuilt {library}")
    adapter = "/sys/class/net/eth0/device/net/eth0"
    for host, speed in (("node1", 25000), ("node2", -1), ("node3", 1000)):  # a virtual adapter says -1
        hosts.shell(host, f"mount -t tmpfs tmpfs /sys/class/net; mkdir -p {adapter}; echo {speed} >{adapter}/speed")
    done = doctor("-H", "node1,node2,node3", login=f'node3) exec setarch linux32 {hosts.remote_shell} "$@" ;;')
    assert hosts_with(done, "another build") == ["node2"]
    assert hosts_with(done, "another speed") == ["node3"]
    assert "node3: 1000 Mb/s, against 25000 Mb/s" in done.stdout
    assert problems(done) == {"the kind of processor differs from most hosts'": ["node3"]}


@pytest.mark.root
def test_a_fast_adapter_that_jobs_cannot_use_is_pointed_out(doctor):
    done = doctor("-H", "node1,node2", login=f'node2) shift; set -- node2 {WITH_INFINIBAND} "$@" ;;')
    assert hosts_with(done, "fall back to TCP") == ["all hosts"]
    assert "node2 has InfiniBand or RoCE; UCX: node1 has no adapter for it" in done.stdout


@pytest.mark.root
@pytest.mark.sanitized
def test_a_host_whose_limit_or_interfaces_stop_a_job_is_a_problem(doctor, hosts):
    hosts.shell("node3", "ip link set eth0 name eth1 || { ip link set eth0 down; ip link set eth0 name eth1 up; }")
    done = doctor("-H", "node1,node2:20,node3", "--mca", "btl_tcp_if_include", "eth0", login="node2) ulimit -n 60 ;;")
    assert problems(done) == {
        "a limit is too low for the host's slots": ["node2"],
        "the settings leave the host no network interface": ["node3"],
    }


@pytest.mark.root
@pytest.mark.sanitized
def test_a_firewall_that_lets_only_one_side_call_is_found(doctor, hosts):
    for host, family, to in (("node3", "-4", "10.88.0.2"), ("node3", "-6", "fd88::2")):
        hosts.shell(host, f"ip {family} rule add to {to} ipproto 6 dport 20000-20099 prohibit")
    ports = "--mca", "tcp_port_min", 20000, "--mca", "tcp_port_range", 100
    done = doctor("-H", "node1,node2,node3", *ports)
    assert problems(done) == {"one host cannot connect to another": ["node3 to node2"]}
    assert "routes:  5 of 6 " in done.stdout
    assert "links:   2 of 2 " in done.stdout


@pytest.mark.root
def test_hosts_that_cannot_log_in_to_each_other_are_still_checked(doctor):
    login = '*) test "$(hostname)" = node1 || exit 255 ;;'
    done = doctor("-H", "node1,node2,node3", "--mca", "launch_fanout", 1, login=login)
    assert list(problems(done)) == ["the hosts cannot start jobs on each other, as they do in a large job"]
    assert "routes:  6 of 6 " in done.stdout


@pytest.mark.root
@needs("tc")
def test_a_throttled_host_is_pointed_out(doctor, hosts):
    """Load can make the other link slow too, but cannot make these fast."""
    hosts.shell("node3", "tc qdisc add dev eth0 root tbf rate 40mbit burst 16k latency 1s")
    done = doctor("-H", "node1,node2,node3")
    assert "node3" in findings(done)["warning: every link of this host is slow"]
    rates = re.findall(r"node[12] - node3: \S+ us, (\S+) MB/s \(slow\)", done.stdout)
    assert rates
    assert all(float(rate) < 8 for rate in rates)
