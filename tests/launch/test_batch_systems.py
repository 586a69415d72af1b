"""PBS, Torque, LSF and Grid Engine, with scripts that stand in for their commands."""

import os

import pytest
from greetings import hellos
from harness import run, shell_script, sorted_lines

pytestmark = [pytest.mark.root, pytest.mark.sanitized]


def pbs(folder):
    (folder / "nodes").write_text("node1\nnode2\nnode2\n")
    return "pbs_tmrsh", '{rsh} "$@" </dev/null', {"PBS_NODEFILE": str(folder / "nodes")}


def torque(folder):
    script = 'host=$(sed -n "$((${{1#-n}} + 1))p" "$PBS_NODEFILE"); shift 2; {rsh} "$host" "$@" </dev/null'
    (folder / "nodes").write_text("node1\nnode2\nnode2\n")
    return "pbsdsh", script, {"PBS_NODEFILE": str(folder / "nodes"), "PBS_EXEC": str(folder / "nowhere")}


def lsf(_):
    return "blaunch", '{rsh} "$@"', {"LSB_MCPU_HOSTS": "node1 1 node2 2 "}


def grid_engine(folder):
    (folder / "nodes").write_text("node1 1 all.q@node1 UNDEFINED\nnode2 2 all.q@node2 UNDEFINED\n")
    (folder / "off-the-path").mkdir()
    variables = {"PE_HOSTFILE": str(folder / "nodes"), "SGE_BINARY_PATH": str(folder / "off-the-path")}
    return "off-the-path/qrsh", 'test "$1 $2" = "-inherit -v" && shift 3 && {rsh} "$@"', variables


@pytest.mark.parametrize("system", [pbs, torque, lsf, grid_engine])
def test_a_batch_systems_own_command_starts_the_daemons(hosts, launcher, rank, tmp_path, system):
    command, script, variables = system(tmp_path)
    shell_script(tmp_path / command, script.format(rsh=hosts.remote_shell))
    (tmp_path / "home").mkdir()
    env = variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path / "home")}
    assert sorted_lines(run(*hosts.command("node1", launcher, rank), env=env)) == hellos("node1", "node2", "node2")
    assert not list((tmp_path / "home").iterdir())


def test_pbs_is_given_a_host_as_its_own_file_spells_it(hosts, launcher, tmp_path):
    (tmp_path / "nodes").write_text("node1.example\nnode2.example\n")
    (tmp_path / "bin").mkdir()
    script = f'test "$1" = node2.example && shift && {hosts.remote_shell} node2 "$@" </dev/null'
    shell_script(tmp_path / "bin/pbs_tmrsh", script)
    env = {"PBS_NODEFILE": str(tmp_path / "nodes"), "PBS_EXEC": str(tmp_path), "HOME": str(tmp_path)}
    assert run(*hosts.command("node1", launcher, "-H", "node2", "hostname"), env=env).stdout == "node2\n"
    refused = run(*hosts.command("node1", launcher, "-H", "node3", "hostname"), env=env, check=False)
    assert "node3 is not in this batch job's allocation (PBS_NODEFILE=" in refused.stderr


def test_daemons_that_a_batch_system_starts_form_a_tree(hosts, launcher, rank, tmp_path):
    shell_script(tmp_path / "blaunch", f'echo "$(hostname) $1" >>{tmp_path}/log; exec {hosts.remote_shell} "$@"')
    env = {"LSB_MCPU_HOSTS": "node1 1 node2 1 node3 1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    mpirun = hosts.command("node1", launcher, "--mca", "launch_fanout", 1)
    assert sorted_lines(run(*mpirun, rank, env=env)) == hellos(*hosts.hosts)
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["node1 node2", "node1 node3"]
    links = run(*mpirun, "sh", "-c", 'test "$(hostname)" != node3 || ss -Htn state established', env=env).stdout
    assert [line.split()[3].rpartition(":")[0].strip("[]")[-1] for line in links.splitlines()] == ["2"]
