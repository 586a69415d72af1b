"""What Horovod, DeepSpeed, JAX and build scripts ask of Open MPI."""

import os
import re

import pytest
from harness import run, sorted_lines

URI = "OMPI_MCA_orte_hnp_uri"


def test_the_version_names_open_mpi_and_no_other(mpirun):
    version = mpirun("--version").stdout
    assert re.fullmatch(r"mpirun \(Dunlin\) \S+, compatible with Open MPI 4\.1\.\d\n", version)


def test_ompi_info_answers_in_open_mpis_formats(build):
    def ask(options, **keywords):
        return run(build.path("bin/ompi_info"), *options.split(), **keywords).stdout

    everything = ask("--parsable --all", env={"OMPI_MCA_btl_tcp_if_include": "eth7"}).splitlines()
    assert "mca:mpi:base:param:mpi_built_with_cuda_support:value:true" in everything
    assert "mca:btl:base:param:btl_tcp_if_include:value:eth7" in everything
    assert ask("--path libdir --parseable") == f"path:libdir:{build.folder}/lib\n"
    assert re.match(r"Open MPI v4\.1\.\d\n", ask("--version"))
    assert re.search(r"(?m)^ +Package: Dunlin .*\n +Open MPI: 4\.1", ask(""))
    assert ask("--made-up", check=False) == ask("--path nowhere", check=False) == ""


@pytest.mark.root
def test_horovods_and_deepspeeds_command_lines_run(two_hosts, launcher, program, tmp_path):
    version = program("commands/version.c")
    horovod = (
        "--allow-run-as-root --tag-output -np 3 -H localhost:2,node2:1 -bind-to none -map-by slot -mca pml ob1 "
        "-mca btl ^openib -mca plm_rsh_no_tree_spawn true -mca plm_rsh_num_concurrent 2 --timestamp-output "
        "-mca btl_tcp_if_include eth0 -x NCCL_SOCKET_IFNAME=eth0 --output-filename logs -x HOME -x PATH"
    )
    done = two_hosts.run(launcher, *horovod.split(), "-mca", "plm_rsh_args", "-p 2222 -i key", version, cwd=tmp_path)
    assert ("3 ranks on Dunlin" in done.stdout, done.stderr) == (True, "")
    (tmp_path / "hostfile").write_text("node1 slots=1\nnode2 slots=1\n")
    deepspeed = "-n 2 -hostfile hostfile --mca btl ^openib --mca btl_tcp_if_include eth0 -x UCX_TLS=tcp"
    assert two_hosts.run(launcher, *deepspeed.split(), version, cwd=tmp_path).stdout.startswith("2 ranks")


def coordinator_of(done):
    """The host in the address, which all ranks must agree on."""
    (uri,) = set(sorted_lines(done))
    job, host = re.fullmatch(r"(\d+)\.0;tcp://([^,:]+):\d+", uri).groups()
    assert int(job) % 4096 == 0
    return host


def test_ranks_of_one_host_find_rank_0_there(mpirun):
    assert coordinator_of(mpirun("-n", 1, "printenv", URI, ":", "-n", 2, "printenv", URI)) == "127.0.0.1"


@pytest.mark.root
@pytest.mark.parametrize(("hosts", "first"), [("node2,node1", "node2"), ("localhost,node2", "node1")])
def test_ranks_find_the_host_of_rank_0(two_hosts, launcher, hosts, first):
    assert coordinator_of(two_hosts.run(launcher, "-H", hosts, "printenv", URI)) == first


def test_more_openmp_threads_than_cpus_get_one_warning(mpirun):
    def warnings(threads, *options):
        return mpirun(*options, "true", env={"OMP_NUM_THREADS": threads}).stderr.splitlines()

    cpus = len(os.sched_getaffinity(0))
    (warning,) = warnings("2,1", "-n", cpus, "--bind-to", "hwthread")
    assert "OMP_NUM_THREADS is 2, but rank 0 " in warning
    assert len(warnings(str(cpus + 1), "-n", 2, "--bind-to", "none")) == 1
    assert warnings(str(cpus), "-n", 1) == warnings("1", "-n", cpus + 1) == warnings("many", "-n", 1) == []
