"""Daemons on other hosts: how they start, what reaches their ranks, and what happens when they are lost."""

import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import run
from network import network
from running import Running, wait_until, wait_until_gone

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

THREE = ("-H", "node1,node2,node3")
CHAIN = ("--mca", "launch_fanout", 1)


@pytest.fixture(scope="module")
def shared_hosts():
    with network(3) as hosts:
        yield hosts


@pytest.fixture
def hosts(shared_hosts):
    yield shared_hosts
    for host in shared_hosts.hosts:
        shared_hosts.heal(host)
        wait_until_gone(shared_hosts.processes(host))


def start(hosts, *words, env=None):
    return Running(*hosts.command("node1", *words), env=hosts.environment(env))


def places(done):
    return [line.split()[7].rstrip(",") for line in sorted(done.stdout.splitlines())]


def shell_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_ranks_run_where_they_are_mapped(hosts, launcher, rank):
    done = hosts.run(launcher, "-H", "node3:2,node2:1", "--map-by", "node", rank)
    assert (places(done), done.stderr) == (["node3", "node2", "node3"], "")


def test_hosts_without_slots_are_measured_and_idle_ones_do_no_harm(hosts, launcher, rank, tmp_path):
    (tmp_path / "hosts").write_text("node2\nnode3\nnode1\n")
    assert places(hosts.run(launcher, "--hostfile", tmp_path / "hosts", "-n", 1, rank)) == ["node2"]


@pytest.mark.parametrize(("options", "starter"), [(CHAIN, "node2"), ((*CHAIN, "--mca", "launch_flat", 1), "node1")])
def test_daemons_start_each_other_as_a_tree(hosts, launcher, rank, tmp_path, options, starter):
    logging = shell_script(tmp_path / "rsh", f'echo "$(hostname) $1" >>{tmp_path}/log; exec {hosts.remote_shell} "$@"')
    done = hosts.run(launcher, "--mca", "plm_rsh_agent", logging, *options, *THREE, rank)
    assert places(done) == hosts.hosts
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["node1 node2", f"{starter} node3"]


def test_arguments_directory_and_environment_arrive_exactly(hosts, launcher, tmp_path):
    awkward = ["", "a  b", "it's", '"$HOME" `id` \\', "two\nlines", "*;&|", os.fsdecode(b"\xff\xfe")]
    folder, prefix = tmp_path / "a 'folder' $x", tmp_path / "the (other) prefix's"
    folder.mkdir()
    prefix.symlink_to(launcher.parent.parent)
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), *map(os.getenv, ['ODD', 'SSH_TTY'])]))"
    words = launcher, "--prefix", prefix, "-H", "node2", sys.executable, "-c", show, *awkward
    done = hosts.run(*words, cwd=folder, env={"ODD": "".join(awkward), "SSH_TTY": "/dev/pts/9"})
    assert json.loads(done.stdout) == [awkward, str(folder), "".join(awkward), None]


def test_a_host_keeps_its_own_list_of_gpus_unless_told(hosts, launcher, tmp_path):
    assigning = f'host=$1; shift; exec {hosts.remote_shell} "$host" CUDA_VISIBLE_DEVICES=3 "$@"'
    env = {"DUNLIN_REMOTE_SHELL": str(shell_script(tmp_path / "rsh", assigning)), "CUDA_VISIBLE_DEVICES": "0"}
    show = "-H", "node2", "printenv", "CUDA_VISIBLE_DEVICES"
    assert hosts.run(launcher, *show, env=env).stdout == "3\n"
    assert hosts.run(launcher, "-x", "CUDA_VISIBLE_DEVICES", *show, env=env).stdout == "0\n"


def test_the_first_remote_shell_that_is_installed_serves(hosts, launcher):
    shells = f"no-such-shell : {hosts.remote_shell} : false"
    assert hosts.run(launcher, "--mca", "plm_rsh_agent", shells, "-H", "node2", "hostname").stdout == "node2\n"


def test_input_and_much_output_cross_the_tree(hosts, launcher):
    text = "".join(f"{number}\n" for number in range(500_000))
    assert hosts.run(launcher, *CHAIN, "-H", "node3,node2", "--stdin", 1, "cat", input=text).stdout == text


