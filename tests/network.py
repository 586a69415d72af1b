"""Several hosts on one machine, for tests that run as root.

Each host is a process that holds network, UTS and mount namespaces, and ends when the tests do. Hosts have
their own name, hosts file and /dev/shm, and share all other files and process ids.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import run
from running import Running

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
ONLY_IPV4 = ("--mca", "btl_tcp_if_include", "10.88.0.0/24")

# As ssh does, it drops options, joins the other words for a shell, and starts from a bare environment.
REMOTE_SHELL = """#!/bin/sh
while :; do
    case $1 in -[liopF]) shift 2 ;; -*) shift ;; *) break ;; esac
done
host=$1
shift
test -e {folder}/"$host" || {{ echo "rsh: unknown host $host" >&2; exit 255; }}
exec setsid --fork --wait nsenter --net --uts --mount --target "$(cat {folder}/"$host")" --wd="$HOME" \\
    env -i HOME="$HOME" PATH={path} sh -c "$*"
"""


# Copies the frames that pass the test network's switch to standard output, until standard input ends.
CAPTURE = """
import select, socket, sys
frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
frames.setsockopt(socket.SOL_SOCKET, 33, 1 << 26)  # SO_RCVBUFFORCE
print(flush=True)
while frames in select.select([frames, 0], [], [])[0]:
    sys.stdout.buffer.write(frames.recv(1 << 17))
"""


class Network:
    """The hosts node1, node2... have the addresses 10.88.0.N and fd88::N on eth0."""

    def __init__(self, folder, count):
        self.hosts = [f"node{number}" for number in range(1, count + 1)]
        self.folder = folder
        self.remote_shell = folder / "rsh"
        self.holders = {}

    def start(self):
        self.remote_shell.write_text(REMOTE_SHELL.format(folder=shlex.quote(str(self.folder)), path=SYSTEM_PATH))
        self.remote_shell.chmod(0o755)
        names = "".join(f"10.88.0.{number} {host}\n" for number, host in enumerate(self.hosts, 1))
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        self.hold("switch")
        self.shell("switch", "ip link add bridge up type bridge")
        for number, host in enumerate(self.hosts, 1):
            holder = self.hold(host)
            (self.folder / host).write_text(str(holder))
            self.shell("switch", f"ip link add {host} master bridge up type veth peer name eth0 netns {holder}")
            self.shell(
                host,
                f"hostname {host}; mount --bind {shlex.quote(str(self.folder))}/hosts /etc/hosts;"
                "mount -t tmpfs tmpfs /dev/shm; ip link set lo up; ip link set eth0 up;"
                f"ip address add 10.88.0.{number}/24 dev eth0; ip address add fd88::{number}/64 dev eth0 nodad",
            )

    def hold(self, host):
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"]
        holder = self.holders[host] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline(), "cannot create namespaces"
        return holder.pid

    def stop(self):
        for host, holder in self.holders.items():
            for process in self.processes(host):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            holder.communicate()

    def command(self, host, *words, cwd=None):
        """The words that run a command on a host."""
        enter = ["nsenter", "--net", "--uts", "--mount", "--target", self.holders[host].pid]
        return [str(word) for word in (*enter, f"--wd={cwd or Path.cwd()}", *words)]

    def environment(self, added=None):
        return {"DUNLIN_REMOTE_SHELL": str(self.remote_shell)} | (added or {})

    def run(self, *words, host="node1", env=None, cwd=None, **options):
        """harness.run on a host. An mpirun there starts its daemons with this network's remote shell."""
        return run(*self.command(host, *words, cwd=cwd), env=self.environment(env), **options)

    def running(self, *words, host="node1", env=None):
        """The same, for a command that the test disturbs while it runs."""
        return Running(*self.command(host, *words), env=self.environment(env))

    def shell(self, host, script):
        return self.run("sh", "-ec", script, host=host, env={"PATH": SYSTEM_PATH}).stdout

    def cut(self, host):
        """Drops the host's packets without telling either side. The remote shell's pipes stay."""
        self.shell("switch", f"ip link set {host} nomaster")

    def heal(self, host):
        self.shell("switch", f"ip link set {host} master bridge")

    @contextlib.contextmanager
    def capturing(self):
        """Gives a bytearray, which afterwards holds all that passed between the hosts."""
        packets = bytearray()
        with Running(*self.command("switch", sys.executable, "-ISc", CAPTURE), text=False) as capture:
            capture.stdout.readline()
            yield packets
            packets += capture.finish().stdout

    def processes(self, host):
        holder = self.holders[host].pid
        wanted, found = namespace_of(holder), []
        for entry in Path("/proc").glob("[0-9]*"):
            if int(entry.name) != holder and wanted and namespace_of(entry.name) == wanted:
                found.append(int(entry.name))
        return found


def namespace_of(process):
    try:
        return Path(f"/proc/{process}/ns/net").readlink()
    except OSError:
        return None


@contextlib.contextmanager
def network(count):
    with tempfile.TemporaryDirectory() as folder:
        hosts = Network(Path(folder), count)
        try:
            hosts.start()
            yield hosts
        finally:
            hosts.stop()


def strict_fabric(build, folder):
    """The variables that put network/libstrict_fabric.c before libfabric."""
    build.make("strict_fabric")
    (folder / "libfabric.so.1").symlink_to(build.folder / "tests/network/libstrict_fabric.so")
    real = run("cc", "-print-file-name=libfabric.so.1").stdout.strip()
    return {"LD_LIBRARY_PATH": str(folder), "DUNLIN_TEST_LIBFABRIC": real, "FI_OFI_RXM_MSG_RX_SIZE": "64"}
