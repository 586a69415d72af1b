"""Spawning, ports, published names and joining."""

import os
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import run, sorted_lines
from running import Running

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def dynamic(program, build):
    build.command("mpirun")  # a singleton starts it
    return program("comm/dynamic.c")


def expected_children(folder):
    return [
        f"child 0 of app 0: a b, no colour, {folder}",
        f"child 1 of app 0: a b, no colour, {folder}",
        "child 2 of app 1: 'c', sea green, /",
    ]


def test_children_get_their_arguments_and_hints(mpirun, program, abi, tmp_path):
    done = mpirun("-n", 2, program("comm/dynamic.c", abi), "spawn_two_programs", cwd=tmp_path)
    assert sorted(done.stdout.splitlines()) == expected_children(tmp_path)
    assert done.stderr == ""


@pytest.mark.root
def test_parents_and_children_span_hosts(two_hosts, build, dynamic, tmp_path):
    hosts = ("--bind-to", "none", "--map-by", "node", "-H", "node1:3,node2:2")
    done = two_hosts.run(build.command("mpirun"), *hosts, "-n", 2, dynamic, "spawn_two_programs", cwd=tmp_path)
    assert sorted(done.stdout.splitlines()) == expected_children(tmp_path)


def test_a_singleton_can_spawn(dynamic, tmp_path):
    done = run(dynamic, "spawn_two_programs", cwd=tmp_path)
    assert sorted(done.stdout.splitlines()) == expected_children(tmp_path)
    assert done.stderr == ""


@pytest.mark.parametrize(("command", "cause"), [("/no/such/program", "/no/such/program"), ("true", "MPI_Init")])
def test_a_failed_spawn_tells_every_parent_why(mpirun, dynamic, command, cause):
    lines = mpirun("-n", 2, dynamic, "spawn_nothing", command).stdout.splitlines()
    assert [cause in line for line in lines] == [True, True]


def test_a_child_that_aborts_ends_its_parent(mpirun, dynamic):
    done = mpirun("-n", 2, dynamic, "spawn_aborting_child", check=False)
    assert done.returncode == 9
    assert "MPI_Abort" in done.stderr


def test_a_disconnected_childs_failure_spares_its_parent(launcher, dynamic):
    with Running(launcher, "-n", 2, dynamic, "outlive_child", "nothing") as job:
        assert "disconnected from its parent: rank 1" in job.stderr.readline()
        done = job.finish()
    assert (done.stdout, done.returncode) == ("finished\n" * 2, 3)


def test_a_child_is_connected_while_any_communicator_is_left(launcher, dynamic):
    with Running(launcher, "-n", 2, dynamic, "outlive_child", "merged") as job:
        assert job.wait(60) == 3
        assert job.finish().stdout == ""


def test_a_plain_program_can_be_spawned(mpirun, dynamic):
    hints = ("env", "ONE=a b\nTWO=c=d", "ompi_param", "THREE=e", "PMIX_WDIR", "/")
    assert mpirun("-n", 2, dynamic, "spawn_shell", 'echo "$ONE $TWO $THREE $PWD"', *hints).stdout == "a b c=d e /\n" * 2


def test_inherited_options_do_not_cut_a_long_command_line_short(mpirun, dynamic):
    label, script = "x" * 20_000, " " * 120_000 + "echo whole"
    done = mpirun("--prepend-pattern", label, "-n", 2, dynamic, "spawn_shell", script)
    assert done.stdout.replace(label, "") == "whole\n" * 2


def test_a_plain_program_that_cannot_start_fails_the_spawn(mpirun, dynamic):
    done = mpirun("-n", 1, dynamic, "spawn_shell", "true", "wdir", "/no/such/folder", check=False)
    assert all(words in done.stderr for words in ("MPI_ERR_SPAWN", "/no/such/folder"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
def test_children_are_bound_as_the_hints_say(mpirun, dynamic):
    hints = ("map_by", "hwthread", "bind_to", "hwthread")
    assert mpirun("-n", 1, dynamic, "spawn_shell", "nproc", *hints).stdout == "1\n" * 2


@pytest.mark.root
@pytest.mark.parametrize(
    ("hints", "hosts"),
    [
        (("npernode", "1"), ["node1", "node2"]),
        (("map_by", "node"), ["node1", "node2"]),
        (("hosts", "node2"), ["node2"] * 2),
    ],
)
def test_children_are_placed_as_the_hints_say(two_hosts, launcher, dynamic, hints, hosts):
    job = ("--bind-to", "none", "-H", "node1:4,node2:4", "-n", 1, dynamic, "spawn_shell", "hostname")
    assert sorted_lines(two_hosts.run(launcher, *job, *hints)) == hosts


def test_parents_and_children_on_one_host_share_a_window(mpirun, dynamic):
    assert mpirun("-n", 2, dynamic, "spawn_sharing_children").stdout == "4 counted 8\n" * 4


@pytest.mark.root
def test_only_the_processes_of_one_host_share_a_window(two_hosts, launcher, dynamic):
    job = ("--bind-to", "none", "--map-by", "node", "-H", "node1:3,node2:1", "-n", 2, dynamic, "spawn_sharing_children")
    assert sorted_lines(two_hosts.run(launcher, *job)) == ["1 counted 2"] + ["3 counted 6"] * 3


def test_jobs_meet_through_a_third(mpirun, dynamic):
    mpirun("-n", 1, dynamic, "introduce_siblings")


def test_separate_jobs_find_each_other_by_name(mpirun, dynamic):
    name = f"ocean model/{uuid.uuid4()}"
    with ThreadPoolExecutor() as pool:
        server = pool.submit(mpirun, "-n", 2, dynamic, "server", name)
        assert run(dynamic, "client", name).stderr == server.result().stderr == ""


@pytest.mark.root
def test_jobs_on_different_hosts_meet_at_a_port(two_hosts, build, dynamic):
    launcher = (build.command("mpirun"), "--bind-to", "none")
    with Running(*two_hosts.command("node1", *launcher, "-n", 2, dynamic, "server_that_prints_its_port")) as server:
        two_hosts.run(*launcher, "-n", 1, dynamic, "client_of_port", server.stdout.readline().strip(), host="node2")
        assert server.finish().returncode == 0


def test_a_port_outlives_bad_names_and_impatient_clients(mpirun, dynamic):
    mpirun("-n", 2, dynamic, "failed_connections")


def test_singletons_join_over_a_socket(dynamic):
    left, right = socket.socketpair()
    with left, right, Running(dynamic, "join", stdin=left) as one, Running(dynamic, "join", stdin=right) as other:
        assert (one.finish().returncode, other.finish().returncode) == (0, 0)
