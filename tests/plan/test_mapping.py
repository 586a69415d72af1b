import os
from pathlib import Path

import pytest
from harness import run


def recorded_maps():
    machine = options = None
    for line in Path(__file__).with_name("openmpi-maps.txt").read_text().splitlines():
        if line.startswith("machine "):
            machine = line.removeprefix("machine ")
        elif line.startswith("-"):
            options = line
        elif line.startswith(" "):
            yield pytest.param(machine, options, line.strip(), id=f"{machine} {options}")


@pytest.mark.parametrize(("machine", "options", "expected"), list(recorded_maps()))
def test_ranks_go_where_open_mpi_puts_them(places, machine, options, expected):
    assert places(options, machine) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n 1", "a/0-23"),
        ("-n 2", "a/0-11 a/12-23"),
        ("-n 5", "a/0-5 a/6-9 a/10-15 a/16-19 a/20-23"),
        ("-n 13", " ".join(["a/any"] * 13)),
        ("-n 13 --map-by socket", " ".join(["a/any"] * 13)),
        ("-n 2 --cpu-set 2,4-6", "a/4-5,8-9 a/10-13"),
        ("-n 2 --cpu-set 2,3 --bind-to none", "a/4-7 a/4-7"),
    ],
)
def test_by_default_ranks_share_the_cores_out_evenly(places, options, expected):
    assert places(f"-H a {options}") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n 5 --bind-to core", "a/0 a/0 a/1 a/2 a/3"),
        ("-n 5 --map-by slot --bind-to core", "a/0 a/1 a/2 a/3 a/0"),
        ("-n 6 --map-by socket --bind-to socket", "a/0-1 a/0-1 a/0-1 a/2-3 a/2-3 a/2-3"),
        ("-n 3 --map-by core:pe=2", "a/0-1 a/2-3 a/0-1"),
        ("-n 3 --map-by core --bind-to socket", "a/0-1 a/0-1 a/2-3"),
        ("-n 2 -bind-to core:2", "a/0-1 a/2-3"),
        ("--map-by ppr:2:socket --rank-by socket --bind-to core", "a/0 a/2 a/1 a/3"),
    ],
)
def test_an_explicit_binding_is_honoured_where_open_mpi_5_refuses_it(places, options, expected):
    assert places(f"-H a {options}", "pack:2 core:2 pu:1") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-H a:2,b:1 -n 7", "a a a a b b b"),
        ("-H a:3,b:1,c:2 -n 6 --map-by node", "a b c a c a"),
        ("-H a,b -N 2", "a a b b"),
        ("-H a,b -N 3 --map-by socket", "a a a b b b"),
        ("-H a,b --map-by node -N 2", "a b a b"),
        ("-H a,b -N 1 --map-by ppr:1:socket", "a b"),
        ("-hosts a,b -ppn 2 --map-by node", "a b a b"),
        ("-hosts a,a,a,b,b,b -ppn 2", "a a b b"),
        ("-hosts a,b -n 5", "a b a b a"),
        ("-hosts a,b -ppn 2", "a a b b"),
        ("-hosts a,b -ppn 2 -n 6", "a a b b a a"),
        ("-hosts a:2,b -n 5", "a a b a a"),
        ("-hosts a,b -n 1 true : -n 2", "a b a"),
        ("-H b,a,b --map-by seq", "b a b"),
        ("-H b,a,b --mca rmaps seq", "b a b"),
        ("-H b,a,b --mca rmaps round_robin,seq", "b b a"),
        ("-H b,a -N 2 --mca rmaps seq", "b b a a"),
        ("-hosts a:2,b:2 -rr -n 4", "a b a b"),
        ("-hosts-group a,n[08-10]", "a n08 n09 n10"),
        ("-H localhost,a -n 2 --nolocal", "a a"),
        ("-hosts localhost,a,b -ppn 2 -nolocal", "a a b b"),
    ],
)
def test_hosts_take_their_turns(hosts, options, expected):
    assert hosts(options) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-bind-to user:5,0+2", "a/5 a/0,2 a/any"),
        ("-cpu-bind list:4-7,9:0:1", "a/4-7,9 a/0 a/1"),
        ("-cpu-bind 2", "a/0-3 a/4-7 a/8-11"),
        ("--map-by pe-list=7,2-3:ordered", "a/14-15 a/4-5 a/6-7"),
        ("--cpu-list 7,2 --bind-to cpu-list:ordered", "a/14-15 a/4-5 a/14-15"),
        ("--cpu-list 7,2 --bind-to cpu-list", " ".join(["a/4-5,14-15"] * 3)),
        ("--map-by pe-list=7,2:ordered --bind-to none", " ".join(["a/4-5,14-15"] * 3)),
        ("--cpu-set 0-1 -bind-to user:2", "a/2 a/0-3 a/0-3"),
        ("-bind-to user:5 -bind-to none", "a/any a/any a/any"),
        ("-map-by socket:1 -bind-to socket:1", "a/0-11 a/0-11 a/12-23"),
    ],
)
def test_a_list_gives_each_rank_of_a_host_its_cpus(places, options, expected):
    assert places(f"-H a -n 3 {options}") == expected


