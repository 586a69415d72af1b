"""Starting and ending MPI, and fatal errors."""

import re
import shutil
import sys

import pytest
from harness import NO_SHARED_MEMORY, UCX, run


@pytest.fixture(scope="module")
def lifecycle(program):
    return program("comm/lifecycle.c")


@pytest.mark.parametrize(
    ("scenario", "ranks", "message"),
    [
        ("too_early", 1, r"MPI_Barrier .*before MPI_Init"),
        ("too_late", 1, r"MPI_Barrier .*after MPI_Finalize"),
        ("twice", 1, r"MPI_Init .*already been initialised"),
        ("bad_colour", 3, r"rank 2 on \S+ MPI_Comm_split failed with MPI_ERR_ARG: the colour is -7"),
        ("lone_duplicate", 2, r"(?=.*MPI_Barrier).*disagree"),
    ],
)
def test_a_fatal_error_is_told_once_with_its_call_and_cause(mpirun, lifecycle, scenario, ranks, message):
    done = mpirun("-n", ranks, lifecycle, scenario, check=False)
    assert done.returncode != 0
    assert re.search(message, done.stderr, re.DOTALL)
    assert done.stderr.count("dunlin:") == 1


@pytest.mark.parametrize("mistake", ["argument", "rank"])
def test_a_handler_that_was_never_set_follows_the_worlds_only_for_mpich(mpirun, program, abi, mistake):
    done = mpirun("-n", 1, program("comm/lifecycle.c", abi), "unset_handler", mistake, check=False)
    is_fatal = abi != "mpich"
    assert (done.returncode != 0, "failed with MPI_ERR_" in done.stderr) == (is_fatal, is_fatal)


def test_members_that_meet_under_different_tags_are_a_deadlock(mpirun, lifecycle):
    done = mpirun("-n", 2, lifecycle, "different_tags", check=False)
    assert all(word in done.stderr for word in ("deadlock", "MPI_Comm_create_group", "tag 40", "tag 41"))


@pytest.mark.parametrize(("code", "status"), [(42, 42), (0, 1), (256, 1)])
def test_abort_never_looks_like_success(mpirun, lifecycle, code, status):
    done = mpirun("-n", 2, lifecycle, "aborts", code, check=False)
    assert done.returncode == status
    assert re.search(rf"rank 1 .*MPI_Abort .*code {code} .*\n.*called at \S*lifecycle.c:\d+", done.stderr)


def test_finalize_deletes_the_newest_attribute_first_while_mpi_works(mpirun, lifecycle):
    assert mpirun("-n", 3, lifecycle, "farewells").stdout == "newer 3 0\nolder 3 0\n"


def test_the_initial_handler_can_be_set_by_a_setting_or_a_tool(lifecycle):
    assert run(lifecycle, "bad_colour", env={"DUNLIN_INITIAL_ERRHANDLER": "mpi_errors_return"}).stdout == "returned 1\n"
    assert run(lifecycle, "set_by_tool").stdout == "returned 1\n"


def test_the_initial_handler_gets_errors_before_mpi_init(mpirun, lifecycle):
    done = mpirun("--initial-errhandler", "mpi_errors_return", "-n", 1, lifecycle, "early_error")
    assert done.stdout == "returned 1\n"


@pytest.mark.parametrize("network", [(), NO_SHARED_MEMORY], ids=["host", "tcp"])
def test_init_waits_for_every_rank(mpirun, lifecycle, network, tmp_path):
    mpirun(*network, "-n", 3, lifecycle, "late_for_init", cwd=tmp_path)


@pytest.mark.parametrize("network", [(), NO_SHARED_MEMORY, NO_SHARED_MEMORY + UCX], ids=["host", "tcp", "ucx"])
def test_session_init_waits_for_no_rank(mpirun, lifecycle, network, tmp_path):
    assert mpirun(*network, "-n", 3, lifecycle, "local_session", "world", cwd=tmp_path).stdout == "3\n" * 3


@pytest.mark.root
def test_session_init_waits_for_no_rank_on_another_host(two_hosts, launcher, lifecycle, tmp_path):
    done = two_hosts.run(launcher, "-H", "node1,node2", lifecycle, "local_session", "session", cwd=tmp_path)
    assert done.stdout == "2\n" * 2


@pytest.mark.parametrize("network", [(), NO_SHARED_MEMORY], ids=["host", "tcp"])
@pytest.mark.parametrize("extent", ["alone", "session"])
def test_a_session_needs_only_the_ranks_that_it_uses(mpirun, lifecycle, network, extent, tmp_path):
    programs = ("-n", 1, lifecycle, "local_session", extent, ":", "-n", 1, "true")
    done = mpirun(*network, *programs, cwd=tmp_path, check=False)
    assert (done.returncode != 0, "deadlock" in done.stderr) == (extent == "session",) * 2


def test_libraries_loaded_after_mpi_init_share_its_fortran_sentinels(build):
    script = f"""if True:
        import ctypes
        mpi = ctypes.CDLL("{build.path("lib/dunlin/libmpi.so.40")}", ctypes.RTLD_LOCAL)
        mpi.MPI_Init(None, None)
        for scope in mpi, ctypes.CDLL(None):
            print(ctypes.addressof(ctypes.c_int.in_dll(scope, "mpi_fortran_in_place_")))
        mpi.MPI_Finalize()"""
    own, everyones = run(sys.executable, "-c", script).stdout.split()
    assert own == everyones


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_starting_and_ending_is_clean_under_valgrind(mpirun, lifecycle):
    done = mpirun("-n", 2, "valgrind", "-q", "--leak-check=full", "--error-exitcode=1", lifecycle, "start")
    assert done.stderr == ""
