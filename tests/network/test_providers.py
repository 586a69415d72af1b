"""What libfabric's hardware providers need, and which of their adapters a rank gets, with a stand-in for each."""

import re

import pytest
from harness import NO_SHARED_MEMORY, RXM
from network import strict_fabric

STREAM = "long_messages_overlap_with_short_ones_between"


@pytest.fixture
def posing(build, tmp_path):
    """The variables with which libstrict_fabric.c poses as a provider."""
    stand_in = strict_fabric(build, tmp_path)
    return lambda provider, domains: stand_in | {"DUNLIN_TEST_PROVIDER": provider, "DUNLIN_TEST_DOMAINS": domains}


@pytest.fixture
def greet(mpirun, links):
    def output_of(env, *options):
        return mpirun(*RXM, *NO_SHARED_MEMORY, *options, "-n", 2, links, "greet", env=env).stdout

    return output_of


@pytest.mark.parametrize("ranks", [4, 2])
def test_ranks_share_out_efa_cards_and_leave_registrations_to_its_cache(mpirun, program, posing, ranks):
    """The cards are those of an AWS p4d, whose names do not sort in their order."""
    env = posing("efa", " ".join(["rdmap16s27-rdm rdmap32s27-rdm rdmap144s27-rdm rdmap160s27-rdm"] * 2))
    output = mpirun(*RXM, *NO_SHARED_MEMORY, "-n", ranks, program("mpi/streams.c"), STREAM, env=env).stdout
    assert output.count(" 0 registrations") == ranks
    assert sorted(re.findall(r"rdmap(\d+)s27", output)) == ["144", "16", "160", "32"]


@pytest.mark.parametrize("provider", ["opx", "psm2", "psm3"])
def test_each_job_has_one_uuid_of_its_own_unless_the_user_gives_one(greet, posing, provider):
    name, given = f"FI_{provider.upper()}_UUID", "00112233-4455-6677-8899-aabbccddeeff"
    env = posing(provider, "hfi1_0")
    first, second, users = (
        re.findall(rf"{name}=([\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[\da-f]{{12}})\s", greet(env | more))
        for more in ({}, {}, {name: given})
    )
    assert first[0] == first[1] != second[0] == second[1]
    assert users == [given] * 2


@pytest.mark.parametrize(("provider", "sleeps"), [("verbs;ofi_rxm", True), ("psm2", False), ("psm3", False)])
def test_a_rank_does_not_sleep_on_a_descriptor_that_only_polling_signals(mpirun, links, posing, provider, sleeps):
    done = mpirun(*RXM, *NO_SHARED_MEMORY, "-n", 3, links, "compute", 1, env=posing(provider, "unit0"))
    waits = [int(count) for count in re.findall(r"(\d+) waits", done.stdout)]
    assert (len(waits), any(waits)) == (3, sleeps)
