"""Measures Dunlin beside the other MPIs that are installed. Run it on a quiet machine.

The libraries take turns, round after round, and a figure is the median of all its samples. "lead" is the best
other library's figure over Dunlin's, so above 1 Dunlin is ahead. A dash is a row that failed or ran out of time.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from libraries import CPUS, HERE, OPTIONS, Library, find_libraries
from programs import time_programs
from tables import Sample, Table, publish

ALLTOALL_BLOCK_BYTES = 1024

# Open MPI serves windows through shared memory even when its messages take a network.
WINDOW_ROWS = "fetch-and-op|accumulate-*|put-*|*window*"

UCX_ON_LOOPBACK = "-x UCX_TLS=tcp,self -x UCX_NET_DEVICES=lo"

# The layouts that time bench/rows: the rank count, and the options of each family that takes part.
# Over UCX and libfabric, Dunlin loads the same copy as its peer.
EVERYONE = dict.fromkeys(OPTIONS, "")
LAYOUTS = {
    "host": (2, EVERYONE),
    "oversubscribed": (min(8 * CPUS, 256), EVERYONE),
    "tcp": (
        2,
        {
            "dunlin": "--mca shared_memory 0",
            "openmpi": "--mca btl self,tcp --mca btl_tcp_if_include lo",
            "openmpi-ucx": UCX_ON_LOOPBACK,
            "mpich": "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self -genv FI_PROVIDER tcp",
        },
    ),
    "ucx": (
        2,
        {
            "dunlin": f"-x LD_LIBRARY_PATH={{peer}}/lib {UCX_ON_LOOPBACK} --mca pml ucx --mca shared_memory 0",
            "openmpi-ucx": UCX_ON_LOOPBACK,
        },
    ),
    "ofi": (
        2,
        {
            "dunlin": "-x LD_LIBRARY_PATH={peer}/lib -x FI_PROVIDER=tcp;ofi_rxm --mca pml cm --mca shared_memory 0",
            "mpich": "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp;ofi_rxm",
        },
    ),
}
SHMEM_LAYOUTS = {
    "shmem": {"dunlin": "", "openmpi-ucx": ""},
    "shmem-tcp": {"dunlin": "--mca shared_memory 0", "openmpi-ucx": UCX_ON_LOOPBACK},
}
USUAL_LAYOUTS = ["host", "oversubscribed", "tcp", "overlap", "threads", *SHMEM_LAYOUTS, "start", "memory"]
MEASURED_ONCE = {"start", "memory"}  # other libraries take seconds to start 64 ranks, and memory does not vary
UNITS = {
    **dict.fromkeys(SHMEM_LAYOUTS, "µs for one operation of OpenSHMEM, 2 PEs"),
    "overlap": "µs inside MPI for an operation on 6 MB, if both ranks wait at once and if they first sleep",
    "threads": "µs for each message of a rank to itself, by its threads, each with a communicator of its own",
    "start": "ms for a whole job",
    "memory": "KB of Pss above an empty process, largest rank",
    "recovery": "µs from a rank's death until a shrunken communicator has done a barrier, by rank count",
    "programs": "seconds, by rank count",
    "growth": "µs for each item, when there are this many",
    "files": "ms for a collective call on 256 MB, or MB of extra memory, by rank count",
}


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
    lines = re.findall(r"^(\S+)((?: [\d.e+-]+)+)$", output or "", re.MULTILINE)
    return [Sample(row, *map(float, figures.split())) for row, figures in lines]


given_up: dict[tuple[str, str], list[str]] = {}  # by layout and library


def time_rows(
    layout: str, library: Library, ranks: int, options: str, rows: list[str], seconds: int
) -> Iterator[Sample]:
    """A row that fails or hangs is not tried again, and a new job takes the rows after it."""
    failed = given_up.setdefault((layout, library.name), [])
    done: list[str] = []
    while True:
        arguments = [str(max(seconds // 12, 1)), *rows, *(f"-{row}" for row in failed + done)]
        output = library.launch(ranks, options, "rows", arguments, seconds) or ""
        samples, begun = figures_in(output), re.findall(r"^begins (\S+)$", output, re.MULTILINE)
        yield from samples
        if not begun or begun[-1] in {one.row for one in samples}:
            return
        print(f"{library.name}: gave up {begun[-1]}", file=sys.stderr)
        failed.append(begun.pop())
        done += begun


def sample(layout: str, library: Library, peer: Library, rows: list[str], seconds: int) -> Iterator[Sample]:
    if layout in ("overlap", "threads"):
        yield from figures_in(library.launch(2 if layout == "overlap" else 1, "", layout, [], seconds))
    elif layout in SHMEM_LAYOUTS:
        yield from figures_in(library.launch(2, SHMEM_LAYOUTS[layout][library.family], "shmem", [], seconds))
    elif layout == "start":
        library.build("job")
        for ranks in (2, 2, 2, 64):
            start = time.perf_counter()
            if library.launch(ranks, "", "job", [], seconds) is not None:
                yield Sample(f"{ranks}-ranks", 1e3 * (time.perf_counter() - start))
    elif layout == "memory":
        for ranks in (64, 256):
            if output := library.launch(ranks, "", "job", [str(ALLTOALL_BLOCK_BYTES)], seconds):
                yield Sample(f"{ranks}-ranks", int(output.split()[-1]) - pss_of_empty_process(ranks))
    elif layout == "files":
        for ranks in (2, 8):
            yield from figures_in(library.launch(ranks, "", "files", [str(library.programs)], seconds))
    elif layout == "recovery":
        tolerant = "--with-ft ulfm" + " --mca async_mpi_finalize 1" * (library.family == "openmpi")
        for ranks in (3, 8) * 5:
            yield from figures_in(library.launch(ranks, tolerant, "recovery", [], seconds))
    elif layout == "programs":
        for ranks in (2, 8):
            yield from time_programs(library, ranks, seconds)
    elif layout == "growth":
        yield from time_rows(layout, library, 2, "", ["many-*"], seconds)
        library.build("job")
        for ranks in (20, 200):
            start = time.perf_counter()
            if library.launch(ranks, "", "job", ["8"], seconds) is not None:
                yield Sample(f"many-ranks-{ranks}", 1e6 * (time.perf_counter() - start) / ranks)
    else:
        ranks, options = LAYOUTS[layout]
        own_options = options[library.family].format(peer=peer.prefix)
        usual_rows = f"!(many-*|{WINDOW_ROWS})" if layout in ("tcp", "ucx") else "!(many-*)"
        yield from time_rows(layout, library, ranks, own_options, rows or [usual_rows], seconds)


def families_in(layout: str) -> Iterable[str]:
    if layout in LAYOUTS:
        return LAYOUTS[layout][1]
    if layout in SHMEM_LAYOUTS:
        return SHMEM_LAYOUTS[layout]
    if layout in ("programs", "recovery"):
        return ["dunlin", "openmpi"]
    return ["dunlin"] if layout in ("memory", "growth") else set(OPTIONS) - {"openmpi-ucx"}


def main() -> None:
    layouts = [*LAYOUTS, *UNITS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="LAYOUT|ROW", help=f"{', '.join(layouts)}; a row, or a pattern")
    parser.add_argument("--dunlin", type=Path, default=HERE.parent / "build", metavar="PREFIX")
    parser.add_argument("--peer", type=Path, action="append", default=[], metavar="PREFIX", help="not Debian's MPIs")
    parser.add_argument("--alone", action="store_true", help="measure only Dunlin")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="the limit for one job; a row has a twelfth")
    parser.add_argument("--publish", type=Path, metavar="PAGE", help="rewrite this page's tables, and its chart")
    arguments = parser.parse_args()
    rows = [word for word in arguments.words if word not in layouts]
    usual = ["host"] if rows else USUAL_LAYOUTS

    libraries = find_libraries(arguments.dunlin, arguments.peer)[-1 if arguments.alone else 0 :]
    libraries[-1].programs.mkdir(parents=True, exist_ok=True)
    os.environ["BENCH_HOP_FILE"] = str(libraries[-1].programs / "hop")
    tables = {}
    for layout in [word for word in arguments.words if word in layouts] or usual:
        taking_part = [library for library in libraries if library.family in families_in(layout)]
        unit = UNITS.get(layout) or f"µs for one operation, {LAYOUTS[layout][0]} ranks"
        table = Table(layout, unit, [library.name for library in taking_part])
        for library in taking_part * (1 if layout in MEASURED_ONCE else arguments.rounds):
            table.add(library.name, sample(layout, library, taking_part[0], rows, arguments.seconds))
        print(f"\n{table.as_text()}", flush=True)
        if not table.has_dunlin():
            sys.exit(f"{layout}: Dunlin gave no figure")
        tables[layout] = table
        if arguments.publish:
            publish(tables, arguments.publish)


if __name__ == "__main__":
    main()
