"""Builds the Fortran programs of this folder."""

import shutil
from pathlib import Path

import pytest
from harness import run

HERE = Path(__file__).parent


@pytest.fixture
def wrapper(build):
    """wrapper("mpifort", abi) is Dunlin's command for that ABI, and with `peer` the other MPI's own."""

    def command(name, abi="standard", peer=False):
        if not build.path("lib/dunlin/libmpi_mpifh.so.40").exists():
            pytest.skip("built without the Fortran bindings")
        if peer and abi != "standard":
            return [shutil.which(f"{name}.{abi}") or pytest.skip(f"needs {name}.{abi}")]
        return [shutil.which(build.path(f"bin/{name}")) or pytest.skip("needs a Fortran compiler"), f"--abi={abi}"]

    return command


@pytest.fixture
def compile_fortran(wrapper, tmp_path):
    """Takes a source file, and then flags and C files."""

    def compile_files(source, *others, abi="standard", peer=False):
        flags = [each for each in others if each.startswith("-")]
        for name in set(others) - set(flags):
            run(*wrapper("mpicc", abi, peer), "-c", HERE / name, cwd=tmp_path)
        files = [HERE / source, *tmp_path.glob("*.o")]
        run(*wrapper("mpifort", abi, peer), "-g", "-O2", *flags, *files, "-o", "program", cwd=tmp_path)
        return tmp_path / "program"

    return compile_files


@pytest.fixture(params=["77", "90", "2008"])
def interface(request):
    """The flag that chooses one in interface.inc."""
    return f"-DINTERFACE={request.param}"
