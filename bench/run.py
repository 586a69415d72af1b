"""Measures Dunlin beside the other MPIs that are installed. Run it on a quiet machine.

The libraries take turns, round after round, and a figure is the median of all its samples. "lead" is the best
other library's figure over Dunlin's, so above 1 Dunlin is ahead. A dash is a job that failed or ran out of time.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CPUS = len(os.sched_getaffinity(0))
ALLTOALL_BLOCK_BYTES = 1024
PROGRAMS = {"rows": "rows/*.c", "job": "job.c", "files": "files.c"}

# What each family needs in order to run as root, to run more ranks than cores, and not to spin when it does.
OPTIONS = {
    "dunlin": ("", ""),
    "openmpi": (
        "--allow-run-as-root --oversubscribe --bind-to core",
        "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1",
    ),
    "mpich": (
        "-bind-to core",
        "-genv MPIR_CVAR_CH4_PROGRESS_THROTTLE 1 -genv MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT 1",
    ),
    "intel": ("-genv I_MPI_FABRICS shm", "-genv I_MPI_FABRICS shm -genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1"),
}

# The layouts that time bench/rows: the rank count, and the options of each family that takes part.
EVERYONE = dict.fromkeys(OPTIONS, "")
UCX = "-x UCX_TLS=tcp,self --mca pml ucx"
LAYOUTS = {
    "host": (2, EVERYONE),
    "crowded": (min(8 * CPUS, 256), EVERYONE),
    "tcp": (
        2,
        {
            "dunlin": "--mca shared_memory 0",
            "openmpi": "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo",
            "mpich": "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self -genv FI_PROVIDER tcp",
        },
    ),
    "ucx": (
        2,
        {
            "dunlin": f"{UCX} --mca shared_memory 0",
            "openmpi": f"{UCX} --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any",
        },
    ),
    "ofi": (
        2,
        {
            "dunlin": "-x FI_PROVIDER=tcp;ofi_rxm --mca pml cm --mca shared_memory 0",
            "mpich": "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp;ofi_rxm",
        },
    ),
}
UNITS = {
    "start": "ms for a whole job",
    "memory": "KB of Pss above an empty process, largest rank",
    "files": "ms for a collective call on 256 MB, or MB of extra memory, by rank count",
}

Sample = tuple[str, float]


@dataclass
class Library:
    name: str
    family: str
    mpicc: list[str]
    mpiexec: str
    programs: Path

    def build(self) -> None:
        self.programs.mkdir(parents=True, exist_ok=True)
        same_compiler = os.environ | {"OMPI_CC": "cc", "MPICH_CC": "cc", "I_MPI_CC": "cc"}
        for name, pattern in PROGRAMS.items():
            sources = sorted(HERE.glob(pattern))
            subprocess.run(
                [self.mpicc[0], "-O2", *sources, *self.mpicc[1:], "-o", self.programs / name],
                env=same_compiler,
                check=True,
            )

    def launch(self, ranks: int, options: str, program: str, arguments: list[str], seconds: int) -> str | None:
        options = f"{OPTIONS[self.family][ranks > CPUS]} {options}"
        command = [self.mpiexec, *options.split(), "-n", str(ranks), str(self.programs / program), *arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as job:
            try:
                output, errors = job.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                job.terminate()
                print(f"{self.name}: stopped after {seconds} s", file=sys.stderr)
                return job.communicate()[0] if program == "rows" else None
        if job.returncode:
            print(f"{self.name}: exit status {job.returncode}: {errors.strip()[-300:]}", file=sys.stderr)
        return None if job.returncode else output


def compiler_for_intel(prefix: Path, build: Path) -> list[str]:
    """Its runtime comes without a header, and has MPICH's ABI."""
    os.environ.setdefault("I_MPI_ROOT", str(prefix))
    return ["cc", f"-I{build}/abi/mpich/include", f"{prefix}/lib/libmpi.so.12"]


def identify(name: str, mpicc: str, mpiexec: str, work: Path) -> Library:
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout
    signs = {"dunlin": "Dunlin", "openmpi": "Open ?(MPI|RTE)", "intel": "Intel", "mpich": "HYDRA"}
    for family, sign in signs.items():
        if re.search(sign, version):
            prefix = Path(shutil.which(mpiexec) or mpiexec).parents[1]
            compiler = compiler_for_intel(prefix, work.parent) if family == "intel" else [mpicc]
            compiler.append(f"-Wl,-rpath,{prefix}/lib")
            return Library(name, family, compiler, mpiexec, work / name)
    sys.exit(f"{mpiexec} is not the launcher of Dunlin, Open MPI, MPICH or Intel MPI")


