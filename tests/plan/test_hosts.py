import socket

import pytest


@pytest.mark.parametrize(
    "hostfile",
    [
        "a slots=2\nb slots=1\n",
        "a:2\nb:1",
        "a slots=2\r\nb slots=1\r\n",
        "a slots=2\rb slots=1\r",
        "\ufeffa slots=2\nb slots=1\n",
        "\t a\tslots=2 \t\n\n\n  b   slots=1\n\n",
        "# it's the cluster\na slots=2 # the big one\n#c slots=9\nb slots=1#\n",
        "a SLOTS = 2\nb : 1\n",
        "a\u00a0slots=2\nb count=1\n",
        "a\nb:1\na\n",
        "a slots=1\nb slots=1\nA slots=1\n",
        "me@a slots=2 max_slots=8\nb max-slots=1\nc slots=0\n",
        "a:2 ifhn=10.0.0.1\nb:1:ifhn=b-fast\n",
        "a 2\nb 1\n",
        "// it's the cluster\na slots=2 // the big one\nb slots=1//\n",
        "/* c #3 is down:\nc slots=9 */\na /* big */ slots=2\nb:1 # not /* a comment\n",
        "^c\na:2\nc:4\nb:1\n",
        "rank 0=a slot=0\nrank 1 = a slot=1\nrank 2=b slot=0\n",
        "a slots=1 max_slots=1\na slots=1\nb:1\n",
    ],
)
def test_every_way_of_writing_a_hostfile_reads_the_same(hosts, hostfile):
    assert hosts("--hostfile h", files={"h": hostfile}) == "a a b"


def test_a_host_with_no_slots_has_one_for_each_core(hosts):
    files = {"h": "a\nb\n"}
    assert hosts("-machinefile h", "core:3 pu:2", files) == "a a a b b b"
    assert hosts("--hostfile h --use-hwthread-cpus -n 7", "core:3 pu:2", files) == "a a a a a a b"
    assert hosts("--hostfile h --map-by slot:pe=2", "core:4 pu:2", files) == "a a b b"


def test_hydra_goes_round_its_hostfile(hosts):
    assert hosts("-f h -n 7", files={"h": "a:2\nb\nc:2\n"}) == "a a b c c a a"


@pytest.mark.parametrize("variable", ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"])
def test_hydras_variable_names_a_hostfile_where_nothing_else_names_hosts(hosts, variable):
    given = {"files": {"h": "a:2\nb\n"}, "env": {"HYDRA_HOST_FILE": "", variable: "h"}}
    assert hosts("-n 4", **given) == "a a b a"
    assert hosts("-H c", **given) == "c"


def test_addresses_are_hosts(hosts):
    files = {"h": "2001:db8::1 slots=1\n[2001:db8::2]:2\n192.0.2.1:1\n"}
    assert hosts("--hostfile h", files=files) == "2001:db8::1 2001:db8::2 2001:db8::2 192.0.2.1"


def test_all_names_of_this_host_are_one_host(hosts):
    assert hosts(f"-H localhost,127.0.0.1,{socket.gethostname()}") == "localhost localhost localhost"


def test_max_slots_is_a_limit(hosts, refusal):
    files = {"h": "a slots=1 max_slots=2\nb slots=1 max_slots=4\n"}
    assert hosts("--hostfile h -n 6", files=files) == "a a b b b b"
    assert "max_slots allows only 6" in refusal("--hostfile h -n 7", files=files)


def test_names_choose_among_a_hostfiles_hosts(hosts):
    files = {"h": "a slots=4\nb slots=4\n"}
    assert hosts("--hostfile h -H b:2", files=files) == "b b"
    assert hosts("--hostfile h -H +n1 -n 2", files=files) == "b b"


@pytest.mark.parametrize(
    ("hostfile", "message"),
    [
        ("a\nb slots=two", 'h, line 2: "two" is not a number of slots'),
        ("a slots=-1", "not a number of slots"),
        ("a slots=99999999999", "not a number of slots"),
        ("a slotz=2", '"slotz" is none of'),
        ("a b", '"b" is none of'),
        ("a,b", '"a,b" is not a host name'),
        ("a:2 slots=3", "given twice"),
        ("a slots=4 max_slots=2", "more than max_slots"),
        ("-oProxyCommand", "not a host name"),
        ("# nothing\n", "names no host"),
        ("/* one\ntwo */\na b", "h, line 3"),
        ("a /* b", "is not closed"),
        ("a\n^a", "no host is left"),
        ("a slots=2".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_hostfile_is_refused_with_its_line(refusal, hostfile, message):
    assert message in refusal("--hostfile h", files={"h": hostfile})


def test_a_missing_hostfile_is_named(refusal):
    assert "cannot read nowhere: No such file" in refusal("--hostfile nowhere")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_JOB_NODELIST": "n[08-10],x", "SLURM_TASKS_PER_NODE": "2(x2),1,2"}, "n08 n08 n09 n09 n10 x x"),
        ({"SLURM_JOB_NODELIST": "r[1-2]n[1,3]", "SLURM_TASKS_PER_NODE": "1(x4)"}, "r1n1 r1n3 r2n1 r2n3"),
        ({"SLURM_JOB_NODELIST": "n[1-3]", "SLURM_STEP_NODELIST": "n2", "SLURM_TASKS_PER_NODE": "2"}, "n2 n2"),
        ({"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_STEP_NODELIST": "n1", "SLURM_TASKS_PER_NODE": "1(x2)"}, "n1 n2"),
        ({"PBS_NODEFILE": "pbs"}, "a a b"),
        ({"LSB_MCPU_HOSTS": "a 2 b 1 "}, "a a b"),
        ({"PE_HOSTFILE": "grid"}, "a a b"),
    ],
)
def test_a_batch_job_gives_the_hosts(hosts, variables, expected):
    files = {"pbs": "a\na\nb\n", "grid": "a 2 all.q@a UNDEFINED\nb 1 all.q@b <NULL>\n"}
    assert hosts("", files=files, env=variables) == expected


@pytest.mark.parametrize(
    ("nodes", "tasks"), [("n[3-1]", "1"), ("n[1-2", "1"), ("n[1-2]", "1"), ("n[1-999999999]", "1")]
)
def test_a_bad_slurm_list_is_refused(refusal, nodes, tasks):
    assert "cannot understand SLURM_" in refusal("", env={"SLURM_JOB_NODELIST": nodes, "SLURM_TASKS_PER_NODE": tasks})
