#!/usr/bin/env python3
"""Asks Open MPI 5 for the map of each command line in tests/plan/openmpi-maps.txt, and writes the answers there."""

import argparse
import os
import re
import subprocess
from pathlib import Path

MAPS = Path(__file__).resolve().parent.parent / "tests/plan/openmpi-maps.txt"


def cpus_of(binding: str, threads_per_core: int) -> str:
    found = re.fullmatch(r"package\[\d+\]\[(core|hwt):L(\d+)(?:-(\d+))?\]", binding)
    if not found:
        return {"N/A": "any"}[binding]
    width = threads_per_core if found[1] == "core" else 1
    first, last = int(found[2]) * width, (int(found[3] or found[2]) + 1) * width - 1
    return f"{first}-{last}" if last > first else str(first)


def ask(mpirun: str, machine: str, options: str) -> str:
    command = [mpirun, "--allow-run-as-root", "--do-not-launch", "--display-map", *options.split(), "true"]
    output = subprocess.check_output(command, env=os.environ | {"HWLOC_SYNTHETIC": machine}, text=True)
    places = {
        int(rank): f"{section.split()[0]}/{cpus_of(binding, int(machine.rpartition(':')[2]))}"
        for section in output.split("Data for node: ")[1:]
        for rank, binding in re.findall(r"rank: (\d+) Bound: (\S+)", section)
    }
    return " ".join(places[rank] for rank in range(len(places)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpirun", help="Open MPI's")
    mpirun = parser.parse_args().mpirun
    lines, machine = [], ""
    for line in MAPS.read_text().splitlines():
        if line.startswith("machine "):
            machine = line.removeprefix("machine ")
        if not line.startswith(" "):
            lines.append(line)
        if line.startswith("-"):
            lines.append("    " + ask(mpirun, machine, line))
    MAPS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
