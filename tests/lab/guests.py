"""Two QEMU guests with Debian's kernel, joined by two virtual cables. They need no root, and reach no other host.

    eth0   10.1.0.N   TCP and the launcher
    eth1   10.2.0.N   under rxe0, a Soft-RoCE adapter

A guest sees this machine's files, read-only, and runs the commands that come over its second serial port.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import run
from running import wait_until

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
MODULES = ("virtio_pci", "virtio_net", "9pnet_virtio", "9p", "crc32_generic", "rdma_rxe", "rdma_ucm", "ib_uverbs")
MODULES += ("macvlan",)
END = "=== status"

INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
/busybox mount -t devtmpfs none /host/dev
/busybox mkdir /host/dev/shm /host/dev/pts
for folder in dev/shm run tmp; do /busybox mount -t tmpfs none /host/$folder; done
/busybox cp /serve /remote-shell /host/run
exec /busybox chroot /host /bin/sh /run/serve
"""

# Port 514 is the remote shell's. Only the other guest can reach it.
SERVE = f"""export PATH={SYSTEM_PATH} HOME=/tmp
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devpts none /dev/pts
hostname guest$guest
ip link set lo up
for cable in 0 1; do
    ip address add 10.$((cable + 1)).0.$guest/24 dev eth$cable
    ip link set eth$cable mtu 9000 up
done
rdma link add rxe0 type rxe netdev eth1
echo 0 >/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan  # or a reading may be stale
ulimit -l unlimited
cd /tmp
# UCX 1.13 would drop the datagrams that Soft-RoCE delivers.
export UCX_UD_VERBS_ETH_DGID_CHECK=n
busybox nc -ll -p 514 -e sh -c 'read -r command; eval "$command"' &
exec <>/dev/ttyS1 >&0 2>&0
stty raw -echo
echo "{END} 0"
while read -r command; do sh -c "$command" </dev/null; echo "{END} $?"; done
"""

REMOTE_SHELL = """#!/bin/sh
host=$1
shift
{ printf '%s\\n' "$*"; cat; exec sleep 3600; } 2>/dev/null | exec busybox nc "$host" 514
"""


def unpack_kernel(folder):
    """Debian's kernel is only unpacked, since installing it would change how this machine boots."""
    root = folder / "kernel"
    if not root.exists():
        package = run("dpkg-query", "-W", "-f=${Architecture}", "dpkg").stdout
        depends = run("apt-cache", "depends", f"linux-image-{package}").stdout.split("Depends:")[1].split()[0]
        with tempfile.TemporaryDirectory(dir=folder) as download:
            run("apt-get", "download", depends, cwd=download)
            run("dpkg", "-x", next(Path(download).glob("*.deb")), f"{download}/root")
            version = next(Path(download).glob("root/lib/modules/*")).name
            run("depmod", "-b", f"{download}/root", version, env={"PATH": SYSTEM_PATH})
            Path(download, "root").rename(root)
    return root, next(root.glob("lib/modules/*")).name


def pack_initramfs(folder, root, version):
    files = folder / "initramfs"
    (files / "host").mkdir(parents=True)
    listing = run("modprobe", "-d", root, "-S", version, "--show-depends", "-a", *MODULES, env={"PATH": SYSTEM_PATH})
    modules = dict.fromkeys(line.split()[1] for line in listing.stdout.splitlines() if line.startswith("insmod"))
    for number, module in enumerate(modules):
        shutil.copy(module, files / f"{number:03}.ko")
    shutil.copy("/bin/busybox", files)
    for name, text in (("init", INIT), ("serve", SERVE), ("remote-shell", REMOTE_SHELL)):
        (files / name).write_text(text)
        (files / name).chmod(0o755)
    run("sh", "-c", "ls | busybox cpio -o -H newc >../initramfs.cpio", cwd=files)
    return folder / "initramfs.cpio"


class Guest:
    def __init__(self, number, folder, kernel, initramfs):
        # Without AVX2, all of Dunlin's copies go through the C library, where they can be counted.
        command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,-avx2", "-smp", "2", "-m", "1500", "-nodefaults"]
        command += ["-display", "none", "-no-reboot", "-kernel", kernel, "-initrd", initramfs]
        # On a busy machine, the kernel's check of its timer fails.
        command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off no_timer_check guest={number}"]
        command += ["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        command += ["-serial", f"file:{folder}/console{number}", "-serial", f"unix:{folder}/shell{number},server=on"]
        for cable in (0, 1):
            ends = [f"{folder}/cable{cable}.{end}" for end in (number, 3 - number)]
            addresses = f"local.type=unix,local.path={ends[0]},remote.type=unix,remote.path={ends[1]}"
            command += ["-netdev", f"dgram,id=cable{cable},{addresses}"]
            command += ["-device", f"virtio-net-pci,netdev=cable{cable},mac=02:00:00:00:0{cable}:0{number}"]
        self.console = folder / f"console{number}"
        self.qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self.socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self.socket.connect_ex(f"{folder}/shell{number}") == 0, "QEMU has started")
        self.socket.settimeout(600)
        self.lines = self.socket.makefile(errors="replace")

    def start(self, *words):
        self.socket.sendall(f"{shlex.join(map(str, words))}\n".encode())

    def finish(self, until=END):
        """What the command has printed up to a line that holds `until`. It must not fail."""
        output = ""
        while until not in (line := self.lines.readline()):
            assert line and END not in line, output + line + self.console.read_text()
            output += line
        assert until != END or line.endswith(f"{END} 0\n"), output + line
        return output

    def run(self, *words):
        self.start(*words)
        return self.finish()

    def stop(self):
        self.qemu.kill()
        self.qemu.wait()
        self.lines.close()
        self.socket.close()


@contextlib.contextmanager
def two_guests(cache):
    assert os.uname().machine == "x86_64", "the lab needs an x86-64 machine"
    cache.mkdir(exist_ok=True)
    root, version = unpack_kernel(cache)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        initramfs = pack_initramfs(Path(folder), root, version)
        guests = []
        for number in (1, 2):
            guests.append(Guest(number, Path(folder), root / f"boot/vmlinuz-{version}", initramfs))
            stack.callback(guests[-1].stop)
        for guest in guests:
            guest.finish()
        yield guests
