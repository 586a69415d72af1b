"""`mpicc --abi` builds on libraries that were built with the other MPIs, and a mixture of ABIs is refused."""

import shlex
import shutil

import pytest
from harness import run

LIBRARY = """
#include <mpi.h>
int sum_of_ranks(MPI_Comm comm) {
    int rank, sum;
    MPI_Comm_rank(comm, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}
"""
PROGRAM = """
#include <mpi.h>
#include <stdio.h>
int sum_of_ranks(MPI_Comm comm);
int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
    printf("%d on %.6s\\n", sum_of_ranks(MPI_COMM_WORLD), version);
    return MPI_Finalize();
}
"""
TYPES = "Comm Group Datatype Op Info Errhandler Request Message Win File Status Aint Fint T_enum"
TYPES += " T_cvar_handle T_pvar_handle T_pvar_session"


@pytest.fixture(scope="module", params=["openmpi", "mpich"])
def family(request):
    if not shutil.which(f"mpicc.{request.param}"):
        pytest.skip(f"needs mpicc.{request.param}")
    return request.param


@pytest.fixture(scope="module")
def site(family, tmp_path_factory):
    """A folder with main.c, and with libsum.so and sum.o from the other MPI's wrapper."""
    folder = tmp_path_factory.mktemp(family)
    (folder / "main.c").write_text(PROGRAM)
    run(f"mpicc.{family}", "-fPIC", "-c", "-xc", "-", "-o", folder / "sum.o", input=LIBRARY)
    run(f"mpicc.{family}", "-shared", folder / "sum.o", "-o", folder / "libsum.so")
    return folder


@pytest.fixture
def mpicc(build):
    return build.path("bin/mpicc")


def using(site):
    return (site / "main.c", "-L", site, "-lsum", f"-Wl,-rpath,{site}")


def test_a_program_on_a_system_library_runs_on_dunlin_with_and_without_mpirun(mpicc, mpirun, family, site, tmp_path):
    run(mpicc, f"--abi={family}", *using(site), cwd=tmp_path)
    assert mpirun("-n", 3, tmp_path / "a.out").stdout == "3 on Dunlin\n" * 3
    assert run(tmp_path / "a.out").stdout == "0 on Dunlin\n"


def test_a_program_names_every_soname_that_a_library_may_need(mpicc, family, site, tmp_path):
    run(mpicc, f"--abi={family}", *using(site), cwd=tmp_path)
    needed = run("readelf", "-d", tmp_path / "a.out").stdout
    wanted = {"openmpi": ("libmpi.so.40", "libmpi_cxx.so.40"), "mpich": ("libmpi.so.12", "libmpich.so.12")}
    assert [soname for soname in wanted[family] if f"[{soname}]" not in needed] == []


