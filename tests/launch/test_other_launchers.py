"""Jobs under Hydra and under Open MPI's mpirun."""

import os
import re
import signal

import pytest
from greetings import HERE, hellos
from harness import needs, run, sorted_lines
from running import Running, wait_until_gone


@pytest.fixture(params=[pytest.param(name, marks=needs(name)) for name in ("mpiexec.hydra", "mpirun.openmpi")])
def peer(request):
    return [request.param] + (["--allow-run-as-root", "--oversubscribe"] if "openmpi" in request.param else [])


def test_another_mpis_launcher_forms_one_job(peer, rank):
    done = run(*peer, "-n", 1, rank, ":", "-n", 2, rank)
    assert (sorted_lines(done), done.stderr) == (hellos(HERE, HERE, HERE, apps=[0, 1, 1]), "")


def test_under_another_mpis_launcher_a_kill_leaves_nothing(peer, rank):
    with Running(*peer, "-n", 2, rank, "stay", "/never") as job:
        ranks = [own for own, _ in job.read_processes(2)]
        os.kill(ranks[1], signal.SIGKILL)
        assert job.finish().returncode != 0
        wait_until_gone(ranks)


def test_a_launcher_that_cannot_be_reached_is_not_taken_for_none(rank):
    done = run(rank, env={"PMI_RANK": "1", "PMI_SIZE": "2"}, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.match(r"dunlin: rank 1 on .*PMI_SIZE.*DUNLIN_RUN_ALONE", done.stderr)
