"""Ranks that the loader hook does not reach, which run on their own MPI or must not run at all."""

import os
import re
import socket
import sys

import pytest
from greetings import HERE, hellos
from harness import run, shell_script, sorted_lines
from running import Running

NO_HOOK = ("env", "-u", "LD_AUDIT")
NOT_IN_USE = "Dunlin's library is not in use"

# Sends its arguments as PMI-1 requests, and prints the reply to the last one.
PMI_CLIENT = """
import os, socket, sys
host, port = os.environ["PMI_PORT"].split(":")
server = socket.create_connection((host, port)).makefile("rw")
def ask(request, lines=1):
    print(request, file=server, flush=True)
    return [server.readline() for _ in range(lines)][-1]
ask("cmd=initack pmiid=" + os.environ["PMI_ID"], 4)
print([ask(request) for request in sys.argv[1:]][-1], end="")
ask("cmd=finalize")
"""


@pytest.fixture(params=["openmpi", "mpich"])
def prebuilt(request, built_by):
    return built_by(request.param)


def library_of(program):
    return re.search(r"libmpi\S* => (\S+)", run("ldd", program).stdout)[1]


def reports(done):
    return [line for line in done.stderr.splitlines() if line.startswith("dunlin") and NOT_IN_USE not in line]


def test_they_form_one_job_and_mpirun_says_so_once(mpirun, prebuilt, tmp_path):
    done = mpirun("-n", 1, *NO_HOOK, prebuilt, ":", "-n", 2, *NO_HOOK, prebuilt, env={"TMPDIR": str(tmp_path)})
    assert sorted_lines(done) == hellos(HERE, HERE, HERE, apps=[0, 1, 1])
    assert (done.stderr.count(NOT_IN_USE), reports(done)) == (1, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.root
def test_a_script_runs_two_programs_across_hosts(hosts, launcher, prebuilt):
    # Over UCX's TCP, a rank that lingers would hang MPICH 4.0's MPI_Finalize: see cmd/mpirun/host/pmi/finalizing.h.
    where = "--bind-to", "none", "-H", "node1:2,node2:1", "--map-by", "node"
    done = hosts.run(launcher, *where, *NO_HOOK, "sh", "-c", '"$0" linger && "$0"', prebuilt)
    assert sorted_lines(done) == sorted(2 * hellos("node1", "node2", "node1"))


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [(("abort", 42), 42, "aborted the job with code 42"), (("exit", 0), 1, "without calling MPI_Finalize")],
)
def test_a_failure_ends_the_job_with_its_cause(mpirun, prebuilt, words, status, cause):
    done = mpirun("-n", 2, *NO_HOOK, prebuilt, *words, check=False)
    assert done.returncode == status
    assert [f"rank 1 on {HERE}" in report and cause in report for report in reports(done)] == [True]


