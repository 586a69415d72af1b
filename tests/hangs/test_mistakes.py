"""What is said of a wrong program when no option asks for it."""

import pytest
from harness import line_of, run
from reports import says

SOURCE = "hangs/mistakes.c"
PYTHON = "/usr/bin/python3"


@pytest.fixture
def mistakes(program):
    return program(SOURCE)


def test_a_fatal_error_gives_the_line_and_its_callers(failure, mistakes):
    lines = ["called at", line_of(SOURCE, "the wrapper"), "from", line_of(SOURCE, "its caller")]
    says(failure("-n", 2, mistakes, "bad_rank"), ["MPI_Send failed"], lines)
    says(run(mistakes, "bad_rank", check=False).stderr, lines)


def test_finalize_warns_of_what_is_left(mpirun, mistakes):
    says(
        mpirun("-n", 2, mistakes, "unfinished").stderr,
        ["rank 1 holds an unreceived message from rank 0 with tag 5"],
        ["rank 1 has not completed MPI_Irecv from rank 0, tag 6"],
    )


def test_a_reduction_needs_one_kind_of_number(failure, mpirun, mistakes):
    says(failure("-n", 2, mistakes, "types"), ["disagree about the datatype"], ["MPI_LONG"], ["MPI_DOUBLE"])
    assert mpirun("-n", 2, mistakes, "equivalent_types").stderr == ""


@pytest.mark.parametrize(
    ("mistake", "calls"), [("constructor", ("Comm_dup", "Comm_split")), ("fence", ("Win_fence", "Win_free"))]
)
def test_internal_collectives_are_named_after_the_programs_calls(failure, mistakes, mistake, calls):
    says(failure("-n", 2, mistakes, mistake), *([f"called MPI_{call}"] for call in calls))


def test_a_read_past_the_top_of_the_stack_is_no_overflow(failure, mistakes):
    report = failure("-n", 1, mistakes, "stack_top")
    assert "touched address" in report
    assert "overflow" not in report


@pytest.mark.parametrize("threads", [0, 1])
def test_python_lines_and_an_uncaught_exception_are_named(failure, build, tmp_path, threads):
    script = tmp_path / "job.py"
    script.write_text(f"""import ctypes, threading, time
mpi = ctypes.CDLL({str(build.path("lib/libmpi_abi.so"))!r}, ctypes.RTLD_GLOBAL)
world, rank = ctypes.c_void_p(0x101), ctypes.c_int()
mpi.MPI_Init(None, None)
ctypes.pythonapi.Py_AtExit(mpi.MPI_Finalize)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
for _ in range({threads}): threading.Thread(target=time.sleep, args=[999], daemon=True).start()
1 / rank.value
mpi.MPI_Barrier(world)
""")
    says(
        failure("-n", 2, PYTHON, script),
        ["rank 1", "MPI_Barrier", "job.py:9"],
        ["rank 0 is exiting because of an uncaught ZeroDivisionError at job.py:8"],
    )
