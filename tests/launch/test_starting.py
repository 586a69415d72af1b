"""What ranks find when they start on one host."""

import os
import sys
from pathlib import Path

import pytest
from greetings import HERE, hellos
from harness import run, sorted_lines
from running import Running

pytestmark = pytest.mark.sanitized


def test_ranks_started_by_env_without_an_environment_are_still_one_job(mpirun, rank):
    assert sorted_lines(mpirun("-n", 2, "env", "-u", "X", "-i", "A=b", rank)) == hellos(HERE, HERE)
    assert sorted_lines(mpirun("-n", 2, "env", "-i", "-S", f"A=b {rank}")) == hellos(HERE, HERE)
    assert "CLEARED" not in mpirun("-n", 1, "-x", "CLEARED=1", "env", "-i", "env").stdout


def test_more_ranks_than_cores_run_without_a_word(mpirun, rank):
    size = 2 * os.cpu_count() + 1
    done = mpirun("-n", size, rank)
    assert (sorted_lines(done), done.stderr) == (hellos(*[HERE] * size), "")


def test_programs_of_one_job_know_their_numbers(mpirun, rank):
    assert sorted_lines(mpirun("-n", 1, rank, ":", "-n", 2, rank)) == hellos(HERE, HERE, HERE, apps=[0, 1, 1])


def test_a_program_alone_is_a_job_of_one_rank(rank):
    assert sorted_lines(run(rank)) == hellos(HERE)


def test_a_program_that_a_rank_starts_is_a_job_of_one_rank(mpirun, rank):
    assert sorted_lines(mpirun("-n", 2, rank, "run", rank)) == hellos(HERE)


def test_a_rank_may_sit_behind_a_wrapper_that_closes_descriptors(mpirun, rank):
    wrapper = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], close_fds=True))"
    assert sorted_lines(mpirun("-n", 2, "env", sys.executable, "-c", wrapper, rank)) == hellos(HERE, HERE)


def test_a_script_may_run_one_mpi_program_after_another(mpirun, rank):
    assert sorted_lines(mpirun("-n", 3, "sh", "-c", '"$0" && "$0" && "$0"', rank)) == sorted(
        3 * hellos(HERE, HERE, HERE)
    )


def test_scripts_find_the_variables_of_other_launchers(mpirun):
    ranks = "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_NODE_RANK PMI_RANK MPI_LOCALRANKID"
    sizes = "OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE PMI_SIZE MPI_LOCALNRANKS"
    script = "echo " + " ".join(f"${name}" for name in f"{ranks} {sizes}".split())
    assert sorted_lines(mpirun("-n", 2, "sh", "-c", script)) == ["0 0 0 0 0 2 2 2 2", "1 1 1 1 1 2 2 2 2"]


def test_ranks_get_no_descriptors_or_signal_settings_of_ours(mpirun):
    assert mpirun("-n", 1, "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    masks = mpirun("-n", 1, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout.split()[1::2]
    ordinary_signals = 0x7FFFFFFE  # but SIGHUP, which nohup may have us ignore
    assert [int(mask, 16) & ordinary_signals for mask in masks] == [0, 0]


def test_a_program_in_the_working_directory_is_found(mpirun, tmp_path):
    (tmp_path / "only-here").write_text("echo found\n")
    (tmp_path / "only-here").chmod(0o755)
    assert mpirun("-n", 1, "only-here", cwd=tmp_path).stdout == "found\n"


def test_a_program_is_found_in_a_path_that_ranks_do_not_get(mpirun, tmp_path):
    (tmp_path / "only-there").symlink_to("/bin/sh")
    done = mpirun("-genvnone", "-n", 1, "only-there", "-c", "echo found", env={"PATH": str(tmp_path)})
    assert done.stdout == "found\n"


def test_a_spawned_job_keeps_to_its_parents_hosts_despite_hydras_variable(mpirun, rank, tmp_path):
    (tmp_path / "hosts").write_text("other:2\n")
    variables = {"HYDRA_HOST_FILE": str(tmp_path / "hosts"), "DUNLIN_REMOTE_SHELL": "false"}
    assert sorted_lines(mpirun("-H", "localhost", rank, "spawn", 1, env=variables)) == hellos(HERE)


def test_a_spawned_job_gets_its_variables_and_the_parents_labels(mpirun, rank):
    assert sorted_lines(mpirun("-l", "-n", 1, rank, "spawn", 1)) == [f"[0] {hellos(HERE)[0]}"]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["no-such-program"], 127, "no such program"),
        (["./missing"], 127, "No such file"),
        (["./plain"], 126, "Permission denied"),
        (["./script"], 127, "interpreter"),
        (["--wdir", "/no/such/folder", "true"], 1, "/no/such/folder"),
    ],
)
def test_a_program_that_cannot_start_is_reported_once(mpirun, tmp_path, words, status, cause):
    (tmp_path / "plain").touch()
    (tmp_path / "script").write_text("#!/no/such/shell\n")
    (tmp_path / "script").chmod(0o755)
    done = mpirun("-n", 3, *words, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert cause in done.stderr


def test_only_the_launcher_raises_its_limit_on_open_files(launcher):
    done = run("sh", "-c", 'ulimit -Sn 40; exec "$0" -n 30 sh -c "ulimit -Sn"', launcher)
    assert done.stdout == "40\n" * 30


def test_a_hard_limit_on_open_files_is_named(launcher):
    done = run("sh", "-c", 'ulimit -n 40; exec "$0" -n 30 true', launcher, check=False)
    assert done.returncode == 1
    assert "ulimit -n" in done.stderr


def test_a_daemon_that_dies_says_why_once(launcher):
    done = run("sh", "-c", 'ulimit -f 1; exec "$0" -n 2 true', launcher, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "cannot create shared memory: File too large; raise the limit of ulimit -f" in done.stderr


def test_a_job_on_one_host_has_one_ip_socket_which_listens_on_loopback(launcher, rank, tmp_path):
    with Running(launcher, "-n", 2, rank, "stay", tmp_path / "never") as job:
        processes = {job.pid, *sum(job.read_processes(2), [])}
        files = [file for process in processes for file in Path(f"/proc/{process}/fd").iterdir()]
        sockets = [file for file in files if file.is_socket()]
        (inode,) = (file.stat().st_ino for file in sockets if os.getxattr(file, "system.sockprotoname")[:4] != b"UNIX")
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    assert [row[1][:8] for row in rows if row[9] == str(inode)] == ["0100007F"]


@pytest.mark.root
def test_another_user_cannot_join(mpirun):
    knock = (
        "import os, socket; os.setuid(65534); s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('\\0' + os.environ['DUNLIN_JOB_SOCKET']); print(s.recv(100))"
    )
    assert mpirun("-n", 1, sys.executable, "-c", knock).stdout == "b''\n"


def test_a_library_of_another_version_is_turned_away(mpirun):
    hello = (
        "import os, socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.connect('\\0' + os.environ['DUNLIN_JOB_SOCKET']); s.send(bytes(8) + b'99.0'); print(s.recv(200)[8:])"
    )
    assert "the program loaded Dunlin 99.0" in mpirun("-n", 1, sys.executable, "-c", hello).stdout
