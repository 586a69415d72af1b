"""What tests use to build programs and to run Dunlin's commands."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
ABIS = ("standard", "openmpi", "mpich")

# Whoever runs the tests may have settings of their own, or be inside a batch job.
FOREIGN_VARIABLES = ("DUNLIN_", "OMPI_", "PRTE_", "MPIEXEC_", "SLURM_", "PBS_", "LSB_", "PE_HOSTFILE", "PMI", "HWLOC_")
FOREIGN_VARIABLES += ("LD_AUDIT", "GLIBC_TUNABLES", "VALGRIND_OPTS", "HYDRA_", "I_MPI_")

# Up to gcc 13, the leak checker crashes if a thread-local block happens to lie 16 bytes into a page.
os.environ.setdefault("ASAN_OPTIONS", "intercept_tls_get_addr=0")

# With shared memory off, ranks of one host talk through a network transport: TCP, unless these choose another.
NO_SHARED_MEMORY = ("--mca", "shared_memory", "0")
UCX = ("--mca", "pml", "ucx")
RXM = ("--mca", "pml", "cm", "-x", "FI_PROVIDER=tcp;ofi_rxm")


def needs(command):
    """Marks a test that is skipped where that command is missing."""
    return pytest.mark.skipif(not shutil.which(command), reason=f"needs {command}")


def clean_environment(**added):
    return {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)} | added


def run(*command, env=None, input="", timeout=400, check=True, cwd=None):
    """Runs a command with `env` added to a clean environment, and returns its status and output as text.

    One that outlasts `timeout` fails the test, as does any failure unless `check` is false.
    """
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    options = {"env": clean_environment(**env or {}), "cwd": cwd, "errors": "replace", "start_new_session": True}
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = process.communicate(timeout=timeout)
            raise AssertionError(f"{' '.join(words)}: still running after {timeout} s\n{stdout}{stderr}") from None
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if check and process.returncode:
        raise AssertionError(f"{' '.join(words)}: exit status {process.returncode}\n{stdout}{stderr}")
    return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)


def sorted_lines(done):
    """What a command printed, for ranks that print in any order."""
    return sorted(done.stdout.splitlines())


def line_of(source, comment):
    """Such as "rank.c:12", for the line of a file under tests/ that ends in that comment."""
    path = ROOT / "tests" / source
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f"// {comment}"))
    return f"{path.name}:{number}"


def shell_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class Build:
    """A build tree, in which each target is brought up to date once."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.made = set()

    def make(self, *targets):
        if wanted := sorted(set(targets) - self.made):
            run("ninja", "-C", self.folder, "-k", "0", *wanted, timeout=3600)
            self.made.update(wanted)

    def path(self, name):
        """A file in the tree, such as "bin/mpicc", after a whole build."""
        self.make("all")
        return self.folder / name

    def command(self, name):
        """mpirun or dunlin, without building the libraries."""
        self.make(name)
        return self.folder / "bin" / name

    def program(self, source, abi="standard"):
        """The program of a C file under tests/, such as "mpi/send.c"."""
        target = target_of(source, abi)
        self.make(target)
        return self.folder / target


def target_of(source, abi):
    path = (ROOT / "tests" / source).relative_to(ROOT)
    return str(path.with_suffix("" if path.parts[1] == "unit" else f".{abi}"))
