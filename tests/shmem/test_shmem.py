"""OpenSHMEM over every transport and ABI, its wrappers, and what it says of wrong programs."""

import os

import pytest
from harness import NO_SHARED_MEMORY, ROOT, RXM, UCX, line_of, needs, run
from profiles import Profile, sent
from reports import QUICK, says
from running import Running

ENDINGS = "shmem/endings.c"
PATHS = {
    "own_cores": ("--mca", "oversubscribed", "no", "-n", 2),
    "oversubscribed": ("--mca", "oversubscribed", "yes", "-n", 5),
    "alone": ("-n", 1),
    "tcp": (*NO_SHARED_MEMORY, "-n", 3),
    "ucx": (*NO_SHARED_MEMORY, *UCX, "-n", 2),
    "ofi": (*NO_SHARED_MEMORY, *RXM, "-x", "FI_OFI_RXM_MSG_RX_SIZE=64", "-n", 2),
}
both_paths = pytest.mark.parametrize("path", [(), NO_SHARED_MEMORY], ids=["host", "tcp"])


@pytest.fixture
def ending(mpirun, program):
    def job(*words, path=(), env=QUICK):
        return mpirun(*path, "-n", 2, program(ENDINGS), *words, env=env, check=False)

    return job


@pytest.mark.sanitized
@pytest.mark.parametrize("path", PATHS)
def test_calls(mpirun, program, path):
    assert mpirun(*PATHS[path], program("shmem/calls.c")).stdout.startswith("ok")


@pytest.mark.root
def test_calls_across_hosts(launcher, program, two_hosts):
    two_hosts.run(launcher, "--bind-to", "none", "-H", "node1:3,node2:1", program("shmem/calls.c"))


def test_oshcc_builds_for_each_abi_and_mpi_may_start_second(build, abi, tmp_path):
    run(build.path("bin/oshcc"), f"--abi={abi}", ROOT / "tests" / ENDINGS, cwd=tmp_path)
    assert run(build.path("bin/oshrun"), "-n", 2, tmp_path / "a.out", "mpi").stdout == "sum 1\n" * 2


@needs("c++")
def test_cxx_has_overloads_and_a_tool_can_stand_in(build, tmp_path):
    (tmp_path / "a.cpp").write_text("""
        #include <pshmem.h>
        #include <cstdio>
        static std::complex<double> value(1, 2);
        static long flag;
        void shmem_long_p(long *to, long value, int pe) { pshmem_long_p(to, value + 1, pe); }
        int main() {
            shmem_init();
            shmem_p(&flag, 6, 1 - shmem_my_pe());
            shmem_wait_until(&flag, SHMEM_CMP_NE, 0);
            shmem_sum_reduce(SHMEM_TEAM_WORLD, &value, &value, 1);
            printf("%ld %g\\n", flag, value.imag());
        }""")
    run(build.path("bin/oshc++"), "-Wall", "-Werror", "a.cpp", cwd=tmp_path)
    assert run(build.path("bin/oshrun"), "-n", 2, tmp_path / "a.out").stdout == "7 4\n" * 2


@pytest.mark.skipif(not os.path.exists("/usr/bin/oshcc"), reason="needs Open MPI's oshcc")
def test_a_program_built_for_open_mpi_runs(build, tmp_path):
    run("/usr/bin/oshcc", ROOT / "tests" / ENDINGS, cwd=tmp_path)
    done = run(build.path("bin/oshrun"), "-n", 2, tmp_path / "a.out", "mpi", env={"SHMEM_VERSION": "1"})
    says(done.stdout, ["Dunlin", "OpenSHMEM 1.5"], ["sum 1"])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("early", ["shmem_quiet", "before shmem_init"]),
        ("stack", ["shmem_long_p", "the destination", "is not a symmetric address"]),
        ("overrun", ["shmem_getmem", "run past the end"]),
        ("pe", ["shmem_long_atomic_inc", "the PE is 2", "0 to 1"]),
        ("unequal", ["shmem_malloc", "disagree about the size", "128"]),
        ("free", ["shmem_free", "is not a block"]),
        ("unlock", ["shmem_clear_lock", "does not hold"]),
        ("context", ["shmem_ctx_long_p", "is not a context"]),
        ("set", ["shmem_barrier", "do not fit"]),
    ],
)
def test_a_mistake_is_named_with_its_line(ending, mistake, words):
    done = ending(mistake)
    assert done.returncode == 1
    says(done.stderr, words, [f"at {line_of(ENDINGS, mistake)}"])


@both_paths
@pytest.mark.parametrize(("kind", "words"), [("wait", ">= 3; it is 0"), ("lock", "to clear the lock")])
def test_a_wait_that_cannot_end_is_a_deadlock(ending, path, kind, words):
    errors = ending(kind, path=path).stderr
    says(errors, ["deadlock"], [words], [line_of(ENDINGS, kind)], ["shmem_barrier_all", line_of(ENDINGS, "barrier")])


@both_paths
def test_a_loop_that_polls_in_vain_is_a_stall(launcher, program, path):
    words = [launcher, *path, "-n", 2, program(ENDINGS), "poll"]
    with Running(*words, env=QUICK | {"DUNLIN_STALL_TIME": "0.3"}) as job:
        assert "stalled" in job.stderr.readline()


@both_paths
@pytest.mark.parametrize("status", [0, 7])
def test_global_exit_gives_its_status(ending, path, status):
    done = ending("exit", status, path=path)
    assert (done.returncode, bool(done.stderr)) == (status, bool(status))


@both_paths
def test_finalize_may_be_left_out(ending, path):
    assert ending("implicit", path=path).returncode == 0


def test_the_size_of_the_heap_can_be_fixed(ending):
    done = ending("limit", env={"SHMEM_SYMMETRIC_SIZE": "3.5 mb"})
    assert done.stdout == "limited\n" * 2
    says(done.stderr, ["shmem_malloc returns NULL", "SHMEM_SYMMETRIC_SIZE"])
    says(ending(env={"SMA_SYMMETRIC_SIZE": "lots"}).stderr, ['"lots"', "should be a size"])


def test_a_profile_shows_the_calls(ending, tmp_path):
    profile = Profile(tmp_path)
    assert ending("profile", path=profile.options).returncode == 0
    first = profile.ranks()[0]
    assert profile.calls(first) == {"shmem_long_p": 5, "shmem_barrier_all": 1, "shmem_finalize": 1}
    assert list(sent(first).values()) == [(5, 40)]
    assert ("shmem_long_p", line_of(ENDINGS, "profile")) in profile.names().values()
