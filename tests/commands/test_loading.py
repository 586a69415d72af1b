"""Programs that were built for other MPIs load Dunlin, however they look for their library."""

import ctypes.util
import sys

import pytest
from harness import ROOT, needs, run

SONAMES = ["libmpi_abi.so.1", "libmpi.so.40", "libmpi_cxx.so.40", "libmpi.so.12", "libmpich.so.12"]
OTHER_COMPILERS = ["mpicc.openmpi", "mpicc.mpich"]
PRINT_MAPS = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"


@pytest.fixture
def decoy(tmp_path):
    """Makes a library of that name which holds nothing."""

    def make(name):
        run("cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / name)
        return tmp_path / name

    return make


def loaded_mpi_folders(done):
    paths = {line.split(None, 5)[5] for line in done.stdout.splitlines() if "/libmpi" in line}
    return {path.rpartition("/")[0].removesuffix("/dunlin") for path in paths}


@pytest.mark.parametrize("soname", SONAMES)
def test_dlopen_by_name_or_full_path_gets_our_copy(dunlin, build, decoy, soname):
    ours = {str(build.path("lib"))}
    for name in (soname, decoy(soname), decoy(f"{soname}.3.4")):
        assert loaded_mpi_folders(dunlin("exec", sys.executable, "-c", PRINT_MAPS, name)) == ours


def test_a_name_with_no_version_goes_by_the_file_behind_it(dunlin, build, decoy, tmp_path):
    (tmp_path / "libmpi.so").symlink_to(decoy("libmpi.so.12.1.1"))
    ours = str(build.path("lib/dunlin/libmpich.so.12"))
    done = dunlin("exec", sys.executable, "-c", PRINT_MAPS, "libmpi.so", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert ours in done.stdout


def test_other_libraries_are_left_alone(dunlin, decoy, tmp_path):
    done = dunlin("exec", sys.executable, "-c", PRINT_MAPS, decoy("libmpiP.so.1"))
    assert loaded_mpi_folders(done) == {str(tmp_path)}


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=needs(name)) for name in OTHER_COMPILERS])
def test_a_real_prebuilt_program_runs_despite_its_rpath_and_a_script(mpirun, build, decoy, tmp_path, compiler):
    build.make("all")
    program = tmp_path / "version"
    run(compiler, ROOT / "tests/commands/version.c", f"-Wl,--disable-new-dtags,-rpath,{tmp_path}", "-o", program)
    for soname in SONAMES:
        decoy(soname)
    assert mpirun("-n", 3, "env", "sh", "-c", f"{program}; true").stdout.startswith("3 ranks on Dunlin")


def test_libraries_with_much_thread_local_storage_still_load(mpirun, tmp_path):
    run("cc", "-fsanitize=thread", "-x", "c", "-", "-o", tmp_path / "raced", input="int main(void) { return 7; }")
    assert mpirun("-n", 1, tmp_path / "raced", check=False).returncode == 7
    if jemalloc := ctypes.util.find_library("jemalloc"):
        assert mpirun("-n", 1, "-x", f"LD_PRELOAD={jemalloc}", "true").stderr == ""


@pytest.mark.parametrize(
    "tool",
    [
        pytest.param("valgrind -q --error-exitcode=9", marks=needs("valgrind")),
        pytest.param("gdb -q -batch -return-child-result -ex run", marks=needs("gdb")),
    ],
)
def test_ranks_run_under_a_debugger(mpirun, program, tool):
    assert "2 ranks on Dunlin" in mpirun("-n", 2, *tool.split(), program("commands/version.c")).stdout


def test_exec_keeps_the_users_own_hooks_and_the_exit_status(dunlin, build):
    hook = f"{build.folder}/lib/libdunlin_loader.so"
    nested = dunlin("exec", build.command("dunlin"), "exec", "printenv", "LD_AUDIT", env={"LD_AUDIT": "theirs.so"})
    assert nested.stdout == f"{hook}:theirs.so\n"
    assert dunlin("exec", "sh", "-c", "exit 5", check=False).returncode == 5


def test_exec_names_a_program_that_is_missing(dunlin):
    done = dunlin("exec", "no-such-program", check=False)
    assert (done.returncode, done.stderr) == (127, "dunlin: cannot run no-such-program: No such file or directory\n")
