"""A gfortran flag that changes names or default kinds either works or is refused."""

from pathlib import Path

import pytest
from harness import run

HERE = Path(__file__).parent
LOOSE = ("-fallow-argument-mismatch", "-w")
CLASSIC = ["-DINTERFACE=77", "-DINTERFACE=90"]


def kinds(variable, datatype):
    return ["kinds.F90", f"-DVARIABLE={variable}", f"-DDATATYPE={datatype}", *LOOSE]


def refusal(mpirun, program):
    result = mpirun("-n", 2, program, check=False)
    assert result.returncode and "a wrong" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("interface", CLASSIC)
@pytest.mark.parametrize("flag", ["-fno-underscoring", "-fsecond-underscore"])
def test_sentinels_work_with_other_underscores(compile_fortran, mpirun, abi, interface, flag):
    mpirun("-n", 2, compile_fortran("sentinels.F90", interface, flag, *LOOSE, abi=abi, peer=True))


def test_sentinels_work_with_packed_layouts(compile_fortran, mpirun, abi, interface):
    mpirun(
        "-n", 2, compile_fortran("sentinels.F90", interface, "-fpack-derived", "-fno-align-commons", *LOOSE, abi=abi)
    )


def test_a_library_may_have_other_underscores_than_its_program(wrapper, mpirun, tmp_path):
    summing = "call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)"
    (tmp_path / "library.f90").write_text(f"subroutine add(n) bind(C)\nuse mpi\ninteger e\n{summing}\nend\n")
    (tmp_path / "main.f90").write_text(
        "use mpi\ninteger :: n = 1, e\ninterface\nsubroutine add(n) bind(C)\nend\nend interface\n"
        f"call MPI_Init(e)\n{summing}\ncall add(n)\nprint *, n\ncall MPI_Finalize(e)\nend\n"
    )
    run(*wrapper("mpifort"), "-ff2c", "-s", "-shared", "-fPIC", "library.f90", "-o", "library.so", cwd=tmp_path)
    run(*wrapper("mpifort"), "main.f90", tmp_path / "library.so", "-o", "main", cwd=tmp_path)
    assert mpirun("-n", 2, tmp_path / "main").stdout.split() == ["4", "4"]


def test_a_stripped_program_with_other_underscores_is_refused(compile_fortran, mpirun, abi):
    program = compile_fortran("sentinels.F90", CLASSIC[0], "-fno-underscoring", "-s", *LOOSE, abi=abi, peer=True)
    assert "Do not strip it" in refusal(mpirun, program)


@pytest.mark.parametrize(
    ("flags", "variable", "datatype"),
    [
        ("-fdefault-real-8", "real", "MPI_REAL8"),
        ("-fdefault-real-8 -fdefault-double-8", "real", "MPI_DOUBLE_PRECISION"),
    ],
)
def test_datatypes_whose_size_is_certain_work(compile_fortran, mpirun, interface, flags, variable, datatype):
    mpirun("-n", 2, compile_fortran(*kinds(variable, datatype), interface, *flags.split()))


@pytest.mark.parametrize(
    ("flag", "variable", "datatype"),
    [
        ("-fdefault-real-8", "real", "MPI_REAL"),
        ("-fdefault-real-8", "double precision", "MPI_DOUBLE_PRECISION"),
        ("-fdefault-real-16", "complex", "MPI_COMPLEX"),
    ],
)
def test_the_datatype_of_a_widened_type_is_refused(compile_fortran, mpirun, interface, flag, variable, datatype):
    assert f"but not {datatype}." in refusal(mpirun, compile_fortran(*kinds(variable, datatype), interface, flag))


def test_such_a_datatype_is_refused_in_a_struct_too(compile_fortran, mpirun):
    program = compile_fortran(*kinds("real", "MPI_REAL"), CLASSIC[1], "-fdefault-real-8", "-DSTRUCT")
    assert "MPI_Type_create_struct" in refusal(mpirun, program)


def test_a_program_that_allows_for_the_sizes_may_say_so(compile_fortran, mpirun):
    program = compile_fortran(*kinds("real", "MPI_DOUBLE_PRECISION"), CLASSIC[0], "-fdefault-real-8")
    assert "DUNLIN_FORTRAN_CHECK_FLAGS=0" in refusal(mpirun, program)
    mpirun("-n", 2, program, env={"DUNLIN_FORTRAN_CHECK_FLAGS": "0"})


@pytest.mark.parametrize("interface", ["-DINTERFACE=90", "-DINTERFACE=2008"])
def test_the_modules_suit_wide_integers_that_are_named(compile_fortran, mpirun, interface):
    flags = [interface, "-fdefault-integer-8"]
    mpirun("-n", 2, compile_fortran(*kinds("integer", "MPI_INTEGER8"), *flags))
    assert "but not MPI_INTEGER." in refusal(mpirun, compile_fortran(*kinds("integer", "MPI_INTEGER"), *flags))


def test_mpif_h_with_wide_integers_is_refused(compile_fortran, mpirun, abi):
    program = compile_fortran(*kinds("integer", "MPI_INTEGER"), CLASSIC[0], "-fdefault-integer-8", abi=abi, peer=True)
    assert "-fdefault-integer-8" in refusal(mpirun, program)


@pytest.mark.parametrize("evidence", [(CLASSIC[0], "-s"), (CLASSIC[1], "-g")])
def test_widened_types_show_without_the_wrapper(build, wrapper, mpirun, tmp_path, evidence):
    link = run(*wrapper("mpifort"), "--showme:link").stdout.split()
    source, *flags = kinds("real", "MPI_REAL")
    flags += [*evidence, "-fdefault-real-8", f"-I{build.path('include')}"]
    run("gfortran", HERE / source, *flags, *link, "-o", tmp_path / "program")
    assert "but not MPI_REAL." in refusal(mpirun, tmp_path / "program")


def test_cmake_passes_on_what_shows_the_flags(wrapper, mpirun, tmp_path):
    source, *flags = kinds("real", "MPI_REAL")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user Fortran)\nfind_package(MPI REQUIRED)\n"
        f"add_executable(program {HERE / source})\ntarget_link_libraries(program MPI::MPI_Fortran)\n"
        f"target_compile_options(program PRIVATE -fdefault-real-8 {CLASSIC[1]} {' '.join(flags)})\n"
    )
    run("cmake", "-GNinja", f"-DMPI_Fortran_COMPILER={wrapper('mpifort')[0]}", ".", cwd=tmp_path)
    run("ninja", cwd=tmp_path)
    assert "but not MPI_REAL." in refusal(mpirun, tmp_path / "program")


def test_the_wrapper_refuses_a_flag_that_would_not_be_recorded(wrapper):
    command = [*wrapper("mpifort"), "-flto", "-fdefault-real-8", "--show"]
    assert "-fdefault-real-8 changes the size" in run(*command, check=False).stderr
    run(*command, env={"DUNLIN_FORTRAN_CHECK_FLAGS": "0"})


@pytest.mark.parametrize("flag", ["-freal-4-real-8", "-freal-8-real-4", "-finteger-4-integer-8"])
def test_changed_kinds_are_refused(compile_fortran, mpirun, interface, flag):
    try:
        program = compile_fortran(*kinds("real", "MPI_REAL"), interface, flag)
    except AssertionError as error:
        assert ("Division by zero" if "77" in interface else "Error") in str(error)
    else:
        assert "not the size of MPI's" in refusal(mpirun, program)
