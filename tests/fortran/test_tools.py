"""A profiling tool that replaces C functions sees Fortran's calls."""

import re

import pytest
from harness import ROOT, run


def seen_in_own_mpi(abi, interface):
    """As Open MPI 4 and 5 and MPICH 4 and 5 show them, but that MPICH also shows PMPI_Barrier as MPI_Barrier."""
    if abi == "openmpi":
        return "PMPI_Init PMPI_Allreduce PMPI_Barrier PMPI_Barrier PMPI_Pcontrol PMPI_Finalize"
    if abi == "mpich" and "2008" in interface:
        return "PMPI_Init MPI_Allreduce PMPI_Barrier PMPI_Barrier PMPI_Pcontrol PMPI_Finalize"
    return "MPI_Init MPI_Allreduce MPI_Barrier PMPI_Barrier MPI_Pcontrol MPI_Finalize"


def test_a_tool_sees_each_call_once_with_the_arguments_of_c(wrapper, compile_fortran, mpirun, abi, interface, tmp_path):
    tool = tmp_path / "tool.so"
    run(
        *wrapper("mpicc", abi, peer=True),
        "-D_GNU_SOURCE",
        "-shared",
        "-fPIC",
        ROOT / "tests/fortran/tool.c",
        "-o",
        tool,
    )
    program = compile_fortran("traced.F90", interface, abi=abi, peer=True)
    assert (
        mpirun("-x", f"LD_PRELOAD={tool}", "-n", 1, program).stdout.split() == seen_in_own_mpi(abi, interface).split()
    )


@pytest.fixture(scope="module")
def tool_for_all_calls(build, tmp_path_factory):
    """It replaces every function that returns an error code, and prints their names. None has over 13 arguments."""
    folder = tmp_path_factory.mktemp("tool")
    names = re.findall(r"(?m)^int (P?MPI_(?!T_)\w+)\(", build.path("include/mpi.h").read_text())
    arguments, parameters = (", ".join(f"{kind}a{i}" for i in range(13)) for kind in ("", "long "))
    lines = [
        "#include <dlfcn.h>",
        "#include <stdio.h>",
        f"#define REPLACE(name) int name({parameters}) "
        f"{{ puts(#name); return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))({arguments}); }}",
        *(f"REPLACE({name})" for name in names if not re.search("c2f|toint", name)),
    ]
    (folder / "tool.c").write_text("\n".join(lines))
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "tool.c", "-o", "tool.so", cwd=folder)
    return folder / "tool.so"


@pytest.mark.parametrize(
    ("sources", "call"),
    [
        ("fixed_form.f", "MPI_Waitany"),
        ("classic.f90", "MPI_Comm_spawn_multiple"),
        ("modern.f90 shared_attributes.c", "MPI_Op_create"),
        ("conversions.f90", "MPI_Ialltoallw"),
    ],
)
def test_programs_are_still_right_under_a_tool(compile_fortran, mpirun, tool_for_all_calls, abi, sources, call):
    program = compile_fortran(*sources.split(), abi=abi)
    assert call in mpirun("-x", f"LD_PRELOAD={tool_for_all_calls}", "-n", 3, program).stdout


def test_array_sections_are_still_right_under_a_tool(compile_fortran, mpirun, tool_for_all_calls):
    program = compile_fortran("sections.f90")
    assert "MPI_Isend_c" in mpirun("-x", f"LD_PRELOAD={tool_for_all_calls}", "-n", 3, program).stdout