def test_c_plus_plus_mangles_the_types_as_with_the_other_mpis_header(build, family, tmp_path):
    types = TYPES.split() + ["Offset", "Count"] * (family == "openmpi")  # MPICH's releases disagree on these

    def symbols(*wrapper):
        source = "#include <mpi.h>\n" + "".join(f"void take_{name}(MPI_{name} *) {{}}\n" for name in types)
        run(*wrapper, "-c", "-xc++", "-", "-o", tmp_path / "types.o", input=source)
        return [name for name in run("nm", tmp_path / "types.o").stdout.split() if "take_" in name]

    theirs = symbols(f"mpicxx.{family}", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX")
    assert len(theirs) == len(types)
    assert symbols(build.path("bin/mpicxx"), f"--abi={family}") == theirs


@pytest.mark.parametrize(
    ("abi", "configured", "condition"),
    [
        ("openmpi", "", "OPEN_MPI && OMPI_MAJOR_VERSION == 5"),
        ("openmpi", "PETSC_HAVE_OMPI_MAJOR_VERSION 4", "OMPI_MAJOR_VERSION == 4"),
        ("openmpi", "PETSC_PKG_OPENMPI_VERSION_MAJOR 4", "OMPI_MAJOR_VERSION == 4"),
        ("mpich", "", "MPICH && MPICH_NUMVERSION >= MPICH_CALC_VERSION(5, 0, 0, 0, 0)"),
        ("mpich", "PETSC_PKG_MPICH_NUMVERSION 40002300", "MPICH_NUMVERSION == 40002300"),
        ("standard", "PETSC_HAVE_OMPI_MAJOR_VERSION 4", "!defined OMPI_MAJOR_VERSION && !defined MPICH"),
    ],
)
def test_the_header_has_the_version_that_petsc_was_built_with(mpicc, abi, configured, condition, tmp_path):
    for name in ("petscconf.h", "petscpkg_version.h") if configured else ():
        (tmp_path / name).write_text(f"#define {configured}\n")
    source = f"#include <mpi.h>\n#if {condition}\nit_holds\n#endif\n"
    assert "it_holds" in run(mpicc, f"--abi={abi}", "-I", tmp_path, "-E", "-", input=source).stdout


def test_a_mixture_is_refused_at_link_time_with_the_library_and_the_flag(mpicc, family, site, tmp_path):
    for abi in {"standard", "openmpi", "mpich"} - {family}:
        done = run(mpicc, f"--abi={abi}", *using(site), "-o", tmp_path / "mixed", check=False)
        assert done.returncode and "libsum.so was built for" in done.stderr and f"--abi={family}" in done.stderr
        assert not (tmp_path / "mixed").exists()


def test_an_old_program_that_the_compiler_did_not_write_is_left_alone(mpicc, family, site, tmp_path):
    run(f"mpicc.{family}", *using(site), cwd=tmp_path)
    (tmp_path / "options").write_text(f"-c {site}/main.c")
    run(mpicc, "@options", cwd=tmp_path)
    assert (tmp_path / "a.out").exists()


def test_a_mixture_that_no_wrapper_linked_is_refused_at_the_start(mpicc, mpirun, family, site, tmp_path):
    flags = [word for query in ("compile", "link") for word in shlex.split(run(mpicc, f"--showme:{query}").stdout)]
    run("cc", *using(site), *flags, "-o", tmp_path / "mixed")
    for done in (run(tmp_path / "mixed", check=False), mpirun("-n", 1, tmp_path / "mixed", check=False)):
        assert done.returncode and "libsum.so was built for" in done.stderr
        assert f"Rebuild mixed with mpicc --abi={family}" in done.stderr


def test_an_object_file_of_another_abi_is_named_at_link_time_or_at_its_first_handle(mpicc, family, site, tmp_path):
    done = run(mpicc, site / "main.c", site / "sum.o", cwd=tmp_path, check=False)
    if family == "mpich":
        done = run(tmp_path / "a.out", check=False)
    assert done.returncode and f"--abi={family}" in done.stderr


def test_a_makefiles_own_lmpi_means_dunlin(mpicc, site, tmp_path):
    run(mpicc, site / "main.c", "-xc", "-", "-lmpi", cwd=tmp_path, input=LIBRARY)
    assert run(tmp_path / "a.out").stdout == "0 on Dunlin\n"


def test_cmake_follows_the_variable(build, family, site, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(MPI REQUIRED)\n"
        f"add_executable(main {site}/main.c)\ntarget_link_libraries(main {site}/libsum.so MPI::MPI_C)\n"
    )
    run(
        "cmake", "-GNinja", f"-DMPI_C_COMPILER={build.path('bin/mpicc')}", ".", cwd=tmp_path, env={"DUNLIN_ABI": family}
    )
    run("ninja", cwd=tmp_path)
    done = run(tmp_path / "main", env={"DUNLIN_ABI": family})
    assert (done.stdout, done.stderr) == ("0 on Dunlin\n", "")


def test_pkg_config_has_a_folder_for_each_abi(build, family, site, tmp_path):
    search = {"PKG_CONFIG_PATH": str(build.path(f"lib/dunlin/{family}/lib/pkgconfig"))}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "mpi", env=search).stdout)
    run("cc", *using(site), *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "0 on Dunlin\n"


def test_the_option_wins_over_the_variable_and_an_unknown_abi_is_refused(mpicc):
    def libraries(*options, variable):
        return run(mpicc, *options, "--showme:libs", env={"DUNLIN_ABI": variable}, check=False)

    assert libraries(variable="OpenMPI").stdout == "mpi\n"
    assert libraries("--abi=standard", variable="openmpi").stdout == "mpi_abi\n"
    refused = libraries(variable="lam")
    assert refused.returncode and "DUNLIN_ABI is 'lam'" in refused.stderr
