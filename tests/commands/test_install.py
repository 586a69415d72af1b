"""An installed tree works after it has moved, and build systems find it there."""

import os
import shutil

import pytest
from harness import ROOT, needs, run

VERSION = ROOT / "tests/commands/version.c"


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("make", "-C", ROOT, "install", f"BUILD={build.folder}", f"PREFIX={folder}/first place", timeout=3600)
    return (folder / "first place").rename(folder / "moved")


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script, with the installation first on PATH, in a folder that holds version.c."""
    shutil.copy(VERSION, tmp_path)
    variables = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PREFIX": str(prefix)}
    return lambda script: run("bash", "-ec", script, env=variables, cwd=tmp_path, timeout=300).stdout


def expect_a_working_program(shell, prefix, path):
    assert shell(f"mpirun -n 2 {path}").startswith("2 ranks on Dunlin")
    assert shell(f"realpath $(ldd {path} | awk '/libmpi/ {{ print $3 }}')") == f"{prefix}/lib/libmpi_abi.so.1\n"


def test_nothing_points_back_at_the_build_tree(shell, prefix, build):
    shell("mpicc version.c")
    expect_a_working_program(shell, prefix, "./a.out")
    assert str(build.folder) not in shell("cd $PREFIX; readelf -d lib/*.so* lib/dunlin/*.so*; find -type l -ls")
    assert f"Prefix:      {prefix}\n" in shell("dunlin info")


def test_everything_is_installed_for_every_user(prefix, build):
    def describe(top):
        paths = (path for folder in ("bin", "include", "lib", "share") for path in (top / folder).rglob("*"))
        return {
            path.relative_to(top): path.readlink() if path.is_symlink() else os.access(path, os.X_OK)
            for path in paths
            if path.suffix != ".stub"  # only the linker reads these
        }

    assert describe(prefix) == describe(build.folder)
    assert (prefix / "lib/dunlin/mpich/lib/libmpi.so.12.stub").exists()
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in prefix.rglob("*"))


def test_the_demo_needs_no_checkout(shell):
    assert "correct" in shell("mpicc $PREFIX/share/doc/dunlin/examples/heat.c -lm && mpirun -n 2 ./a.out 50 100")


def test_a_prefix_may_hold_a_space(prefix, tmp_path):
    spaced = shutil.copytree(prefix, tmp_path / "a b", symlinks=True)
    run("sh", "-c", run(spaced / "bin/mpicc", "-show", VERSION).stdout, cwd=tmp_path)
    assert run(spaced / "bin/mpiexec", "-n", 2, tmp_path / "a.out").stdout.startswith("2 ranks on Dunlin")


def test_cmake_finds_it(shell, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C CXX)\nfind_package(MPI 5.0 REQUIRED)\n"
        "add_executable(version version.c)\ntarget_link_libraries(version MPI::MPI_C)\n"
    )
    assert f"Found MPI_CXX: {prefix}/lib/libmpi_abi.so" in shell("cmake -G Ninja -B out && ninja -C out")
    expect_a_working_program(shell, prefix, "out/version")


@needs("gfortran")
def test_cmake_finds_it_for_fortran(shell, prefix, tmp_path):
    if not (prefix / "bin/mpifort").exists():
        pytest.skip("needs a build with Fortran")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user Fortran)\nfind_package(MPI REQUIRED)\n"
        'message(STATUS "has ${MPI_Fortran_HAVE_F77_HEADER} ${MPI_Fortran_HAVE_F90_MODULE} "\n'
        '"${MPI_Fortran_HAVE_F08_MODULE}")\n'
    )
    output = shell("cmake -G Ninja -B out")
    assert f"Found MPI_Fortran: {prefix}/lib/" in output
    assert "has TRUE TRUE TRUE" in output


@needs("meson")
@pytest.mark.parametrize(
    ("method", "variables"), [("config-tool", ""), ("auto", "PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig")]
)
def test_meson_finds_it(shell, prefix, tmp_path, method, variables):
    (tmp_path / "meson.build").write_text(
        "project('user', 'c')\n"
        f"executable('version', 'version.c', dependencies: dependency('mpi', method: '{method}'))\n"
    )
    shell(f"{variables} meson setup out && ninja -C out")
    expect_a_working_program(shell, prefix, "out/version")


@needs("autoconf")
def test_autoconf_finds_it(shell, prefix, tmp_path):
    (tmp_path / "configure.ac").write_text(
        "AC_INIT([user], [1])\nAC_PROG_CC([mpicc])\nAC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no MPI])])\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    (tmp_path / "Makefile.in").write_text("CC = @CC@\n")
    shell("autoconf && ./configure && make version")
    expect_a_working_program(shell, prefix, "./version")


def test_pkg_config_finds_it(shell, prefix):
    shell("cc version.c $(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs dunlin)")
    expect_a_working_program(shell, prefix, "./a.out")


@needs("modulecmd")
def test_the_module_puts_it_on_the_path(shell, prefix):
    load = 'PATH=/usr/bin; eval "$(MODULEPATH=$PREFIX/share/modulefiles modulecmd bash load dunlin)"'
    assert shell(f"{load}; command -v mpirun") == f"{prefix}/bin/mpirun\n"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("mpirun -n 2 --host", "--hostfile"),
        ("mpirun --mca on_d", "on_deadlock"),
        ("dunlin do", "doctor"),
        ("dunlin doctor --h", "--hostfile"),
    ],
)
def test_the_shell_completes_options_settings_and_commands(shell, typed, expected):
    words = typed.split()
    call = f"_dunlin_complete {words[0]} {words[-1]} {words[-2]}"
    script = f"COMP_WORDS=({typed}); COMP_CWORD={len(words) - 1}; {call}; echo ${{COMPREPLY[*]}}"
    assert shell(f". $PREFIX/share/bash-completion/completions/mpirun; {script}") == f"{expected}\n"


@needs("lowdown")
def test_the_commands_have_man_pages(prefix):
    for command in ("mpirun", "mpiexec", "mpicc", "dunlin"):
        page = (prefix / f"share/man/man1/{command}.1").read_text()
        assert command in page.partition("NAME")[2].partition("DESCRIPTION")[0]
        assert ".TS" not in page


@needs("dpkg-shlibdeps")
def test_the_package_works_and_takes_no_name_of_another_mpi(build, tmp_path):
    run("make", "-C", ROOT, "deb", f"BUILD={build.folder}", timeout=3600)
    package = max(build.folder.glob("dunlin_*.deb"), key=os.path.getmtime)
    assert "libhwloc" in run("dpkg-deb", "-f", package, "Depends").stdout
    run("dpkg-deb", "-x", package, tmp_path)
    assert all("dunlin" in str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_symlink())
    run("dpkg-deb", "-e", package, tmp_path / "scripts")
    (tmp_path / "var/lib/dpkg/alternatives").mkdir(parents=True)
    (tmp_path / "etc/alternatives").mkdir(parents=True)
    for link in list((tmp_path / "usr/bin").iterdir()):
        target = f"{tmp_path}{link.readlink()}"
        link.unlink()
        link.symlink_to(target)
    in_root = {"DPKG_ROOT": str(tmp_path)}
    run(tmp_path / "scripts/postinst", "configure", env=in_root)
    assert "Priority: 10" in run("update-alternatives", "--query", "mpirun", env=in_root).stdout
    assert str((tmp_path / "etc/alternatives/mpicxx").readlink()) == "/usr/bin/mpicxx.dunlin"
    run(tmp_path / "scripts/prerm", "remove", env=in_root)
    assert list((tmp_path / "etc/alternatives").iterdir()) == []
    completion = (tmp_path / "usr/share/bash-completion/completions/mpirun.dunlin").readlink()
    run("bash", "-ec", f". {tmp_path}{completion}; complete -p mpirun.dunlin mpiexec.dunlin")
    run(tmp_path / "opt/dunlin/bin/mpicc", VERSION, cwd=tmp_path)
    assert run(tmp_path / "opt/dunlin/bin/mpirun", "-n", 2, tmp_path / "a.out").stdout.startswith("2 ranks on Dunlin")
