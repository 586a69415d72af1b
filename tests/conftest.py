"""Makes tests of the C programs in mpi/ and unit/, and gives all tests their fixtures."""

import contextlib
import functools
import os
import re
import signal

import pytest
from harness import ABIS, NO_SHARED_MEMORY, ROOT, RXM, UCX, Build, run, target_of
from network import network

# Paths within a host depend on whether ranks share cores. Tests say which they mean, so that any machine runs both.
OWN_CORES, SHARED_CORES = ("--mca", "oversubscribed", "no"), ("--mca", "oversubscribed", "yes")
FOLDERS_RUN_BOTH_WAYS = ("collectives", "messages", "mpi")

NETWORKS = {
    "tcp": NO_SHARED_MEMORY,
    "ucx": (*NO_SHARED_MEMORY, *UCX),
    # By default rxm spends much of a short job clearing 64 MB of buffers.
    "ofi": (*NO_SHARED_MEMORY, *RXM, "-x", "FI_OFI_RXM_MSG_RX_SIZE=64"),
}


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", help="the build tree to test")
    parser.addoption("--emulator", default="", help="the command that runs the unit tests of a cross build")


def pytest_configure(config):
    config.build = Build(config.getoption("build"))
    # Jobs inherit ignored signals, as under nohup or after &. One that has a handler starts at its default.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collect_file(file_path, parent):
    kind = {ROOT / "tests/mpi": MpiFile, ROOT / "tests/unit": UnitFile}.get(file_path.parent)
    return kind.from_parent(parent, path=file_path) if kind and file_path.suffix == ".c" else None


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    is_huge = re.search("large|_gb", test.nodeid)  # gigabytes are too slow to move twice
    if test.path.parent.name in FOLDERS_RUN_BOTH_WAYS and "mpirun" in metafunc.fixturenames and not is_huge:
        ways = {"own_cores": OWN_CORES, "oversubscribed": SHARED_CORES}
        metafunc.parametrize("mpirun", ways.values(), ids=list(ways), indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


def pytest_collection_finish(session):
    """Builds the chosen programs together, on all cores. One that does not build fails its own tests later."""
    targets = {item.target for item in session.items if hasattr(item, "target")}
    if len(targets) > 1 and not session.config.option.collectonly:
        with contextlib.suppress(AssertionError):
            session.config.build.make(*targets)


class CFile(pytest.Module):
    def _getobj(self):
        return pytest

    def make_test(self, name, function, abi="standard", **arguments):
        def test(request):
            function(request, request.config.build.program(self.path, abi), **arguments)

        item = pytest.Function.from_parent(self, name=name, callobj=test)
        item.target = target_of(self.path, abi)
        if abi == "standard":
            item.add_marker("sanitized")
            # The thread sanitizer cannot see the locks of UCX and libfabric, and UCX crashes under it.
            if re.search(r"(?i)thread|MPI_Win_|MPI_File_i", self.path.read_text()) and not re.search("ucx|ofi", name):
                item.add_marker("threaded")
        return item


class UnitFile(CFile):
    def collect(self):
        emulator = self.config.getoption("emulator").split()
        yield self.make_test("unit", lambda _, program: run(*emulator, program, timeout=300))


class MpiFile(CFile):
    """The standard ABI runs every rank count. The core is the same under the others, which run the middle one."""

    def collect(self):
        first_line = re.fullmatch(r"// ranks:((?: \d+)+)", self.path.read_text().partition("\n")[0])
        if not first_line:
            raise self.CollectError(f'{self.path}: the first line must be like "// ranks: 1 2 5"')
        counts = sorted(int(count) for count in first_line[1].split())
        for abi in ABIS:
            for ranks in counts if abi == "standard" else [counts[len(counts) // 2]]:
                yield self.make_test(f"{abi}-host-{ranks}", run_on_one_host, abi, ranks=ranks, options=OWN_CORES)
        for ranks in (count for count in counts if count > 2):
            yield self.make_test(f"standard-oversubscribed-{ranks}", run_on_one_host, ranks=ranks, options=SHARED_CORES)
        if (most := counts[-1]) > 1:
            for name, options in NETWORKS.items():
                yield self.make_test(f"standard-{name}-{most}", run_on_one_host, ranks=most, options=options)
            across = self.make_test(f"standard-across-{most}", run_across_hosts, ranks=most)
            across.add_marker("root")
            yield across


def run_on_one_host(request, program, ranks, options=()):
    request.getfixturevalue("mpirun")(*options, "-n", ranks, program, cwd=request.getfixturevalue("tmp_path"))


def run_across_hosts(request, program, ranks):
    fewer = max(1, ranks // 3)
    options = [*OWN_CORES, "--bind-to", "none", "-H", f"node1:{ranks - fewer},node2:{fewer}"]
    mpirun = request.getfixturevalue("launcher")
    request.getfixturevalue("two_hosts").run(mpirun, *options, program, cwd=request.getfixturevalue("tmp_path"))


@pytest.fixture(scope="session")
def two_hosts():
    """A network for the root tests that leave it as they found it."""
    with network(2) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def build(request):
    return request.config.build


@pytest.fixture(scope="session")
def program(build):
    """program("launch/rank.c", abi="standard") builds a C file under tests/, and returns its path."""
    return build.program


@pytest.fixture(scope="session")
def launcher(build):
    """The path of mpirun."""
    return build.command("mpirun")


@pytest.fixture(scope="session")
def mpirun(launcher, request):
    """mpirun("-n", 2, path, ...) takes the keywords of harness.run."""
    return functools.partial(run, launcher, *getattr(request, "param", ()))


@pytest.fixture(scope="session")
def dunlin(build):
    return functools.partial(run, build.command("dunlin"))


@pytest.fixture(params=ABIS)
def abi(request):
    return request.param
