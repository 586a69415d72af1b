"""What --profile and --trace record of real jobs."""

import os
import shlex
import signal
from collections import defaultdict
from itertools import pairwise

import pytest
from harness import ROOT, line_of, needs, run
from profiles import WORKLOAD, sent
from reports import QUICK
from running import Running


def check_traffic(profile):
    ranks = profile.ranks()
    assert [sent(rank) for rank in ranks] == [{(me + 1) % 3: (6, 1208), (me + 2) % 3: (1, 8)} for me in range(3)]
    for rank in ranks:
        calls = profile.calls(rank)
        assert (calls["MPI_Send"], calls["MPI_Startall"], calls["MPI_Win_fence"], calls["MPI_Finalize"]) == (2, 2, 2, 1)
        # The kind of data, how many bits its size has, the count, and the bytes.
        assert rank["sizes"] == [[0, 7, 1, 100], [0, 8, 2, 400], [0, 9, 1, 300], [1, 5, 2, 32], [2, 9, 1, 400]]
        assert 0 < rank["busy"] == sum(site[2] for site in rank["sites"]) < rank["ended"] - rank["began"]
        assert {"MPI_COMM_WORLD", "reversed"} <= {team[-1] for team in rank["teams"]}
    assert ("MPI_Send", line_of(WORKLOAD, "sends")) in profile.names().values()
    sends = {event["pid"] % 1000: event["args"] for event in profile.events("MPI_Send") if "rank" in event["args"]}
    assert sends == {me: {"at": line_of(WORKLOAD, "sends"), "rank": (me + 1) % 3, "bytes": 100} for me in range(3)}


def check_tracks_do_not_overlap(profile):
    """Perfetto requires it."""
    tracks = defaultdict(list)
    for event in profile.events():
        tracks[event["pid"], event["tid"]].append((round(event["ts"] * 1000), round(event["dur"] * 1000)))
    for track in tracks.values():
        assert all(0 <= start <= start + length <= later for (start, length), (later, _) in pairwise(sorted(track)))
    assert set(tracks) <= {(event["pid"], event["tid"]) for event in profile.events("thread_name", "M")}
    return tracks


@pytest.mark.parametrize("abi", [pytest.param("standard", marks=pytest.mark.sanitized), "openmpi", "mpich"])
def test_calls_sizes_and_traffic_are_exact(mpirun, program, profile, abi):
    job = mpirun(*profile.options, "-n", 3, program(WORKLOAD, abi), "traffic")
    assert f"the profile is in {profile.page}" in job.stderr
    check_traffic(profile)
    check_tracks_do_not_overlap(profile)


@pytest.mark.root
def test_records_come_from_other_hosts(launcher, two_hosts, workload, profile):
    hosts = ("--bind-to", "none", "-H", "node1:1,node2:2")
    two_hosts.run(launcher, *profile.options, *hosts, workload, "traffic")
    assert [rank["host"] for rank in profile.ranks()] == ["node1", "node2", "node2"]
    check_traffic(profile)


@needs("mpiexec.mpich")
def test_another_launchers_job_is_profiled_by_the_settings(workload, profile):
    settings = {"DUNLIN_PROFILE": str(profile.page), "DUNLIN_TRACE": str(profile.trace)}
    run("mpiexec.mpich", "-n", 3, workload, "traffic", env=settings)
    check_traffic(profile)


@needs("gfortran")
def test_fortran_calls_have_their_lines(build, mpirun, profile, tmp_path):
    run(build.path("bin/mpifort"), "-g", ROOT / "examples/heat.f90", "-o", "heat", cwd=tmp_path)
    mpirun("--profile", profile.page, "-n", 2, tmp_path / "heat")
    lines = (ROOT / "examples/heat.f90").read_text().lower().splitlines()
    sites = profile.names().values()
    assert len(sites) > 2
    for call, place in sites:
        number = int(place.removeprefix("heat.f90:"))
        assert call.lower() in "".join(lines[number - 2 : number])  # a statement may be continued
    assert set(sent(profile.ranks()[0])) == {1}


@pytest.mark.sanitized
def test_a_wait_for_any_source_is_put_down_to_the_sender(mpirun, workload, profile):
    mpirun(*profile.options, "-n", 3, workload, "relay")
    for rank, sender in zip(profile.ranks(), (1, 2, 0)):
        assert any(other == sender and waited > 0 for other, _, _, waited in rank["partners"])
    assert [event["args"]["rank"] for event in profile.events("MPI_Waitall")] == [1]


@pytest.mark.sanitized
def test_wrong_arguments_are_still_refused(mpirun, workload, profile):
    assert mpirun(*profile.options, "-n", 2, workload, "mistakes").stdout == "5 refused\n" * 2
    assert all(volume == 0 for rank in profile.ranks() for _, volume in sent(rank).values())


def check_failure(profile, status, cause):
    assert [fragment["status"] for fragment in profile.fragments("end")] == [status]
    assert cause in profile.fragments("failure")[0]["report"]
    first, second = profile.ranks()
    assert [profile.names()[key] for key in first["unfinished"]] == [("MPI_Sendrecv", line_of(WORKLOAD, "stuck"))]
    assert profile.calls(second)["MPI_Recv"] >= 1
    assert [event["args"]["unfinished"] for event in profile.events("MPI_Sendrecv")] == [True]


