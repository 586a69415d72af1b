"""Fortran programs, built with Dunlin's mpifort and with Open MPI's and MPICH's. Each checks its own results."""

import csv
import shutil
from pathlib import Path

import pytest
from harness import ROOT, run

HERE = Path(__file__).parent


@pytest.fixture
def compile_fortran(build, tmp_path):
    def wrapper(name, abi):
        if not build.path("lib/dunlin/libmpi_mpifh.so.40").exists():
            pytest.skip("built without the Fortran bindings")
        found = shutil.which(build.path(f"bin/{name}") if abi == "standard" else f"{name}.{abi}")
        return found or pytest.skip(f"needs {name} for the {abi} ABI")

    def compile_files(source, *c_sources, abi="standard"):
        for name in c_sources:
            run(wrapper("mpicc", abi), "-c", HERE / name, cwd=tmp_path)
        run(wrapper("mpifort", abi), "-g", "-O2", HERE / source, *tmp_path.glob("*.o"), "-o", "program", cwd=tmp_path)
        return tmp_path / "program"

    return compile_files


@pytest.mark.parametrize("sources", ["fixed_form.f", "classic.f90", "modern.f90 shared_attributes.c"])
def test_each_interface_works_in_each_abi(compile_fortran, mpirun, abi, sources):
    mpirun("-n", 3, compile_fortran(*sources.split(), abi=abi))


def test_array_sections_are_right_in_nonblocking_calls(compile_fortran, mpirun):
    mpirun("-n", 3, compile_fortran("sections.f90"))


def test_a_deadlock_report_gives_the_fortran_line(compile_fortran, mpirun, abi):
    result = mpirun("-n", 2, compile_fortran("stuck.f90", abi=abi), check=False)
    assert result.returncode and "MPI_Recv" in result.stderr and "stuck.f90:8" in result.stderr


def test_the_example_gets_its_answer(compile_fortran, mpirun):
    assert "correct" in mpirun("-n", 3, compile_fortran(ROOT / "examples/heat.f90")).stdout


@pytest.mark.parametrize("interface", ["include 'mpif.h'", "use mpi"])
def test_constants_have_the_standard_abis_values(compile_fortran, mpirun, tmp_path, interface):
    with (ROOT / "tests/abi/facts/standard-constants.tsv").open() as file:
        facts = {name: value for name, value in csv.reader(file, delimiter="\t") if value.lstrip("-").isdigit()}
    not_numbers = ("MPI_T_", "MPI_F_", "_FN", "_IGNORE", "MPI_ARGV", "WEIGHT", "BOTTOM", "IN_PLACE", "AUTOMATIC")
    names = [name for name in facts if not any(part in name for part in not_numbers)]
    checks = [f"if ({name} /= {facts[name]}) error stop '{name}'" for name in names]
    assert len(checks) > 250
    (tmp_path / "constants.f90").write_text("\n".join([interface, *checks, "end\n"]))
    mpirun("-n", 1, compile_fortran(tmp_path / "constants.f90"))
