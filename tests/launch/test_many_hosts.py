"""Daemons on other hosts: how they start, and what reaches their ranks."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from greetings import hellos
from harness import needs, run, shell_script, sorted_lines
from running import Running, wait_until

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

THREE = ("-H", "node1,node2,node3")
CHAIN = ("--mca", "launch_fanout", 1)


def test_ranks_run_where_they_are_mapped(hosts, launcher, rank):
    done = hosts.run(launcher, "-H", "node3:2,node2:1", "--map-by", "node", rank)
    assert (sorted_lines(done), done.stderr) == (hellos("node3", "node2", "node3"), "")


def test_hosts_without_slots_are_measured_and_idle_ones_do_no_harm(hosts, launcher, rank, tmp_path):
    (tmp_path / "hosts").write_text("node2\nnode3\nnode1\n")
    assert sorted_lines(hosts.run(launcher, "--hostfile", tmp_path / "hosts", "-n", 1, rank)) == hellos("node2")


@pytest.mark.parametrize(("options", "starter"), [(CHAIN, "node2"), ((*CHAIN, "--mca", "launch_flat", 1), "node1")])
def test_daemons_start_each_other_as_a_tree(hosts, launcher, rank, tmp_path, options, starter):
    logging = shell_script(tmp_path / "rsh", f'echo "$(hostname) $1" >>{tmp_path}/log; exec {hosts.remote_shell} "$@"')
    done = hosts.run(launcher, "--mca", "plm_rsh_agent", logging, *options, *THREE, rank)
    assert sorted_lines(done) == hellos(*hosts.hosts)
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


def test_ranks_on_every_host_inherit_what_a_shell_would_pass_on(hosts, launcher):
    signals = "env", "--ignore-signal=HUP,INT,PIPE,CHLD", "--block-signal=USR1,RTMIN"
    shell = "sh", "-c", 'umask 027; ulimit -Ss 12345; exec nice -n 3 "$@"', "-", *signals
    show = "awk", "/^(Umask|SigIgn|SigBlk|Max stack)/; FILENAME ~ /stat$/ { print $19 }"
    show += tuple(f"/proc/self/{name}" for name in ("status", "limits", "stat"))
    done = hosts.run(*shell, launcher, *CHAIN, *THREE, *show)
    assert sorted_lines(done) == sorted(3 * sorted_lines(hosts.run(*shell, *show)))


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


def test_nothing_of_the_job_can_be_read_on_the_network(hosts, launcher):
    words = launcher, *CHAIN, *THREE, "--stdin", 2, "sh", "-c", 'echo "$API_KEY" argument-of-the-job; cat'
    with hosts.capturing() as packets:
        done = hosts.run(*words, env={"API_KEY": "variable-of-the-job"}, input="input-of-the-job\n")
    assert done.stdout.count("-of-the-job") == 7
    assert packets.count(b"dunlin\r") >= 4  # both handshakes were seen
    assert b"of-the-job" not in packets


@needs("/usr/sbin/sshd")
def test_a_job_starts_over_real_ssh(hosts, launcher, rank, tmp_path):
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
    assert (sorted_lines(done), done.stderr) == (hellos("node1", "node2"), "")


def test_the_launch_token_is_on_no_command_line_and_in_no_environment(hosts, launcher, tmp_path):
    keeping = shell_script(tmp_path / "rsh", f'tee {tmp_path}/secret | {hosts.remote_shell} "$@"')
    script = "echo $PMI_RANK $$; exec sleep 600"
    with hosts.running(launcher, "--mca", "plm_rsh_agent", keeping, "-H", "node1,node2", "sh", "-c", script) as job:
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
    assert (sorted_lines(done), done.stderr) == (hellos(*hosts.hosts), "")


def test_spawned_jobs_take_the_free_slots_on_other_hosts(hosts, launcher, rank):
    done = hosts.run(launcher, "-H", "node1,node3,node2", "-n", 1, rank, "spawn", 2)
    assert (sorted_lines(done), done.stderr) == (hellos("node3", "node2"), "")


def test_ranks_of_a_large_job_fetch_addresses_through_the_tree_for_each_program(hosts, launcher, program, tmp_path):
    """Twenty hosts are more than mpirun sends all addresses to. All are node2, under other names."""
    shell = shell_script(tmp_path / "rsh", f'shift; exec {hosts.remote_shell} node2 "$@"')
    names = ",".join(f"host{number}" for number in range(20))
    twice = f"{program('mpi/window_objects.c')} each_target_has_its_own_size_and_unit; " * 2
    options = "--mca", "remote_shell", shell, "--mca", "launch_fanout", 3, "--bind-to", "none", "-H", names
    assert hosts.run(launcher, *options, "sh", "-ec", twice).stdout == "ok: 1 tests\n" * 2
