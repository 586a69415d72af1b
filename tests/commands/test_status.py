"""Whose jobs `dunlin status` sees, and by which ids. The test network keeps other jobs out of sight."""

import shutil
import tempfile
from pathlib import Path

import pytest
from running import wait_until

pytestmark = pytest.mark.root
IN_SLURM = {"SLURM_JOB_ID": "900000007", "SLURM_ARRAY_JOB_ID": "900000005", "SLURM_ARRAY_TASK_ID": "2"}


def as_user(number):
    return "setpriv", f"--reuid={number}", f"--regid={number}", "--clear-groups", "env", "HOME=/"


@pytest.fixture
def public(build):
    """An installation that every user can run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for name in ("bin/mpirun", "bin/dunlin", "lib/libdunlin_loader.so"):
            (Path(folder) / name).parent.mkdir(exist_ok=True)
            shutil.copy(build.path(name), Path(folder) / name)
        yield Path(folder)


def test_root_sees_every_users_job_also_by_its_batch_id(two_hosts, public):
    def status(*words, user=0):
        return two_hosts.run(*as_user(user), public / "bin/dunlin", "status", *words, check=False).stdout

    command = *as_user(65534), public / "bin/mpirun", "--wdir", "/", "-n", 2, "cat"
    with two_hosts.running(*command, env=IN_SLURM) as job:
        assert wait_until(status, "root sees the job").startswith(f"nobody's job {job.pid}: cat")
        for name in (job.pid, "900000007", "900000005_2"):
            assert "in batch job 900000007\n  rank" in status(name)
        assert status("90000000") == status(user=65533) == status(job.pid, user=65533) == ""
        assert status(user=65534).startswith(f"job {job.pid}: ")
        assert job.finish().returncode == 0


def test_a_host_that_has_only_ranks_shows_those(two_hosts, launcher, build):
    def status():
        return two_hosts.run(build.command("dunlin"), "status", host="node2", check=False).stdout

    with two_hosts.running(launcher, "--stdin", "all", "-H", "node1,node2:2", "cat") as job:
        heading, *rows = wait_until(status, "node2 shows the job").splitlines()
        assert "this host's part of cat" in heading
        assert [row.split()[:4] for row in rows] == [["ranks", "1-2", "on", "node2"]]
        assert job.finish().returncode == 0
