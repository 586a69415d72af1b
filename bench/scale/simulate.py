"""Runs one real host of a huge job whose other hosts are simulated, and prints what grows with the job.

mpirun, every proxy, and the first host's daemon and ranks are the product's own. Sockets to other hosts are not made.
"""

import argparse
import struct
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

TRAFFIC_ROWS = ("launch", "addresses", "queries", "replies", "other")  # as in simulated_host.c
MEASURES = ("KB", "peers", "packets", "bytes")  # as in real_rank.c
TARGETS = ("mpirun", "simulated_host", "real_rank")

# Measured between real ranks on Linux 6: what TCP takes once, and for each peer, with 4 KB in the kernel.
TCP_KILOBYTES, PEER_KILOBYTES = 350, 12


@dataclass
class Costs:
    steps: dict[str, dict[str, float]]  # the mean of the real ranks, by step and measure
    largest_kilobytes: int  # of a real rank after all steps
    largest_with_sockets: int  # the same with one window, and with an estimate for TCP
    traffic: dict[str, tuple[int, int]]  # packets and bytes through mpirun


def simulate(build: Path, ranks: int, real_ranks: int, per_host: int, *options: str) -> Costs:
    simulated = [min(per_host, ranks - first) for first in range(real_ranks, ranks, per_host)]
    programs = build.resolve() / "bench/scale"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [f"localhost slots={real_ranks}", *(f"simulated{i} slots={n}" for i, n in enumerate(simulated, 1))]
        (folder / "hosts").write_text("\n".join(lines))
        counts = struct.Struct(f"{2 * len(TRAFFIC_ROWS)}q")
        (folder / "traffic").write_bytes(bytes(counts.size))
        command = ["env", f"TRAFFIC_FILE={folder}/traffic", str(build.resolve() / "bin/mpirun"), "--hostfile", "hosts"]
        command += ["--bind-to", "none", "--tag-output", "--mca", "remote_shell", str(programs / "simulated_host")]
        command += ["--mca", "launch_if_include", "lo", "--mca", "btl_tcp_if_include", "lo", "--mca", "pml", "ob1"]
        command += [*options, str(programs / "real_rank")]
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
        numbers = counts.unpack((folder / "traffic").read_bytes())
    steps: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(MEASURES, 0.0))
    totals: dict[str, int] = defaultdict(int)
    with_sockets: dict[str, int] = defaultdict(lambda: TCP_KILOBYTES)
    for line in output.splitlines():
        tag, _, row = line.partition(":")
        step, *values = row.strip().split(",")
        totals[tag] += int(values[0])
        if step != "an uneven window":
            with_sockets[tag] += int(values[0]) + PEER_KILOBYTES * int(values[1])
        for measure, value in zip(MEASURES, values):
            steps[step][measure] += int(value) / real_ranks
    traffic = dict(zip(TRAFFIC_ROWS, zip(numbers[::2], numbers[1::2])))
    return Costs(steps, max(totals.values()), max(with_sockets.values()), traffic)


def print_row(name: str, cells: list[str]) -> None:
    print(f"| {name} | {' | '.join(cells)} |")


def print_tables(costs: dict[int, Costs]) -> None:
    jobs = list(costs.values())
    heads = [f"{ranks:,} ranks" for ranks in costs]
    print_row(f"A rank: {' / '.join(MEASURES)}", heads)
    print_row("---", ["---:"] * len(jobs))
    for step in jobs[0].steps:
        print_row(step, [" / ".join(f"{value:,.0f}" for value in job.steps[step].values()) for job in jobs])
    print_row("KB in all, of the largest rank", [f"{job.largest_kilobytes:,}" for job in jobs])
    print_row("KB with one window and with sockets", [f"{job.largest_with_sockets:,}" for job in jobs])
    print()
    print_row("Through mpirun: packets / bytes", heads)
    print_row("---", ["---:"] * len(jobs))
    for row in TRAFFIC_ROWS:
        print_row(row, [" / ".join(f"{value:,}" for value in job.traffic[row]) for job in jobs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10000, 100000], help="ranks in the job")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--per-host", type=int, default=128, help="ranks on each host")
    given = parser.parse_args()
    subprocess.run(["ninja", "-C", given.build, *TARGETS], check=True, stdout=subprocess.DEVNULL)
    print_tables({size: simulate(given.build, size, given.per_host, given.per_host) for size in given.sizes})


if __name__ == "__main__":
    main()
