"""The MPI libraries that take part: finding them, building the programs with them, and starting a job."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
CPUS = len(os.sched_getaffinity(0))
PROGRAMS = {"rows": "rows/*.c"} | {name: f"{name}.c" for name in ("job", "files", "overlap", "threads", "recovery")}
PROGRAMS |= {"shmem": "shmem.c"}

# What each family needs in order to run as root, to run more ranks than cores, and not to spin when it does.
OPEN_MPI = "--allow-run-as-root --oversubscribe"
YIELDING = "--bind-to none --mca mpi_yield_when_idle 1"
OVER_UCX = "--mca pml ucx --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any"
OPTIONS = {
    "dunlin": ("", ""),
    "openmpi": (f"{OPEN_MPI} --bind-to core --mca pml ob1", f"{OPEN_MPI} {YIELDING} --mca pml ob1"),
    "openmpi-ucx": (f"{OPEN_MPI} --bind-to core {OVER_UCX}", f"{OPEN_MPI} {YIELDING} {OVER_UCX}"),
    "mpich": (
        "-bind-to core",
        "-genv MPIR_CVAR_CH4_PROGRESS_THROTTLE 1 -genv MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT 1",
    ),
    "intel": ("-genv I_MPI_FABRICS shm", "-genv I_MPI_FABRICS shm -genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1"),
}


@dataclass
class Library:
    name: str
    family: str
    mpicc: list[str]
    mpiexec: str
    prefix: Path
    programs: Path
    built: set[str] = field(default_factory=set)

    def build(self, name: str) -> Path:
        program, sources = self.programs / name, sorted(HERE.glob(PROGRAMS[name]))
        if name not in self.built:
            self.programs.mkdir(parents=True, exist_ok=True)
            same_compiler = os.environ | {"OMPI_CC": "cc", "MPICH_CC": "cc", "I_MPI_CC": "cc"}
            command = [self.mpicc[0], "-O2", "-pthread", "-D_GNU_SOURCE", *map(str, sources), *self.mpicc[1:]]
            command += ["-loshmem"] * (name == "shmem")
            subprocess.run([*command, "-o", program], env=same_compiler, check=True)
            self.built.add(name)
        return program

    def launch(self, ranks: int, options: str, program: str, arguments: list[str], seconds: int) -> str | None:
        return self.run(ranks, options, [str(self.build(program)), *arguments], seconds)

    def run(self, ranks: int, options: str, words: list[str], seconds: int) -> str | None:
        """Gives the job's output, or None if it failed. A list of rows gives as much as it wrote."""
        options = f"{OPTIONS[self.family][ranks > CPUS]} {options}"
        command = [self.mpiexec, *options.split(), "-n", str(ranks), *words]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as job:
            try:
                output, errors = job.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                job.terminate()
                output, errors = job.communicate()[0], f"stopped after {seconds} s"
        if job.returncode:
            print(f"{self.name}: exit status {job.returncode}: {errors.strip()[-300:]}", file=sys.stderr)
        return None if job.returncode and not words[0].endswith(("/rows", "/shmem")) else output


def compiler_for_intel(prefix: Path, build: Path) -> list[str]:
    """Its runtime comes without a header, and has MPICH's ABI."""
    os.environ.setdefault("I_MPI_ROOT", str(prefix))
    return ["cc", f"-I{build}/lib/dunlin/mpich/include", f"{prefix}/lib/libmpi.so.12"]


def identify(name: str, mpicc: str, mpiexec: str, work: Path) -> Library:
    launcher = shutil.which(mpiexec) or sys.exit(f"there is no {mpiexec}")
    version = subprocess.run([launcher, "--version"], capture_output=True, text=True).stdout
    signs = {"dunlin": "Dunlin", "openmpi": "Open ?(MPI|RTE)", "intel": "Intel", "mpich": "HYDRA"}
    for family, sign in signs.items():
        if re.search(sign, version):
            prefix = Path(launcher).parents[1]
            compiler = compiler_for_intel(prefix, work.parent) if family == "intel" else [mpicc]
            compiler.append(f"-Wl,-rpath,{prefix}/lib")
            return Library(name, family, compiler, mpiexec, prefix, work / name)
    sys.exit(f"{mpiexec} is not the launcher of Dunlin, Open MPI, MPICH or Intel MPI")


def find_libraries(dunlin: Path, prefixes: list[Path]) -> list[Library]:
    work = dunlin.resolve() / "bench"
    commands = {prefix.resolve().name: f"{prefix.resolve()}/bin/{{}}" for prefix in prefixes}
    if not prefixes:
        commands = {name: f"{{}}.{name}" for name in ("openmpi", "mpich") if shutil.which(f"mpicc.{name}")}
    commands["dunlin"] = f"{dunlin}/bin/{{}}"
    found = [identify(name, form.format("mpicc"), form.format("mpiexec"), work) for name, form in commands.items()]
    over_ucx = [replace(one, name=f"{one.name}-ucx", family="openmpi-ucx") for one in found if one.family == "openmpi"]
    return [*sorted(found[:-1] + over_ucx, key=lambda library: library.name), found[-1]]
