"""mpirun --check."""

import pytest
from harness import NO_SHARED_MEMORY, line_of, run
from reports import QUICK, says

SOURCE = "check/wrong.c"
FINDINGS = {
    "types": (["value 2 is sent as MPI_FLOAT, and received as MPI_INT"], ["sends a record", "receives ints"]),
    "changed": (["send buffer was changed"], ["starts a scan", "waits for the scan"]),
    "changed_receive": (["receive buffer was changed"], ["starts a receive"]),
    "overlap": (["buffers overlap"], ["first receive", "second receive"]),
    "too_small": (["spans 200 bytes, but its heap block", "28 bytes, but the variable 'ints' ends after 16"], []),
    "buffering": (["only if MPI buffers this send"], ["sends first"]),
    "two_communicators": (["only if this collective returns before"], ["broadcasts in turn"]),
    "order": (["in different orders"], ["barrier first", "broadcast"]),
    "gathered_types": (["sent as MPI_FLOAT, and received as MPI_INT"], []),
    "conflict": (["conflict at byte 12 of the window of rank 0"], ["puts", "gets"]),
    "stored": (["a write to byte 12 of the window of rank 0", "only for the same type"], ["reads what is stored"]),
    "too_soon": (["a ready send starts before", "send buffer was"], ["is not awaited yet", "puts with a request"]),
    "thread": (["which MPI_THREAD_SINGLE forbids"], ["in a thread"]),
    "unfinished": (["a request is never completed", "never receives a message"], ["never finished"]),
}


@pytest.mark.parametrize("mistake", FINDINGS)
def test_a_mistake_is_named_with_its_lines(mpirun, program, mistake):
    job = mpirun("--check", "-n", 3, program(SOURCE), mistake, env=QUICK, check=False)
    texts, comments = FINDINGS[mistake]
    says(job.stderr, *([text] for text in texts), *([line_of(SOURCE, comment)] for comment in comments))
    assert job.returncode == 1


def test_a_finding_is_given_once_for_any_abi(mpirun, program, abi):
    job = mpirun("--check", *NO_SHARED_MEMORY, "-n", 3, program(SOURCE, abi), "changed", check=False)
    assert job.stderr.count("error:") == 1


def test_a_program_without_mpirun_fails_by_itself(program):
    assert run(program(SOURCE), "overlap", env={"DUNLIN_CHECK": "1"}, check=False).returncode == 1


def test_local_variables_are_found_by_their_debug_information(mpirun, build, tmp_path):
    (tmp_path / "local.c").write_text("""#include <mpi.h>
#include <stdlib.h>
int main(void) {
    int few[3] = {0};
    struct { char mark; double value; } *record = malloc(50 * sizeof *record);
    MPI_Datatype packed;
    MPI_Win window;
    MPI_Init(0, 0);
    MPI_Bcast(few + 1, 3, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Bcast(few, 3, MPI_FLOAT, 0, MPI_COMM_WORLD);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1}, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &packed);
    MPI_Type_commit(&packed);
    MPI_Bcast(record, 1, packed, 0, MPI_COMM_WORLD);
    MPI_Win_create(record, 16, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    free(record);
    MPI_Win_free(&window);
    return MPI_Finalize();
}""")
    run(build.path("bin/mpicc"), "-g", "local.c", cwd=tmp_path)
    report = mpirun("--check", "-n", 1, tmp_path / "a.out", check=False).stderr
    says(report, ["12 bytes, but the variable 'few' ends after 8"])
    says(report, ["MPI_FLOAT at byte 0, but the variable 'few' holds int"])
    says(report, ["error: the datatype has MPI_DOUBLE at byte 1, but the variable 'record' points to padding"])
    says(report, ["note: a window's memory was freed"])


def test_a_leak_is_only_a_note(mpirun, program):
    report = mpirun("--check", "-n", 3, program(SOURCE), "leak").stderr
    says(report, ["note: a communicator is never freed"], [line_of(SOURCE, "leaks")])


@pytest.mark.sanitized
def test_a_correct_program_draws_nothing(mpirun, program):
    assert mpirun("--check", "-n", 3, program(SOURCE), "innocent", env=QUICK).stderr == ""
