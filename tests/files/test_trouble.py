"""A disk's failures reach every rank of a collective call, with the path and the cause."""

import os

import pytest
from harness import run
from network import network

RANKS = 3
WRITING_CALLS = 5


@pytest.fixture(scope="module")
def trouble(program):
    return program("files/trouble.c")


def expect_reports(result, count, path, cause):
    lines = result.stdout.splitlines()
    assert len(lines) == count
    assert all(str(path) in line and cause in line for line in lines), result.stdout


@pytest.mark.root
def test_a_full_disk_fails_every_kind_of_write(build, trouble, tmp_path):
    script = 'mount -t tmpfs -o size=64k tmpfs "$0" && cd "$0" && exec "$@"'
    job = [build.command("mpirun"), "-n", RANKS, trouble, "full_disk"]
    result = run("unshare", "--mount", "sh", "-c", script, tmp_path, *job)
    expect_reports(result, RANKS * WRITING_CALLS, tmp_path / "out.dat", "No space left on device")


@pytest.mark.sanitized
def test_a_short_write_goes_on_until_the_system_gives_a_cause(mpirun, trouble, tmp_path):
    result = mpirun("-n", RANKS, trouble, "limited_size", cwd=tmp_path)
    expect_reports(result, RANKS * WRITING_CALLS, tmp_path / "out.dat", "File too large")
    assert "at offset 10000" in result.stdout


@pytest.mark.sanitized
def test_a_failed_write_whose_request_was_freed_fails_the_next_sync_or_close(mpirun, trouble):
    result = mpirun("-n", RANKS, trouble, "free_failing_writes")
    expect_reports(result, RANKS * 2, "/dev/full", "No space left on device")


def test_nfs_finds_a_new_file_and_reports_a_failed_write_back_at_once(build, mpirun, trouble, tmp_path):
    build.make("nfs")
    as_client = ("env", f"LD_PRELOAD={build.folder}/tests/files/libnfs.so")
    result = mpirun("-n", RANKS, *as_client, trouble, "write_past_a_quota", cwd=tmp_path)
    expect_reports(result, RANKS * 4, tmp_path / "out.dat", "Disk quota exceeded")


def test_a_denied_permission_fails_the_opening(mpirun, trouble, tmp_path):
    (tmp_path / "out.dat").touch(0o400)
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = mpirun("-n", RANKS, *without_privilege, trouble, "denied_permission", cwd=tmp_path)
    expect_reports(result, RANKS, tmp_path / "out.dat", "Permission denied")


@pytest.mark.root
def test_a_folder_that_the_hosts_do_not_share_fails_the_opening(build, trouble):
    job = [build.command("mpirun"), "--host", "node1,node2", "--wdir", "/dev/shm", trouble, "unshared_folder"]
    with network(2) as hosts:
        result = hosts.run(*job)
    expect_reports(result, 2, "/dev/shm/out.dat", "do all ranks name one file")


def test_a_collective_write_that_other_ranks_skip_is_a_reported_deadlock(mpirun, trouble, tmp_path):
    result = mpirun("-n", 2, trouble, "write_without_the_others", cwd=tmp_path, check=False)
    assert result.returncode != 0
    for words in ("deadlock", f"MPI_Wait for rank 1 of the file {tmp_path}/out.dat"[:70], "MPI_File_close"):
        assert words in result.stderr
