"""mpirun --record, --replay and --shuffle."""

import struct

import pytest
from harness import NO_SHARED_MEMORY, line_of
from reports import QUICK, says

SOURCE = "check/racy.c"


@pytest.fixture
def racy(mpirun, program):
    return lambda *options, end="finish", ranks=4, **more: mpirun(*options, "-n", ranks, program(SOURCE), end, **more)


@pytest.mark.sanitized
@pytest.mark.parametrize("end", ["finish", "crash"])
def test_a_replay_takes_the_recorded_path_on_another_network(racy, tmp_path, end):
    recorded = racy("--shuffle", 1, "--record", tmp_path / "run", end=end, check=end == "finish")
    replayed = racy(*NO_SHARED_MEMORY, "--replay", tmp_path / "run", end=end, check=end == "finish")
    assert len(recorded.stdout.splitlines()) == 20
    assert replayed.stdout == recorded.stdout


def test_a_replay_that_diverges_says_where(racy, tmp_path):
    racy("--record", tmp_path / "run")
    report = racy("--replay", tmp_path / "run", end="differently", check=False).stderr
    says(report, ["diverges", "MPI_Iprobe", "MPI_Finalize"], [line_of(SOURCE, "one more probe")])


def test_a_file_that_does_not_fit_is_refused_and_kept(racy, tmp_path):
    file = tmp_path / "run"
    file.write_text("notes")
    assert "will not overwrite" in racy("--record", file, check=False).stderr
    assert file.read_text() == "notes"
    assert "is not a recording" in racy("--replay", file, check=False).stderr
    file.write_bytes(b"Dunlin recording" + struct.pack("<4i", 1, 9, 0, 1))
    assert "of 9 ranks, and this job has 4" in racy("--replay", file, check=False).stderr
    file.write_bytes(b"Dunlin recording" + struct.pack("<4i", 2, 4, 0, 1))
    assert "of format 2" in racy("--replay", file, check=False).stderr


def test_shuffling_finds_a_program_that_counts_on_buffering(mpirun, program):
    job = mpirun("--shuffle", 1, "-n", 16, program("check/wrong.c"), "buffering", env=QUICK, check=False)
    assert "deadlock" in job.stderr
