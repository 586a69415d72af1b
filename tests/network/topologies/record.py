"""Records the topologies in this folder again. It needs lstopo, from Debian's hwloc-nox.

No such hosts were at hand. Each is a sysfs tree with the adapters' PCI ids and their drivers' device names, which
hwloc's own Linux discovery reads.
"""

import subprocess
import tempfile
from pathlib import Path

# PCI vendor, device and class, and the drivers' devices under /sys/class.
ETHERNET = (0x8086, 0x1521, 0x0200, "net/eth0")
AMAZON_ETHERNET = (0x1D0F, 0xEC20, 0x0200, "net/ens5")
MELLANOX = (0x15B3, 0x101B, 0x0207, "net/ib0 infiniband/mlx5_0")
SLINGSHOT = (0x17DB, 0x0501, 0x0200, "net/hsn0 cxi/cxi0")
HOSTS = {
    "ethernet": [ETHERNET],
    "amazon-ethernet": [AMAZON_ETHERNET],
    "soft-roce": [(0x8086, 0x1521, 0x0200, "net/eth0 infiniband/rxe0")],
    "mellanox": [ETHERNET, MELLANOX],
    "broadcom-roce": [(0x14E4, 0x1750, 0x0200, "net/eth0 infiniband/bnxt_re0")],
    "omni-path": [ETHERNET, (0x8086, 0x24F0, 0x0208, "net/ib0 infiniband/hfi1_0")],
    "cornelis": [ETHERNET, (0x434E, 0x0001, 0x0208, "net/ib0 infiniband/hfi1_0")],
    "slingshot": [ETHERNET, SLINGSHOT],
    "hpe-slingshot": [ETHERNET, (0x1590, 0x0371, *SLINGSHOT[2:])],
    "efa": [AMAZON_ETHERNET, (0x1D0F, 0xEFA1, 0x0200, "infiniband/rdmap0s2")],
    "mellanox-and-slingshot": [ETHERNET, MELLANOX, SLINGSHOT],
}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def add_card(sysfs, slot, vendor, device, kind, names):
    card = Path(f"devices/pci0000:00/0000:00:{slot:02x}.0")
    write(sysfs / card, vendor=f"{vendor:#06x}", device=f"{device:#06x}", **{"class": f"{kind << 8:#08x}"})
    link(sysfs / "bus/pci/devices" / card.name, "../../.." / card)
    for name in names.split():
        write(sysfs / card / name)
        link(sysfs / "class" / name, "../.." / card / name)


def record(host, cards):
    with tempfile.TemporaryDirectory() as root:
        sysfs = Path(root, "sys")
        write(sysfs / "devices/system/cpu", online="0")
        write(sysfs / "devices/system/cpu/cpu0/topology", core_cpus="1", package_cpus="1", core_id="0")
        for slot, card in enumerate(cards, 1):
            add_card(sysfs, slot, *card)
        variables = {"HWLOC_FSROOT": root, "HWLOC_COMPONENTS": "linux,stop", "HWLOC_DUMPED_HWDATA_DIR": root}
        file = Path(__file__).with_name(f"{host}.xml")
        subprocess.run(["/usr/bin/lstopo-no-graphics", "--whole-io", "--force", file], env=variables, check=True)


if __name__ == "__main__":
    for host, cards in HOSTS.items():
        record(host, cards)
