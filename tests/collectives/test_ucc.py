"""Collectives through the real UCC, from the prefix in DUNLIN_TEST_UCC or from /usr."""

import os
import re
from pathlib import Path

import pytest
from harness import ROOT, run

PREFIX = Path(os.environ.get("DUNLIN_TEST_UCC", "/usr"))
LIBRARY = next(PREFIX.glob("lib*/libucc.so.1"), None)
needs_ucc = pytest.mark.skipif(not LIBRARY, reason="needs UCC: its prefix in DUNLIN_TEST_UCC, or micromamba")


@pytest.fixture
def with_ucc(mpirun, program):
    def start(ranks, source, *arguments, setting="coll_ucc_enable", check=True, **variables):
        variables |= {"LD_LIBRARY_PATH": str(LIBRARY.parent), "UCC_COLL_TRACE": "info"}
        return mpirun("--mca", setting, 1, "-n", ranks, program(source), *arguments, env=variables, check=check)

    return start


def traced(job):
    return set(re.findall(r"UCC_COLL +INFO +coll_init: (\w+)", job.stdout + job.stderr))


@pytest.mark.skipif(not (PREFIX / "include/ucc/api/ucc.h").exists(), reason="needs UCC's headers")
def test_our_declarations_match_uccs_header(tmp_path):
    ours = (ROOT / "src/coll/offload/ucc_abi.h").read_text()
    facts = [f"(int)OFFLOAD_{name} == (int)UCC_{name}" for name in re.findall(r"OFFLOAD_(\w+)", ours)]
    facts += [f"OFFLOAD_DT_{sign}INT8 + 3 * DATATYPE_STEP == UCC_DT_{sign}INT64" for sign in ("", "U")]
    for name, body in re.findall(r"^struct offload_(\w+) \{(.*?)\n\};", ours, re.S | re.M):
        facts.append(f"sizeof(struct offload_{name}) >= sizeof(struct ucc_{name})")
        for member in re.findall(r"(\w+)(?:[,;]|\)\()", re.sub(r"\)\(.*\);", ")(", body)):
            if not member.startswith("unused"):
                facts.append(f"offsetof(struct offload_{name}, {member}) == offsetof(struct ucc_{name}, {member})")
    assert any("team_params, id" in fact for fact in facts)
    source = tmp_path / "facts.c"
    source.write_text(f"#include <ucc/api/ucc.h>\n{ours}" + "".join(f'_Static_assert({f}, "{f}");\n' for f in facts))
    run("cc", "-fsyntax-only", f"-I{PREFIX}/include", source)


@needs_ucc
def test_ucc_moves_data_of_any_datatype(with_ucc):
    job = with_ucc(3, "mpi/collective_moves.c")
    assert "ok: " in job.stdout
    assert traced(job) == {"Barrier", "Bcast", "Allgather", "Alltoall"}


@needs_ucc
def test_hcolls_setting_gives_reductions_to_ucc(with_ucc):
    job = with_ucc(3, "mpi/collective_reductions.c", setting="coll_hcoll_enable")
    assert "ok: " in job.stdout
    assert traced(job) >= {"Reduce", "Allreduce"}


@needs_ucc
def test_ucc_is_opened_for_threads_that_may_start_later(with_ucc):
    job = with_ucc(2, "launch/rank.c", UCC_LOG_LEVEL="debug")
    assert set(re.findall(r"created ucc context.*thread mode (\w+)", job.stdout + job.stderr)) == {"multiple"}


@needs_ucc
def test_what_ucc_refuses_goes_by_our_algorithms(with_ucc):
    job = with_ucc(2, "mpi/collective_moves.c", UCC_TL_UCP_TUNE="alltoall:0")
    assert "ok: " in job.stdout
    assert traced(job) == {"Barrier", "Bcast", "Allgather"}


@needs_ucc
def test_one_rank_that_cannot_use_ucc_keeps_all_from_it(with_ucc, program):
    moves = program("mpi/collective_moves.c")
    job = with_ucc(2, "mpi/collective_moves.c", ":", "-n", 1, "env", "UCC_CLS=none_such", moves)
    assert "ok: " in job.stdout
    assert not traced(job)


@needs_ucc
@pytest.mark.parametrize("mistake", ["call", "two_roots_returning"])
def test_a_disagreement_in_ucc_shows_both_sides(with_ucc, mistake):
    job = with_ucc(2, "collectives/mistakes.c", mistake, 1, check=False)
    assert job.returncode != 0
    assert re.search(r"rank \d called MPI_B.*, but rank \d called MPI_B", job.stderr)


@pytest.mark.skipif(str(PREFIX) == "/usr" and bool(LIBRARY), reason="UCC is installed")
def test_without_ucc_its_setting_changes_nothing(mpirun, program):
    job = mpirun("--mca", "coll_ucc_enable", 1, "--explain", "-n", 2, program("mpi/collective_moves.c"))
    assert "ok: " in job.stdout
    assert "collectives do not use UCC: libucc.so.1" in job.stderr