def test_a_mixture_with_dunlins_library_is_refused(mpirun, prebuilt):
    done = mpirun("-n", 1, prebuilt, ":", "-n", 1, *NO_HOOK, prebuilt, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"rank 0 on {HERE} uses Dunlin's library" in done.stderr
    assert f"rank 1 on {HERE} uses its own MPI" in done.stderr


def test_a_long_wait_for_another_rank_is_reported(launcher, built_by):
    apps = "-n", 1, *NO_HOOK, built_by("mpich"), ":", "-n", 1, "sleep", 600
    with Running(launcher, *apps, env={"DUNLIN_JOIN_TIMEOUT": "1"}) as job:
        assert NOT_IN_USE in job.stderr.readline()
        assert "rank 0 has waited 1 s" in job.stderr.readline()


def test_a_program_that_a_rank_starts_on_another_mpi_runs_alone(mpirun, rank, built_by):
    done = mpirun("-n", 2, rank, "run", f"env -u LD_AUDIT {built_by('mpich')}")
    assert (sorted_lines(done), done.stderr) == (hellos(HERE), "")


def test_without_the_pmix_library_the_job_fails_and_says_why(mpirun, built_by, tmp_path):
    (tmp_path / "libpmix.so.2").write_text("")
    words = *NO_HOOK, "-u", "LD_LIBRARY_PATH", built_by("openmpi")
    done = mpirun("-n", 2, *words, env={"LD_LIBRARY_PATH": str(tmp_path)}, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search("needs a PMIx server: .*libpmix.so.2", done.stderr)


def test_an_ordinary_job_does_not_load_the_pmix_library(mpirun, rank):
    assert "libpmix" not in mpirun("-n", 2, rank, env={"LD_DEBUG": "files"}).stderr


@pytest.mark.parametrize("family", ["dunlin", "mpich"])
@pytest.mark.parametrize("script", ['env -i "$0" stay /never', 'setsid -f env -i "$0" stay /never | cat'])
def test_a_cleared_environment_ends_the_job(mpirun, rank, built_by, family, script):
    program = rank if family == "dunlin" else built_by(family)
    done = mpirun("-n", 2, "sh", "-c", script, program, check=False)
    assert done.returncode == 1
    assert f"started the MPI program {program} without the variables" in done.stderr


def test_dunlins_variables_do_not_serve_another_mpi(mpirun, built_by):
    script = 'unset ${!PMI*} LD_AUDIT; "$0" stay /never'
    done = mpirun("-n", 2, "bash", "-c", script, built_by("mpich"), check=False)
    assert (done.returncode, "without the variables" in done.stderr) == (1, True)


def test_a_cleared_environment_is_allowed_for_a_task_farm(mpirun, rank):
    done = mpirun("-n", 2, "sh", "-c", 'env -i "$0"', rank, env={"DUNLIN_RUN_ALONE": "1"})
    assert sorted_lines(done) == 2 * hellos(HERE)


@pytest.mark.root
def test_ranks_may_have_another_id_in_a_user_namespace(mpirun, built_by):
    done = mpirun("-n", 1, "unshare", "--map-user=4242", "--map-group=4242", *NO_HOOK, built_by("openmpi"))
    assert sorted_lines(done) == hellos(HERE)


@pytest.mark.root
def test_a_network_namespace_of_its_own_ends_the_job(mpirun, built_by):
    # This one only loads the library, so that its MPI has no say.
    waiting = "env", f"LD_PRELOAD={library_of(built_by('mpich'))}", "sleep", 600
    done = mpirun("-n", 2, "unshare", "--net", *NO_HOOK, *waiting, check=False)
    assert done.returncode == 1
    assert "in another network namespace" in done.stderr


@pytest.mark.parametrize("bound", [False, True])
def test_the_loader_hook_enters_a_container_only_with_dunlins_folder(mpirun, build, tmp_path, bound):
    apptainer = shell_script(tmp_path / "apptainer", "printenv LD_AUDIT")
    done = mpirun("-n", 1, apptainer, "exec", "--bind", build.folder if bound else "/data", "image.sif", "app")
    assert ("libdunlin_loader.so" in done.stdout) == bound


def test_apptainer_is_given_the_variables_that_cleanenv_would_drop(mpirun, built_by, tmp_path):
    kept = 'env | sed -n "s/^APPTAINERENV_//p"'
    apptainer = shell_script(tmp_path / "apptainer", f'shift 3; exec env -i $({kept}) "$@"')
    done = mpirun("-n", 2, apptainer, "exec", "--cleanenv", "image.sif", built_by("mpich"))
    assert sorted_lines(done) == hellos(HERE, HERE)


def test_docker_is_given_the_jobs_variables(mpirun, built_by, tmp_path):
    script = """shift; for word; do case $word in
        --env=*) kept="$kept ${word#*=}=$(printenv "${word#*=}")" ;; esac; done; exec env -i $kept "$word" """
    words = shell_script(tmp_path / "docker", script), "run", "--network", "host", "-u", os.getuid(), "image"
    assert sorted_lines(mpirun("-n", 2, *words, built_by("mpich"))) == hellos(HERE, HERE)


def test_another_programs_arguments_are_not_taken_for_docker(mpirun):
    assert sorted_lines(mpirun("-n", 2, "echo", "docker", "run")) == 2 * ["docker run"]


@pytest.mark.parametrize(
    ("script", "missing"), [("$0 run image app -d", "--network=host"), ("$0 exec -u 7 name app", "--env for each")]
)
def test_a_docker_container_that_cannot_join_ends_the_job(mpirun, tmp_path, script, missing):
    done = mpirun("-n", 2, "sh", "-c", script, shell_script(tmp_path / "docker", "sleep 600"), check=False)
    assert done.returncode == 1
    assert f"started a Docker container without {missing}" in done.stderr


def test_a_script_may_start_a_detached_docker_container(mpirun, tmp_path):
    docker = shell_script(tmp_path / "docker", "sleep 0.2")
    assert mpirun("-n", 2, "sh", "-c", "$0 run --name db -dit image", docker).stderr == ""


@pytest.mark.root
def test_an_mpi_program_of_another_user_ends_the_job(mpirun, built_by):
    # It is named as that program, which only root may read.
    script = 'exec -a "$0" sleep 600'
    done = mpirun("-n", 2, *NO_HOOK, "setpriv", "--reuid=65534", "bash", "-c", script, built_by("mpich"), check=False)
    assert done.returncode == 1
    assert "as another user" in done.stderr


@pytest.mark.root
@pytest.mark.parametrize(
    ("where", "vector"),
    [
        (("-H", "node1:2,node2:2,node3:1"), "(vector,(0,2,2),(2,1,1))"),
        (("-H", "node2:3,node1:2", "--map-by", "node"), "(vector,(0,2,1))"),
    ],
)
def test_pmi_gives_the_mapping(hosts, launcher, where, vector):
    request = "cmd=get kvsname=any key=PMI_process_mapping"
    done = hosts.run(launcher, "--bind-to", "none", *where, sys.executable, "-c", PMI_CLIENT, request)
    assert [line.rpartition("value=")[2] for line in sorted_lines(done)] == 5 * [vector]


def test_a_pmi_request_that_is_not_served_ends_the_job(mpirun):
    done = mpirun("-n", 1, sys.executable, "-c", PMI_CLIENT, "cmd=publish_name service=a port=b", check=False)
    assert done.returncode == 1
    assert "does not serve: publish_name" in done.stderr


@pytest.mark.root
def test_another_user_is_not_served(launcher):
    with Running(launcher, "-n", 1, "sh", "-c", "echo $PMI_PORT; read line") as job:
        host, port = job.stdout.readline().split(":")
        os.seteuid(65534)
        try:
            connection = socket.create_connection((host, int(port)))
        finally:
            os.seteuid(0)
        with connection:
            assert connection.recv(1) == b""
        job.stdin.write("\n")
        done = job.finish()
    assert done.returncode == 0
    assert "refused a PMI connection" in done.stderr
