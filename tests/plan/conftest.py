import re

import pytest

MACHINE = "pack:2 numa:2 l3:1 core:3 pu:2"


@pytest.fixture
def dry_run(mpirun, tmp_path):
    """Plans a job of `true` on a synthetic machine, in a folder that is also the home and that holds `files`."""

    def plan(options, machine=MACHINE, files=None, env=None, check=True):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        variables = {"HWLOC_SYNTHETIC": machine, "HOME": str(tmp_path)} | (env or {})
        return mpirun("--do-not-launch", *options.split(), "true", env=variables, cwd=tmp_path, check=check)

    return plan


@pytest.fixture
def places(dry_run):
    """Gives "HOST/CPUS" for each rank, in rank order."""

    def read(*arguments, **keywords):
        found, host = {}, None
        for line in dry_run(*arguments, **keywords).stdout.splitlines():
            if heading := re.match(r"  (\S+): ranks? ", line):
                host = heading[1]
            elif rank := re.match(r"    rank (\d+): (?:not bound|.*\(CPUs? (.*)\))", line):
                found[int(rank[1])] = f"{host}/{rank[2] or 'any'}"
        return " ".join(found[rank] for rank in range(len(found)))

    return read


@pytest.fixture
def hosts(places):
    return lambda *arguments, **keywords: re.sub(r"/\S+", "", places(*arguments, **keywords))


@pytest.fixture
def refusal(dry_run):
    def read(*arguments, **keywords):
        done = dry_run(*arguments, **keywords, check=False)
        assert done.returncode == 1
        return done.stderr

    return read
