"""What libfabric's hardware providers need, and which of their adapters a rank gets, with a stand-in for each."""

import os
import re
from pathlib import Path

import pytest
from harness import NO_SHARED_MEMORY, RXM
from network import network, strict_fabric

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


def domains_of_ranks(output):
    return sorted(re.findall(r"registrations on (.*); \d+ waits", output))


@pytest.mark.parametrize("ranks", [4, 2])
def test_ranks_share_out_efa_cards_and_leave_registrations_to_its_cache(mpirun, program, posing, ranks):
    """The cards are those of an AWS p4d, whose names do not sort in their order."""
    env = posing("efa", " ".join(["rdmap16s27-rdm rdmap32s27-rdm rdmap144s27-rdm rdmap160s27-rdm"] * 2))
    output = mpirun(*RXM, *NO_SHARED_MEMORY, "-n", ranks, program("mpi/streams.c"), STREAM, env=env).stdout
    assert output.count(" 0 registrations") == ranks
    assert sorted(re.findall(r"rdmap(\d+)s27", output)) == ["144", "16", "160", "32"]


@pytest.mark.parametrize(
    ("provider", "domains", "named", "opened"),
    [
        ("psm2", "hfi1_0;hfi1_1 hfi1_0 hfi1_1", "", "hfi1_0;hfi1_1"),
        ("psm2", "hfi1_0;hfi1_1 hfi1_0 hfi1_1", "hfi1_1", "hfi1_1"),
        ("psm2", "hfi1_0;hfi1_1 hfi1_0 hfi1_1", "^hfi1_0", "hfi1_1"),
        ("psm3", "autoselect_one:irdma0;irdma1 irdma0 irdma1", "", "autoselect_one:irdma0;irdma1"),
        ("psm3", "autoselect_one:irdma0;irdma1 irdma0 irdma1", "^irdma0", "irdma1"),
    ],
)
def test_psm_picks_the_unit_unless_the_user_does(greet, posing, provider, domains, named, opened):
    options = ("--mca", "ofi_adapters", named) if named else ()
    assert domains_of_ranks(greet(posing(provider, domains), *options)) == [opened] * 2


@pytest.mark.parametrize(
    ("domains", "options", "units"),
    [
        ("hfi1_0 hfi1_1", (), []),
        ("hfi1_0 hfi1_1", ("--mca", "ofi_adapters", "hfi1_1,hfi1_0"), ["1", "0"]),
        ("ib0 ib1", ("--mca", "ofi_adapters", "^ib0"), ["1"]),
        ("hfi1", ("--mca", "ofi_adapters", "hfi1"), []),
        ("ib0 ib1", ("--mca", "ofi_adapters", "ib1", "-x", "FI_OPX_HFI_SELECT=default"), ["default"]),
    ],
)
def test_opx_picks_the_unit_unless_the_user_does(greet, posing, domains, options, units):
    assert re.findall(r"FI_OPX_HFI_SELECT=(\w*)", greet(posing("opx", domains), *options)) == units * 2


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


@pytest.mark.parametrize(
    ("provider", "needed"),
    [
        ("psm2", {"FI_AV_MAP", "PSM2_MULTI_EP=0"}),
        ("psm3", {"FI_AV_MAP", "PSM3_MULTI_EP=0"}),
        ("cxi", {"FI_CXI_RX_MATCH_MODE=hybrid"}),
        ("efa", {"fi_eq_open"}),
    ],
)
def test_a_provider_is_kept_out_of_the_modes_in_which_it_aborts(greet, posing, provider, needed):
    assert needed <= set(greet(posing(provider, "unit0")).split())


def test_efa_may_report_a_failed_stripe_several_times(mpirun, program, posing):
    env = posing("efa", "card0 card1 card2 card3") | {"DUNLIN_TEST_ERRORS": "1"}
    done = mpirun(*RXM, *NO_SHARED_MEMORY, "-n", 2, program("network/links.c"), "constants", env=env)
    assert "ok\n" in done.stdout and "(Input/output error); such pairs of ranks go on over TCP" in done.stderr


@pytest.mark.parametrize(("provider", "sleeps"), [("verbs;ofi_rxm", True), ("psm2", False), ("psm3", False)])
def test_a_rank_does_not_sleep_on_a_descriptor_that_only_polling_signals(mpirun, links, posing, provider, sleeps):
    done = mpirun(*RXM, *NO_SHARED_MEMORY, "-n", 3, links, "compute", 1, env=posing(provider, "unit0"))
    waits = [int(count) for count in re.findall(r"(\d+) waits", done.stdout)]
    assert (len(waits), any(waits)) == (3, sleeps)


# ---- verbs