@pytest.mark.parametrize(
    "how, status, cause",
    [("crash", 134, "SIGABRT"), ("kill", 137, "SIGKILL"), ("abort", 7, "MPI_Abort"), ("deadlock", 1, "deadlock")],
)
def test_a_failed_job_leaves_its_files(mpirun, workload, profile, how, status, cause):
    assert mpirun(*profile.options, "-n", 2, workload, "fail", how, env=QUICK, check=False).returncode == status
    check_failure(profile, status, cause)


def test_an_interrupted_job_leaves_its_files(launcher, workload, profile):
    with Running(launcher, *profile.options, "-n", 2, workload, "fail", "interrupt") as job:
        assert job.stdout.readline() == "ready\n"
        os.kill(job.pid, signal.SIGINT)
        assert job.finish().returncode == 130
    check_failure(profile, 130, "SIGINT")


@pytest.mark.sanitized
@pytest.mark.threaded
def test_each_thread_has_its_track(mpirun, workload, profile):
    mpirun(*profile.options, "-n", 2, workload, "threads")
    assert [sent(rank) for rank in profile.ranks()] == [{1: (300, 1200)}, {0: (300, 1200)}]
    assert all(rank["busy"] < rank["ended"] - rank["began"] for rank in profile.ranks())
    assert sorted(map(len, check_tracks_do_not_overlap(profile).values())) == [1, 1] + [100] * 6


def test_a_spawned_job_joins_the_same_files(mpirun, workload, profile):
    mpirun(
        "--profile", profile.page.name, "--trace", profile.trace, "-n", 1, workload, "spawn", cwd=profile.page.parent
    )
    parent, _, child = profile.ranks()
    assert [row[:3] + row[4:] for row in parent["partners"]] == [[1, 1, 77, child["job"]]]
    assert profile.calls(child)["MPI_Recv"] == 1
    assert parent["began"] < child["began"] < parent["ended"]
    assert len({event["pid"] for event in profile.events()}) == 3


def test_a_scripts_programs_are_all_recorded_but_not_an_inner_mpirun(launcher, mpirun, workload, profile):
    once = shlex.join([str(workload), "nothing"])
    mpirun(*profile.options, "-n", 1, "sh", "-c", f"{once}; {launcher} -n 2 {once}; {once}")
    assert [rank["rank"] for rank in profile.ranks()] == [0, 0]
    assert len(profile.events("MPI_Finalize")) == 2


@pytest.mark.sanitized
def test_a_long_job_stays_within_the_limits_and_loses_no_count(mpirun, workload, profile):
    job = mpirun(*profile.options, "--mca", "trace_limit", "100K", "-n", 1, workload, "long")
    assert "trace_limit" in job.stderr
    assert profile.trace.stat().st_size < 104 * 1024
    assert profile.calls(profile.ranks()[0])["MPI_Barrier"] == 100000
    assert sum(event["args"].get("calls", 1) for event in profile.events()) == 2000 * 52 + 1
    check_tracks_do_not_overlap(profile)


@pytest.mark.sanitized
@pytest.mark.parametrize("folder", [".", "missing"])
def test_calls_that_were_set_aside_are_in_a_killed_jobs_trace(mpirun, workload, profile, tmp_path, folder):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = {"TMPDIR": str(scratch / folder)}
    assert mpirun("--trace", profile.trace, "-n", 1, workload, "aside", env=env, check=False).returncode == 137
    events = profile.events()
    assert [event["args"]["bytes"] for event in events] == [count % 4096 + 1 for count in range(20000)]
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("option", ["--profile", "--trace"])
def test_a_file_that_cannot_be_written_is_refused_before_the_job_starts(mpirun, tmp_path, option):
    (tmp_path / "app").write_text("#!/bin/sh\n")
    causes = {"missing/file": "No such file", ".": "Is a directory", "/dev/full": "No space", "-n": "is an option"}
    for path, cause in (causes | {"app": "is a program", "": "needs a value"}).items():
        job = mpirun(option, path, "touch", "started", cwd=tmp_path, check=False)
        assert job.returncode != 0 and cause in job.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("app", "#!/bin/sh\n")]


def test_one_file_cannot_be_both(mpirun, tmp_path):
    assert "both" in mpirun("--profile", "a", "--trace", "./a", "true", cwd=tmp_path, check=False).stderr


def test_pcontrol_pauses_and_stacks_name_the_callers(mpirun, workload, profile):
    mpirun("--profile", profile.page, "-n", 1, workload, "phases")
    (rank,) = profile.ranks()
    assert (profile.calls(rank), sent(rank)) == ({"MPI_Barrier": 200000}, {})
    assert rank["paused"] > 0
    ((_, frames),) = rank["frames"]
    assert frames[:2] == [["solve", line_of(WORKLOAD, "the barrier")], ["phases", line_of(WORKLOAD, "the solver")]]