def test_a_job_starts_over_real_ssh(hosts, launcher, rank, tmp_path):
    if not Path("/usr/sbin/sshd").exists():
        pytest.skip("needs sshd")
    for key in ("user", "host"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    (tmp_path / "known").write_text(f"node2 {(tmp_path / 'host.pub').read_text()}")
    settings = f"-o AuthorizedKeysFile={tmp_path}/user.pub -o StrictModes=no -o PidFile=none"
    server = f"mount -t tmpfs tmpfs /run; mkdir /run/sshd; exec /usr/sbin/sshd -De -f /dev/null -h {tmp_path}/host"
    with Running(*hosts.command("node2", "unshare", "--mount", "sh", "-ec", f"{server} {settings}")) as sshd:
        assert "listening" in sshd.stderr.readline()
        options = f"-F none -i {tmp_path}/user -o 'UserKnownHostsFile {tmp_path}/known'"
        words = launcher, "--mca", "plm_rsh_args", options, "-H", "node1,root@node2", rank
        done = run(*hosts.command("node1", *words))
    assert (places(done), done.stderr) == (["node1", "node2"], "")


def test_the_secret_is_on_no_command_line_and_in_no_environment(hosts, launcher, tmp_path):
    keeping = shell_script(tmp_path / "rsh", f'tee {tmp_path}/secret | {hosts.remote_shell} "$@"')
    script = "echo $PMI_RANK $$; exec sleep 600"
    with start(hosts, launcher, "--mca", "plm_rsh_agent", keeping, "-H", "node1,node2", "sh", "-c", script) as job:
        job.read_processes(2)
        wait_until((tmp_path / "secret").read_bytes, "the secret is saved")
        secret = (tmp_path / "secret").read_bytes().strip()
        assert len(secret) == 64
        for process in hosts.processes("node1") + hosts.processes("node2"):
            assert all(secret not in Path(f"/proc/{process}/{part}").read_bytes() for part in ("cmdline", "environ"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exit 255", "exited with status 255"),
        ("exec sleep 600", "launch_timeout"),
        ('exec {rsh} "$@" </dev/null', "ssh without -n"),
        ('printf %064d 0 | {rsh} "$@"', "cannot connect back"),
        ('exec {rsh} "$1" "$2" "$3" 99.0', "Dunlin 99.0"),
    ],
)
def test_a_daemon_that_does_not_start_is_explained(hosts, launcher, rank, tmp_path, script, cause):
    shell = shell_script(tmp_path / "rsh", script.format(rsh=hosts.remote_shell))
    env = {"DUNLIN_REMOTE_SHELL": str(shell), "DUNLIN_LAUNCH_TIMEOUT": "1" if "sleep" in script else "60"}
    done = hosts.run(launcher, "-H", "node1,node2", rank, env=env, check=False)
    assert done.returncode == 1
    assert "cannot start the daemon on node2" in done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize(("subnet", "address"), [("10.88.0.0/24", "10.88.0.1"), ("fd88::/64", "fd88::1")])
def test_daemons_keep_to_the_given_subnet_and_ports(hosts, launcher, subnet, address):
    options = "--mca", "oob_tcp_if_include", subnet, "--mca", "oob_tcp_dynamic_ipv4_ports", "45100-45109"
    sockets = hosts.run(launcher, *options, "-H", "node2", shutil.which("ss"), "-Htn").stdout
    assert re.fullmatch(rf"\[?{address}\]?:4510\d", sockets.split()[4])


def test_rubbish_and_silent_callers_do_not_disturb_the_start(hosts, launcher, rank, tmp_path):
    pester = "exec 3<>/dev/tcp/node1/45200; head -c 5000 /dev/urandom 2>&- >/dev/tcp/node1/45200"
    shell = shell_script(tmp_path / "rsh", f"""exec bash -c '{pester}; exec {hosts.remote_shell} "$@"' - "$@" """)
    done = hosts.run(launcher, "--mca", "plm_rsh_agent", shell, "--mca", "launch_ports", 45200, *THREE, rank)
    assert (places(done), done.stderr) == (hosts.hosts, "")


def test_spawned_jobs_take_the_free_slots_on_other_hosts(hosts, launcher, rank):
    done = hosts.run(launcher, "-H", "node1,node3,node2", "-n", 1, rank, "spawn", 2)
    assert (places(done), done.stderr) == (["node3", "node2"], "")


def parent_of(process):
    return int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize(
    ("victim", "report"),
    [
        (lambda rank, daemon: rank, "rank 1 on node2 was killed by signal 9"),
        (lambda rank, daemon: daemon, "the daemon on node2 was killed by signal 9"),
        (lambda rank, daemon: parent_of(daemon), "lost the daemon on node2"),
    ],
    ids=["rank", "daemon", "relay"],
)
def test_a_kill_in_the_middle_of_the_tree_is_the_only_thing_reported(hosts, launcher, rank, victim, report):
    with start(hosts, launcher, *CHAIN, *THREE, rank, "stay", "/never") as job:
        os.kill(victim(*job.read_processes(3)[1]), signal.SIGKILL)
        done = job.finish()
    assert done.returncode != 0
    assert [report in line for line in done.stderr.splitlines() if line.startswith("dunlin")] == [True]


def test_a_crash_is_the_cause_although_its_debug_information_is_slow_to_read(hosts, launcher, rank, tmp_path):
    debug = tmp_path / "rank.debug"
    debug.write_text("checksummed")
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", rank, tmp_path / "rank")
    debug.unlink()
    os.mkfifo(debug)
    other = f"until test -e {tmp_path}/crashed; do sleep 0.05; done; echo $$; exit 7"
    programs = "-H", "node2", "sh", "-c", 'ulimit -c 0; exec "$0" stay /never', tmp_path / "rank"
    programs += ":", "-H", "node1", "sh", "-c", f'"$0" stay /never & {other}', rank
    with start(hosts, launcher, *programs) as job:
        crashing, daemon = job.read_processes(2)[0]
        os.kill(crashing, signal.SIGILL)
        wait_until(lambda: "libdw" in Path(f"/proc/{daemon}/maps").read_text(), "the daemon reads the backtrace")
        (tmp_path / "crashed").touch()
        wait_until_gone([int(job.stdout.readline())])
        with debug.open("r+b", buffering=0):  # the daemon has been waiting for a writer
            done = job.finish()
    assert done.returncode == 128 + signal.SIGILL
    assert re.match(r"dunlin: rank 0 on node2 was killed by signal 4 .*\n  #0", done.stderr)


def test_killing_mpirun_empties_every_host(hosts, launcher, rank):
    with start(hosts, launcher, *CHAIN, *THREE, rank, "stay", "/never") as job:
        processes = job.read_processes(3)
        job.kill()
        wait_until_gone(sum(processes, []))


def test_a_silent_host_is_named_and_its_ranks_end_by_themselves(hosts, launcher):
    script = "echo $PMI_RANK $$ $PPID; exec sleep 600"
    with start(hosts, launcher, "--mca", "silence_timeout", 1, *THREE, "sh", "-c", script) as job:
        processes = job.read_processes(3)
        job.send_signal(signal.SIGSTOP)
        hosts.cut("node3")
        wait_until_gone(processes[2])
        job.send_signal(signal.SIGCONT)
        done = job.finish()
    assert done.returncode == 1
    assert re.fullmatch(r"dunlin: lost the daemon on node3: the host has been silent .*\n", done.stderr)


def test_an_outage_is_survived(hosts, launcher, rank, tmp_path):
    with start(hosts, launcher, *THREE, rank, "stay", tmp_path / "over") as job:
        job.read_processes(3)
        hosts.cut("node2")
        time.sleep(1)
        hosts.heal("node2")
        (tmp_path / "over").touch()
        done = job.finish()
    assert (done.returncode, done.stderr) == (0, "")


def test_a_host_that_is_stopped_for_longer_than_the_timeout_is_not_silent(hosts, launcher, rank, tmp_path):
    with start(hosts, launcher, "--mca", "silence_timeout", 1, *THREE, rank, "stay", tmp_path / "over") as job:
        job.read_processes(3)
        stopped = hosts.processes("node2")
        for process in stopped:
            os.kill(process, signal.SIGSTOP)
        time.sleep(3)
        for process in reversed(stopped):
            os.kill(process, signal.SIGCONT)
        (tmp_path / "over").touch()
        done = job.finish()
    assert (done.returncode, done.stderr) == (0, "")


def pbs(folder):
    (folder / "nodes").write_text("node1\nnode2\nnode2\n")
    return "pbs_tmrsh", '{rsh} "$@" </dev/null', {"PBS_NODEFILE": str(folder / "nodes")}


def torque(folder):
    script = 'host=$(sed -n "$((${{1#-n}} + 1))p" "$PBS_NODEFILE"); shift 2; {rsh} "$host" "$@" </dev/null'
    (folder / "nodes").write_text("node1\nnode2\nnode2\n")
    return "pbsdsh", script, {"PBS_NODEFILE": str(folder / "nodes"), "PBS_EXEC": str(folder / "nowhere")}


def lsf(_):
    return "blaunch", '{rsh} "$@"', {"LSB_MCPU_HOSTS": "node1 1 node2 2 "}


def grid_engine(folder):
    (folder / "nodes").write_text("node1 1 all.q@node1 UNDEFINED\nnode2 2 all.q@node2 UNDEFINED\n")
    (folder / "off-the-path").mkdir()
    variables = {"PE_HOSTFILE": str(folder / "nodes"), "SGE_BINARY_PATH": str(folder / "off-the-path")}
    return "off-the-path/qrsh", 'test "$1" = -inherit && {rsh} "$@"', variables


@pytest.mark.parametrize("system", [pbs, torque, lsf, grid_engine])
def test_a_batch_systems_own_command_starts_the_daemons(hosts, launcher, rank, tmp_path, system):
    command, script, variables = system(tmp_path)
    shell_script(tmp_path / command, script.format(rsh=hosts.remote_shell))
    (tmp_path / "home").mkdir()
    env = variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path / "home")}
    assert places(run(*hosts.command("node1", launcher, rank), env=env)) == ["node1", "node2", "node2"]
    assert not list((tmp_path / "home").iterdir())


def test_pbs_is_given_a_host_as_its_own_file_spells_it(hosts, launcher, tmp_path):
    (tmp_path / "nodes").write_text("node1.example\nnode2.example\n")
    (tmp_path / "bin").mkdir()
    script = f'test "$1" = node2.example && shift && {hosts.remote_shell} node2 "$@" </dev/null'
    shell_script(tmp_path / "bin/pbs_tmrsh", script)
    env = {"PBS_NODEFILE": str(tmp_path / "nodes"), "PBS_EXEC": str(tmp_path), "HOME": str(tmp_path)}
    assert run(*hosts.command("node1", launcher, "-H", "node2", "hostname"), env=env).stdout == "node2\n"
    refused = run(*hosts.command("node1", launcher, "-H", "node3", "hostname"), env=env, check=False)
    assert "node3 is not in the job's PBS_NODEFILE" in refused.stderr