@pytest.fixture
def verbs(launcher, program, posing):
    """Runs ranks on a host with the cards c0 to c3, of which c1 and c3 are near them. Gives each one's cards."""
    cpu = min(os.sched_getaffinity(0))
    near = int(next(Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*"), Path("node0")).name[4:])
    with network(1) as hosts:
        script = "mount -t tmpfs tmpfs /sys/class; sysctl -q net.ipv4.conf.all.rp_filter=0"
        for card in range(4):
            script += f"""
                ip link add ib{card} type veth peer name far{card}; ip link set ib{card} up
                sysctl -q net.ipv4.conf.ib{card}.arp_ignore=1 net.ipv4.conf.ib{card}.rp_filter=0
                ip address add 10.1.0.{card + 1}/24 dev ib{card}; ip address add 10.2.{card}.1/24 dev ib{card}
                ip address add fd01::{card + 1}/64 dev ib{card} nodad
                mkdir -p /sys/class/infiniband/c{card}/device
                echo {near + 1 - card % 2} >/sys/class/infiniband/c{card}/device/numa_node"""
        hosts.shell("node1", script)

        def cards_of_ranks(domains, *options, ranks=2, bind_to="core", sysctl=None):
            if sysctl:
                hosts.shell("node1", f"sysctl -q net.ipv4.conf.{sysctl}")
            env = posing("verbs;ofi_rxm", domains) | {"HWLOC_SYNTHETIC": "pack:1 numa:1 core:4 pu:1"}
            options += (*RXM, *NO_SHARED_MEMORY, "-x", "FI_TCP_IFACE=lo", "--bind-to", bind_to, "-n", ranks)
            done = hosts.run(launcher, *options, "taskset", "-c", cpu, program("mpi/streams.c"), STREAM, env=env)
            assert done.stderr == ""
            return domains_of_ranks(done.stdout)

        yield cards_of_ranks


ONE_FABRIC = "c0,10.1.0.1 c1,10.1.0.2 c2,10.1.0.3 c3,10.1.0.4"


@pytest.mark.root
def test_ranks_share_out_the_nearest_verbs_cards(verbs):
    assert verbs(ONE_FABRIC, ranks=4) == ["c1", "c1", "c3", "c3"]
    assert verbs("c0,fd01::1 c1,fd01::2 c2,fd01::3 c3,fd01::4", sysctl="ib1.arp_ignore=0") == ["c1", "c3"]


@pytest.mark.root
def test_a_rank_stripes_over_its_verbs_cards_unless_connections_must_close(verbs):
    assert verbs(ONE_FABRIC, bind_to="none") == ["c0 c2", "c1 c3"]
    assert verbs(ONE_FABRIC, "--mca", "connections", 1, bind_to="none") == ["c0", "c1"]


@pytest.mark.root
def test_a_verbs_card_counts_once_and_by_its_address_on_the_fabric(verbs):
    domains = "c0,10.1.0.1 c0-xrc,10.1.0.1 c1,10.2.1.1 c1,fd01::2 c1,10.1.0.2 c1,10.1.0.2 c1-xrc,10.1.0.2"
    assert verbs(domains, bind_to="none") == ["c0", "c1"]


@pytest.mark.root
@pytest.mark.parametrize(
    ("domains", "sysctl"),
    [
        pytest.param("c0,10.2.0.1 c1,10.2.1.1", None, id="ip subnet"),
        pytest.param("c0,10.1.0.1 c1,10.1.0.2,100,IB-0xfe80000000000001", None, id="infiniband subnet"),
        pytest.param("c0,10.1.0.1 c1,10.1.0.2,25", None, id="speed"),
        pytest.param("c0,fe80::1 c1,fe80::2", None, id="link-local"),
        pytest.param("c0,10.1.0.1 c1,10.1.0.2", "ib0.arp_ignore=0", id="first answers for it"),
        pytest.param("c0,10.1.0.1 c1,10.1.0.2", "ib1.arp_ignore=0", id="answers for first"),
        pytest.param("c0,10.1.0.1 c1,10.1.0.2", "all.rp_filter=1", id="filtered"),
    ],
)
def test_a_nearer_verbs_card_that_may_not_reach_the_same_peers_is_passed_over(verbs, domains, sysctl):
    assert verbs(domains, sysctl=sysctl) == ["c0", "c0"]


@pytest.mark.root
def test_the_users_choice_of_verbs_cards_wins(verbs):
    assert verbs(ONE_FABRIC, "--mca", "ofi_adapters", "c2,c0") == ["c2 c0"] * 2
    assert verbs(ONE_FABRIC, "--mca", "ofi_adapters", "^c1") == ["c3"] * 2
    assert verbs(ONE_FABRIC, "-x", "FI_VERBS_AFFINITY_DEVICE=0000:17:00.0") == ["c0"] * 2
