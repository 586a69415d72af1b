"""Which names are one host, and which hosts a batch job may use. The test network stands in for a resolver."""

import re

import pytest
from harness import shell_script, sorted_lines

pytestmark = pytest.mark.root
SLURM = {"SLURM_JOB_NODELIST": "node2,n[3-4]", "SLURM_TASKS_PER_NODE": "2(x3)"}


@pytest.fixture
def plan(two_hosts, launcher, tmp_path):
    """Plans a job on node1. Gives each host with its ranks, or the error."""

    def read(options, env, hostfile=""):
        (tmp_path / "h").write_text(hostfile)
        done = two_hosts.run(launcher, "--do-not-launch", *options.split(), "true", env=env, cwd=tmp_path, check=False)
        return done.stderr or " ".join(map("=".join, re.findall(r"(?m)^  (\S+): ranks? (.*)", done.stdout)))

    return read


def test_this_hosts_name_in_other_domains_is_other_hosts(plan):
    assert plan("-H node1.site1,node1.site2,node1,10.88.0.1", {}) == "node1.site1=0 node1.site2=1 node1=2-3"


@pytest.mark.parametrize("name", ["node2", "NODE2", "node2.site1", "10.88.0.2", "me@node2"])
def test_an_allocated_host_has_the_allocations_name(plan, name):
    assert plan(f"-H {name}", SLURM) == "node2=0"


@pytest.mark.parametrize("options", ["-H n5", "-H n3,localhost", "-H 10.88.0.9", "-H n3.site1,n3.site2", "-f h"])
def test_a_host_outside_the_allocation_is_refused(plan, options):
    assert "is not in this batch job's allocation (SLURM_JOB_NODELIST=node2,n[3-4])" in plan(options, SLURM, "n5")


def test_other_batch_systems_confine_a_job_too(plan):
    variables = {"LSB_MCPU_HOSTS": "a.site1 2 b.site1 2"}
    assert plan("-H b,localhost", variables) == "b.site1=0 localhost=1"
    assert "b.site2 is not in this batch job" in plan("-H b.site2", variables)


def test_a_hostfile_with_no_slots_has_the_allocations(plan):
    assert plan("--hostfile h", SLURM, "n4\nn3 slots=1") == "n4=0-1 n3=2"
    assert plan("--hostfile h", SLURM, "n3\nn3\nn4") == "n3=0-1 n4=2-3"


def test_a_step_may_name_the_rest_of_its_job(plan):
    assert plan("-H n4", SLURM | {"SLURM_STEP_NODELIST": "n3", "SLURM_TASKS_PER_NODE": "1"}) == "n4=0"


@pytest.mark.parametrize("option", ["--mca ras ^slurm", "-rmk user"])
def test_an_allocation_can_be_ignored(plan, option):
    assert plan(f"{option} -H n5", SLURM) == "n5=0"


def test_names_may_be_relative_to_the_allocation(plan):
    assert plan("-H +n2:1,+e:1", SLURM) == "n4=0 node2=1-2"
    assert plan("-H !^node2,n4", SLURM) == "n3=0-1"
    assert plan("--hostfile h", SLURM, "+n1 slots=1\n+e\n^node2") == "n3=0 n4=1-2"
    assert "+e:4 asks for more than the 3 unused hosts" in plan("-H +e:4", SLURM)


def test_two_hosts_of_one_short_name_each_run_their_rank(two_hosts, launcher, program, tmp_path):
    login = shell_script(tmp_path / "rsh", f'host=node${{1#*site}}; shift; exec {two_hosts.remote_shell} $host "$@"')
    job = "--mca", "plm_rsh_agent", login, "-H", "node1.site1,node1.site2"
    assert sorted_lines(two_hosts.run(launcher, *job, "hostname")) == ["node1", "node2"]
    assert two_hosts.run(launcher, *job, program("commands/version.c")).stdout.startswith("2 ranks")
