"""The compiler wrappers build programs that find Dunlin, and tell build systems their flags."""

import shlex

import pytest
from harness import ROOT, run

VERSION = ROOT / "tests/commands/version.c"


@pytest.fixture
def mpicc(build):
    return build.path("bin/mpicc")


def test_the_demo_checks_its_answer_on_any_grid_of_ranks(mpicc, mpirun, tmp_path):
    run(mpicc, "-O2", ROOT / "examples/heat.c", "-o", tmp_path / "heat", "-lm")
    for ranks in (1, 6):
        assert mpirun("-n", ranks, tmp_path / "heat", 31, 100).stdout.endswith(": correct\n")


def test_a_program_finds_the_library_by_its_runpath(mpicc, build, tmp_path):
    run(mpicc, "-c", VERSION, cwd=tmp_path)
    run(mpicc, "version.o", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout.startswith("1 ranks on Dunlin")
    assert f"Library runpath: [{build.folder}/lib]" in run("readelf", "-d", tmp_path / "a.out").stdout


def test_the_header_is_good_c_plus_plus(build, tmp_path):
    run(build.path("bin/mpic++"), "-Wall", "-Wextra", "-Werror", "-x", "c++", VERSION, "-o", tmp_path / "a.out")
    assert run(tmp_path / "a.out").stdout.startswith("1 ranks on Dunlin")


def test_queries_print_the_flags(mpicc, build):
    def words(*options):
        return shlex.split(run(mpicc, *options, env={"CONDA_PREFIX": ""}).stdout)

    include, library = f"{build.folder}/include", f"{build.folder}/lib"
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-Wl,--enable-new-dtags", "-lmpi_abi"]
    assert words("-show") == words("--showme") == words("-link_info") == ["cc", f"-I{include}", *link]
    assert words("-compile_info") == ["cc", f"-I{include}"]
    assert words("-show", "-c", "a $b.c") == ["cc", f"-I{include}", "-c", "a \\$b.c"]
    assert words("--showme:compile") == [f"-I{include}"]
    assert words("-showme:link") == link
    assert words("--showme:incdirs") == [include]
    assert words("--showme:libdirs") == [library]
    assert words("--showme:libs") == ["mpi_abi"]
    assert words("--showme:command") == ["cc"]


@pytest.mark.parametrize("variable", ["DUNLIN_CC", "OMPI_CC", "MPICH_CC", "I_MPI_CC"])
def test_the_compiler_can_be_overridden(mpicc, variable):
    assert run(mpicc, "x.c", env={variable: "echo chosen"}).stdout.startswith("chosen -I")
    assert run(mpicc, "-cc=echo typed", "x.c", env={variable: "false"}).stdout.startswith("typed -I")


def test_asking_the_compiler_about_itself_links_nothing(mpicc):
    assert "version" in run(mpicc, "-v").stderr