def test_an_ordered_list_holds_where_the_packages_take_turns_in_the_systems_numbers(places):
    machine = "pack:2 core:3 pu:1(indexes=0,2,4,1,3,5)"
    assert places("-H a -n 2 --map-by pe-list=2,3:ordered", machine) == "a/4 a/1"


def test_a_rankfile_gives_hosts_and_cores(places):
    rankfile = "rank 1=b slot=1:0-1\nRANK 0 = a slot = 3\nrank 2=a slot=0:0;1:*\nrank 3=b slot=0,2\n"
    for options in ("--rankfile r", "--map-by rankfile:file=r"):
        assert places(options, files={"r": rankfile}) == "a/6-7 b/12-15 a/0-1,12-23 b/0-1,4-5"


@pytest.mark.parametrize(
    ("options", "rankfile", "message"),
    [
        ("", "rank 0=a slot=0\nrank 2=a slot=1", "lacks rank 1"),
        ("", "rank 0=a slot=0\nrank 0=a slot=1", "repeats rank 0"),
        ("-n 2", "rank 0=a slot=0", "lacks rank 1"),
        ("", "rank 0=a slot=12", "slot=12 is not among the 12 allowed cores"),
        ("", "rank 0=a slot=2:0", "slot=2:0 is not among"),
        ("", "\na slots=2", "r, line 2: expected"),
    ],
)
def test_a_bad_rankfile_is_refused(refusal, options, rankfile, message):
    assert message in refusal(f"--rankfile r {options}", files={"r": rankfile})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--map-by sockt", "nearest is socket"),
        ("--map-by core:spam", '"spam" is none of'),
        ("--map-by ppr:2", "ppr needs a number and a part"),
        ("--map-by socket:pe=7", "PE=7 asks for more than the 6 CPUs of a package"),
        ("-H a,b -N 2 -n 5", "room for only 4"),
        ("-H a:2 -n 3 --nooversubscribe", "allows only 2"),
        ("-hosts localhost -nolocal", "NOLOCAL leaves no host"),
        ("-hosts-group n[3-1]", "expected hosts such as"),
        ("-hosts-group n[0-]", "expected hosts such as"),
        ("-bind-to user:0,,1", "expected CPUs for each rank, such as 0+4,1-3"),
        ("-cpu-bind list:", "expected CPUs for each rank, such as 0,4:1-3"),
        ("-bind-to user:24", "cannot bind a rank to CPUs 24: the job may use packages 0-1, cores 0-11 (CPUs 0-23)"),
        ("--cpu-set 12", "allowed cores are 0-11"),
        ("-n 1 --map-by pe-list=0,12:ordered", "allowed cores are 0-11"),
    ],
)
def test_an_impossible_placement_is_refused(refusal, options, message):
    assert message in refusal(options)


def test_real_ranks_stay_inside_the_inherited_affinity(launcher):
    cpu = str(max(os.sched_getaffinity(0)))
    command = [launcher, "-n", 2, "--bind-to", "core", "grep", "Cpus_allowed_list", "/proc/self/status"]
    assert run("taskset", "-c", cpu, *command).stdout.split()[1::2] == [cpu, cpu]


def test_real_ranks_get_cores_of_their_own(mpirun):
    if len(mpirun("echo").stdout) < 2:
        pytest.skip("needs two cores")
    lines = mpirun("-n", 2, "python3", "-c", "import os; print(*os.sched_getaffinity(0))").stdout.splitlines()
    assert sorted(int(cpu) for line in lines for cpu in line.split()) == sorted(os.sched_getaffinity(0))