def find_libraries(dunlin: Path, prefixes: list[Path]) -> list[Library]:
    work = dunlin.resolve() / "bench"
    commands = {prefix.resolve().name: f"{prefix.resolve()}/bin/{{}}" for prefix in prefixes}
    if not prefixes:
        commands = {name: f"{{}}.{name}" for name in ("openmpi", "mpich") if shutil.which(f"mpicc.{name}")}
    commands["dunlin"] = f"{dunlin}/bin/{{}}"
    return [identify(name, form.format("mpicc"), form.format("mpiexec"), work) for name, form in commands.items()]


def pss_of_empty_process(copies: int) -> int:
    """Pss divides shared pages among their users, so as many must run as there are ranks."""
    cat_alone = ["env", "-i", "cat"]  # with no locale to load
    with contextlib.ExitStack() as stack:
        for _ in range(copies):
            cat = stack.enter_context(subprocess.Popen(cat_alone, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert cat.stdin and cat.stdout
        os.write(cat.stdin.fileno(), b"\n")
        cat.stdout.readline()
        rollup = Path(f"/proc/{cat.pid}/smaps_rollup").read_text()
    return int(rollup.partition("\nPss:")[2].split()[0])


def figures_in(output: str | None) -> list[Sample]:
    return [(row, float(figure)) for row, figure in re.findall(r"^(\S+) ([\d.e+-]+)$", output or "", re.MULTILINE)]


def sample(layout: str, library: Library, rows: list[str], seconds: int) -> Iterator[Sample]:
    if layout == "start":
        for ranks in (2, 64):
            start = time.perf_counter()
            if library.launch(ranks, "", "job", [], seconds) is not None:
                yield f"{ranks}-ranks", 1e3 * (time.perf_counter() - start)
    elif layout == "memory":
        for ranks in (64, 256):
            if output := library.launch(ranks, "", "job", [str(ALLTOALL_BLOCK_BYTES)], seconds):
                yield f"{ranks}-ranks", int(output.split()[-1]) - pss_of_empty_process(ranks)
    elif layout == "files":
        for ranks in (2, 8):
            yield from figures_in(library.launch(ranks, "", "files", [str(library.programs)], seconds))
    else:
        ranks, options = LAYOUTS[layout]
        yield from figures_in(library.launch(ranks, options[library.family], "rows", rows, seconds))


def report(title: str, names: list[str], samples: dict[str, dict[str, list[float]]]) -> None:
    print(f"\n{title}\n{'':18}" + "".join(f"{name:>12}" for name in [*names, "lead"]))
    leads = []
    for row, figures in samples.items():
        medians = {name: statistics.median(figures[name]) for name in figures}
        line = f"{row:18}" + "".join(f"{medians[name]:12.3f}" if name in medians else f"{'-':>12}" for name in names)
        ours = medians.pop("dunlin", None)
        if ours and medians:
            leads.append(min(medians.values()) / ours)
            line += f"{leads[-1]:12.2f}"
        print(line)
    if leads:
        print(f"lead: geometric mean {statistics.geometric_mean(leads):.2f}, worst {min(leads):.2f}", flush=True)


def main() -> None:
    layouts = [*LAYOUTS, *UNITS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="LAYOUT|ROW", help=f"{', '.join(layouts)}; a row, or a pattern")
    parser.add_argument("--dunlin", type=Path, default=HERE.parent / "build", metavar="PREFIX")
    parser.add_argument("--peer", type=Path, action="append", default=[], metavar="PREFIX", help="not Debian's MPIs")
    parser.add_argument("--alone", action="store_true", help="measure only Dunlin")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="the limit for one job")
    arguments = parser.parse_args()
    rows = [word for word in arguments.words if word not in layouts]
    usual = ["host"] if rows else ["host", "crowded", "tcp", "start", "memory"]

    libraries = find_libraries(arguments.dunlin, arguments.peer)[-1 if arguments.alone else 0 :]
    for library in libraries:
        library.build()
    for layout in [word for word in arguments.words if word in layouts] or usual:
        taking_part = [library for library in libraries if layout in UNITS or library.family in LAYOUTS[layout][1]]
        samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for library in taking_part * (1 if layout == "memory" else arguments.rounds):
            for row, figure in sample(layout, library, rows, arguments.seconds):
                samples[row][library.name].append(figure)
        unit = UNITS.get(layout) or f"µs for one operation, {LAYOUTS[layout][0]} ranks"
        report(f"{layout}: {unit}", [library.name for library in taking_part], samples)
        if not any("dunlin" in figures for figures in samples.values()):
            sys.exit(f"{layout}: Dunlin gave no figure")


if __name__ == "__main__":
    main()
