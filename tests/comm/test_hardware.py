"""Splits by hardware, on a made-up machine whose one package has two cores, of one CPU each."""

import os

import pytest

pytestmark = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")


@pytest.fixture
def on_cpus(mpirun, program):
    def launch(cpu_lists, *arguments):
        machine = ("env", "HWLOC_SYNTHETIC=pack:1 core:2 pu:1", "HWLOC_THISSYSTEM=1")
        command = (program("comm/hardware.c"), *arguments)
        words = [word for cpus in cpu_lists for word in (":", "-n", 1, *machine, "taskset", "-c", cpus, *command)]
        return sorted(mpirun("--bind-to", "none", *words[1:]).stdout.splitlines())

    return launch


def test_a_guided_split_leaves_out_ranks_that_span_several_parts(on_cpus):
    lines = on_cpus(["0", "1", "0", "0,1"], "split_by_hardware", "core")
    assert lines == ["0 2 core", "1 1 core", "2 2 core", "3 0 core"]


def test_an_unguided_split_finds_the_largest_parts_that_differ(on_cpus):
    lines = on_cpus(["0", "1", "0"], "split_by_hardware")
    assert lines == ["0 2 hwloc://Core", "1 1 hwloc://Core", "2 2 hwloc://Core"]


def test_resource_info_tells_whether_a_rank_is_within_one_part(on_cpus):
    assert on_cpus(["0", "0,1"], "hardware_info", "hwloc://Core") == ["false", "true"]
