"""Debian's LAMMPS, PETSc and HPCC, as they were built for Open MPI."""

import glob
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from libraries import HERE, Library
from tables import Sample

HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def write_hpcc_input(folder: Path, ranks: int) -> None:
    lines = HPCC_EXAMPLE.read_text().splitlines()
    problem_size, grid_rows, grid_columns = 5, 10, 11
    lines[problem_size], lines[grid_rows], lines[grid_columns] = "600", "2", str(ranks // 2)
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")


def time_programs(library: Library, ranks: int, seconds: int) -> Iterator[Sample]:
    """LAMMPS and the solver time themselves, so starting the job does not count. HPCC's whole job does."""
    petsc = min(glob.glob("/usr/lib/petscdir/petsc*/*-real"), default=None)
    if not (petsc and shutil.which("lmp") and HPCC_EXAMPLE.exists()):
        sys.exit("these programs need: sudo apt-get install lammps python3-petsc4py-real hpcc")
    environment = f"env OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PETSC_DIR={petsc}".split()
    environment.append(f"PYTHONPATH={petsc}/lib/python3/dist-packages")
    self_timed = {
        "lammps": ["lmp", "-log", "none", "-in", f"{HERE}/inputs/melt.lammps"],
        "petsc": ["/usr/bin/python3", f"{HERE}/inputs/poisson.py"],
    }
    for name, command in self_timed.items():
        output = library.run(ranks, "", environment + command, seconds)
        if found := re.search(r"(?:Loop time of|solved in) (\S+)", output or ""):
            yield Sample(f"{name}-{ranks}", float(found[1]))
    with tempfile.TemporaryDirectory() as folder:
        write_hpcc_input(Path(folder), ranks)
        start = time.perf_counter()
        if library.run(ranks, f"--wdir {folder}", [*environment, "hpcc"], seconds) is not None:
            yield Sample(f"hpcc-{ranks}", time.perf_counter() - start)
