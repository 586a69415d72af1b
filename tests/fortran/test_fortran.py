"""Fortran programs, built with Dunlin's mpifort and with Open MPI's and MPICH's. Each checks its own results."""

import csv

import pytest
from harness import ROOT

PROGRAMS = ["fixed_form.f", "classic.f90", "modern.f90 shared_attributes.c"]


@pytest.mark.parametrize("sources", PROGRAMS)
def test_each_interface_works_in_each_abi(compile_fortran, mpirun, abi, sources):
    mpirun("-n", 3, compile_fortran(*sources.split(), abi=abi))


@pytest.mark.parametrize("sources", PROGRAMS)
@pytest.mark.parametrize("abi", ["openmpi", "mpich"])
def test_prebuilt_programs_run(compile_fortran, mpirun, abi, sources):
    mpirun("-n", 3, compile_fortran(*sources.split(), abi=abi, peer=True))


def test_sizeof_knows_each_type(compile_fortran, mpirun, abi, interface):
    mpirun("-n", 1, compile_fortran("sizeof.F90", interface, abi=abi))


@pytest.mark.parametrize("abi", ["standard", "mpich"])
def test_array_sections_are_right_in_nonblocking_calls(compile_fortran, mpirun, abi):
    mpirun("-n", 3, compile_fortran("sections.f90", abi=abi))


def test_a_deadlock_report_gives_the_fortran_line(compile_fortran, mpirun, abi):
    result = mpirun("-n", 2, compile_fortran("stuck.f90", abi=abi, peer=True), check=False)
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
