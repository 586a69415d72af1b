"""Sweeps the Intel MPI Benchmarks from 0 bytes to 4 MB on 2 ranks, on Intel MPI and on Dunlin.

Each figure is the best of the rounds. It lists the sizes at which Dunlin is more than 10% behind, and the cliffs:
sizes that take over three times as long as half that size does, unless they do on Intel MPI too.
"""

import argparse
import os
import re
import statistics
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
BEHIND = 1.1
CLIFF = 3.0
RESOLUTION = 0.02  # µs; the benchmarks print two decimals

# Each suite's arguments, and the column that holds its time.
SIZES = "-msglog 0:22 -iter 400,16 -time 2"
SUITES = {
    "MPI1": (SIZES, ("t[usec]", "t_max[usec]")),
    "NBC": (SIZES, ("t_pure[usec]",)),
    "RMA": (SIZES, ("t[usec]", "t_max[usec]", "t_pure[usec]")),
    "MT": (
        f"-repeat 100 -count {','.join(str(4**power) for power in range(11))}",
        ("t[usec]", "t_max[usec]", "t_avg[usec]"),
    ),
}

Times = dict[str, dict[int, float]]


def add_times(times: Times, output: str, columns: tuple[str, ...]) -> None:
    """Keeps the shorter time of each benchmark and size."""
    for name, section in re.findall(r"# Benchmarking (\S+)(.*?)(?=# Benchmarking|\Z)", output, re.DOTALL):
        headings: list[str] = []
        mode = ""
        for words in (line.split() for line in section.splitlines()):
            if "MODE:" in words:
                mode = f" ({words[-1].lower()})"
            elif "#repetitions" in words:
                headings = words
            elif words and words[0].isdigit() and len(words) == len(headings):
                row = dict(zip(headings, words, strict=True))
                time = next(float(row[column]) for column in columns if column in row)
                by_size, size = times.setdefault(name + mode, {}), int(row.get("#bytes", 0))
                by_size[size] = min(time, by_size.get(size, time))


def step_at(size: int, by_size: dict[int, float]) -> float:
    return by_size[size] / by_size[size // 2] if size > 1 and by_size.get(size // 2) else 1


def report(suite: str, theirs: Times, ours: Times) -> None:
    leads, behind_count = [], 0
    print(f"\nIMB-{suite}")
    for name, by_size in ours.items():
        pairs = {size: (time, theirs[name][size]) for size, time in by_size.items() if size in theirs.get(name, {})}
        if not pairs:
            continue
        own_leads = [max(other, RESOLUTION) / max(time, RESOLUTION) for time, other in pairs.values()]
        behind = [f"{size}: {a:g}/{b:g}" for size, (a, b) in pairs.items() if a > BEHIND * b + RESOLUTION]
        cliffs = [f"cliff at {size}" for size in pairs if step_at(size, by_size) > CLIFF > step_at(size, theirs[name])]
        print(f"  {name:36}{statistics.geometric_mean(own_leads):6.2f}  {', '.join(behind + cliffs)}")
        leads += own_leads
        behind_count += len(behind)
    print(
        f"lead: geometric mean {statistics.geometric_mean(leads):.2f}; behind at {behind_count} of {len(leads)} sizes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("intel", type=Path, help="the prefix of Intel MPI, with IMB-MPI1 and the rest in its bin")
    parser.add_argument("words", nargs="*", metavar="SUITE|BENCHMARK", help=", ".join(SUITES))
    parser.add_argument("--dunlin", type=Path, default=HERE.parent / "build", metavar="PREFIX")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    benchmarks = [word for word in arguments.words if word not in SUITES]
    environment = os.environ | {"I_MPI_ROOT": str(arguments.intel), "I_MPI_FABRICS": "shm", "OMP_NUM_THREADS": "1"}
    for suite in [word for word in arguments.words if word in SUITES] or SUITES:
        options, columns = SUITES[suite]
        program = [arguments.intel / f"bin/IMB-{suite}", *options.split(), *benchmarks]
        times: dict[Path, Times] = {arguments.intel / "bin/mpiexec.hydra": {}, arguments.dunlin / "bin/mpirun": {}}
        for launcher in list(times) * arguments.rounds:
            job = subprocess.run([launcher, "-n", "2", *program], env=environment, capture_output=True, text=True)
            if job.returncode:
                print(f"{launcher}: exit status {job.returncode}: {job.stderr.strip()[-300:]}")
            add_times(times[launcher], job.stdout, columns)
        report(suite, *times.values())


if __name__ == "__main__":
    main()
