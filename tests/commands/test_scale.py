"""One real host of a large job, whose other hosts are simulated: nothing grows that the job does not need."""

import os
import runpy

import pytest
from harness import ROOT, clean_environment

SMALL, LARGE, REAL_RANKS, SIMULATED_HOSTS, FANOUT = 1000, 100000, 8, 24, 3


@pytest.fixture(scope="module")
def jobs(build):
    """The two have as many hosts, so only a cost in the number of ranks tells them apart."""
    script = runpy.run_path(str(ROOT / "bench/scale/simulate.py"))
    build.make(*script["TARGETS"])
    options = "--mca", "launch_fanout", str(FANOUT), "--mca", "hang_check_interval", "0.05"
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(clean_environment()):
            patch.delenv(name)
        simulate = script["simulate"]
        return [simulate(build.folder, n, REAL_RANKS, -(-n // SIMULATED_HOSTS), *options) for n in (SMALL, LARGE)]


def test_no_step_takes_memory_for_each_rank_of_the_job(jobs):
    small, large = jobs
    once_for_the_host = {"start": 8, "an uneven window": 16}  # bytes a rank
    assert len(large.steps) == 8
    for step, cost in large.steps.items():
        allowed = 3 + once_for_the_host.get(step, 0) * 2 / REAL_RANKS
        assert (cost["KB"] - small.steps[step]["KB"]) * 1024 < allowed * LARGE, step


def test_no_step_talks_to_many_ranks_or_sends_much(jobs):
    for step, cost in jobs[1].steps.items():
        assert cost["peers"] < 40, step
        assert cost["bytes"] < 26 * 4200 or step == "an uneven window", step


def test_the_launch_does_not_grow_with_the_ranks(jobs):
    small, large = (job.traffic["launch"][1] for job in jobs)
    assert 0 < large < small + 1000


def test_an_address_passes_mpirun_once_upwards_and_once_for_each_branch(jobs):
    assert 0 < jobs[1].traffic["addresses"][1] < (1 + FANOUT) * LARGE * 32


def test_mpirun_gets_a_reply_from_each_branch_and_not_from_each_host(jobs):
    queries, replies = (sum(job.traffic[row][0] for job in jobs) for row in ("queries", "replies"))
    assert 0 < replies < queries * SIMULATED_HOSTS / FANOUT / 2
