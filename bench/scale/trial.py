"""Runs trial.c with real ranks on 64 hosts, at two sizes, and compares the processor time of the whole jobs.

Run it on the first host. Options after `--` go to mpirun, such as a remote shell.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = ["start", "halo exchange", "allreduce", "window", "file"]
GROWTH_ALLOWED = 1.2  # in the time for each rank


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_job(mpirun: list[str], folder: Path, hosts: list[str], ranks: int) -> float:
    """Counts only descendants, so the remote shell must run its commands on this machine."""
    shares = [len(range(number, ranks, len(hosts))) for number in range(len(hosts))]
    slots = ",".join(f"{host}:{share}" for host, share in zip(hosts, shares) if share)
    command = [*mpirun, "--bind-to", "none", "-H", slots, "-n", str(ranks), "./trial", f"file-{ranks}"]
    before = children_seconds()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.stdout.splitlines() != STEPS or f"deadlock: all {ranks} ranks wait" not in done.stderr:
        sys.exit(f"the job of {ranks} ranks went wrong:\n{done.stdout}{done.stderr}")
    seconds = children_seconds() - before
    print(f"{ranks} ranks: {seconds:.1f} s of processor time\n{done.stderr}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--hosts", default=",".join(f"node{n}" for n in range(1, 65)), help="separated by commas")
    parser.add_argument("--ranks", type=int, default=2000, help="of the larger job; the other has a tenth")
    parser.add_argument("options", nargs="*")
    given = parser.parse_args()
    commands = given.build.resolve() / "bin"
    with tempfile.TemporaryDirectory(dir=given.build.resolve()) as name:
        subprocess.run(
            [commands / "mpicc", "-O2", Path(__file__).with_name("trial.c"), "-o", f"{name}/trial"], check=True
        )
        mpirun = [str(commands / "mpirun"), *given.options]
        small, large = (
            time_job(mpirun, Path(name), given.hosts.split(","), n) for n in (given.ranks // 10, given.ranks)
        )
    print(f"ten times the ranks took {large / small:.1f} times the processor time")
    sys.exit(large / small > 10 * GROWTH_ALLOWED)


if __name__ == "__main__":
    main()
