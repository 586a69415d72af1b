"""Programs that meet the libraries as binaries do, some of them built with the other MPIs' own wrappers."""

import shutil
from pathlib import Path

import pytest
from harness import run

HERE = Path(__file__).parent


def built_by(wrapper, source, folder, *flags):
    if not shutil.which(wrapper):
        pytest.skip(f"needs {wrapper}")
    run(wrapper, *flags, HERE / source, "-o", folder / "program")
    return folder / "program"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("freed", "communicator in the argument 'comm' has been freed"),
        ("null", "is MPI_COMM_NULL"),
        ("early", "MPI_Init"),
    ],
)
def test_a_mistake_is_named_with_its_call(mpirun, program, abi, mistake, words):
    result = mpirun("-n", 1, program("abi/misuse.c", abi), mistake, check=False)
    assert result.returncode and words in result.stderr and "MPI_Barrier" in result.stderr


def test_two_abis_in_one_process_are_refused(build, mpirun, program):
    build.make("mpi_mpich")
    other = build.folder / "lib/dunlin/libmpi.so.12"
    result = mpirun("-n", 1, program("abi/misuse.c", "openmpi"), "load", other, check=False)
    assert result.returncode and "Open MPI's ABI" in result.stderr and "MPICH's ABI" in result.stderr


def test_mpichs_two_names_are_one_library(build, mpirun, program):
    other_name = build.folder / "lib/dunlin/libmpi.so.12"
    assert mpirun("-n", 1, program("abi/misuse.c", "mpich"), "load", other_name).stdout == "loaded\n"


def test_a_tool_can_replace_a_call(mpirun, program, abi):
    assert mpirun("-n", 2, program("abi/profiled.c", abi)).stdout == "1 barrier, sum 2\n" * 2


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
def test_a_program_with_its_own_copies_of_the_handles_runs(build, mpirun, family, tmp_path):
    build.make(f"mpi_{family}")
    path = built_by(f"mpicc.{family}", "profiled.c", tmp_path, "-fno-pic", "-no-pie", "-Wl,-z,now")
    assert mpirun("-n", 2, path).stdout == "1 barrier, sum 2\n" * 2


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
def test_a_program_that_uses_the_cxx_bindings_runs(build, mpirun, family, tmp_path):
    build.make(f"cxx_{family}")
    path = built_by(f"mpicxx.{family}", "objects.cpp", tmp_path, "-O1", "-Wl,-z,now")
    assert mpirun("-n", 3, path).stdout == "24\n" * 3
