"""Which system calls reach the disk, and what works where a file system's locks do not."""

import pytest
from harness import NO_SHARED_MEMORY

SHARED_POINTER_TESTS = (
    "the_shared_pointer_gives_each_record_to_one_rank_and_needs_no_other_file",
    "ordered_and_shared_calls_follow_one_pointer_for_each_opening",
)


@pytest.fixture
def on_disk(build, mpirun, tmp_path):
    build.make("disk")

    def launch(*command, locks=None, options=()):
        variables = [f"LD_PRELOAD={build.folder}/tests/files/libdisk.so", *([f"LOCKS={locks}"] if locks else [])]
        return mpirun(*options, "-n", 3, "env", *variables, *command, cwd=tmp_path)

    return launch


@pytest.mark.parametrize("locks", [None, "none", "local"])
def test_strided_writes_are_sieved_only_where_all_ranks_see_the_locks(on_disk, program, locks):
    on_disk(program("files/calls.c"), "write_strided", locks=locks)


def test_closing_syncs_what_was_written_unless_the_file_is_scratch(on_disk, program):
    on_disk(program("files/calls.c"), "close_files")


@pytest.mark.parametrize(("locks", "options"), [("none", ()), ("local", NO_SHARED_MEMORY)])
def test_the_shared_pointer_works_without_locks(on_disk, program, locks, options):
    assert "ok: 2" in on_disk(program("mpi/file.c"), *SHARED_POINTER_TESTS, locks=locks, options=options).stdout
