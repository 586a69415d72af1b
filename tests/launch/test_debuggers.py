"""The MPIR interface, used from gdb as a parallel debugger uses it."""

import re

import pytest
from greetings import HERE, hellos
from harness import needs, run
from running import Running

pytestmark = needs("gdb")

GDB = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off")

PRINT_TABLE = """
set $rank = 0
while $rank < MPIR_proctable_size
    set $entry = MPIR_proctable[$rank]
    printf "table: %s %s %d\\n", $entry.host_name, $entry.executable_name, $entry.pid
    set $rank = $rank + 1
end
"""

START = f"""
starti
set var MPIR_being_debugged = 1
break MPIR_Breakpoint
continue
printf "state: %d\\n", MPIR_debug_state
{PRINT_TABLE}
eval "shell {" ".join(GDB[:3])} -p %d -ex backtrace", MPIR_proctable[MPIR_proctable_size - 1].pid
continue
"""


def table_in(done):
    return [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("table:")]


def debug(runner, folder, *command):
    (folder / "commands").write_text(START)
    done = runner(*GDB, "-x", folder / "commands", "--args", *command)
    assert "state: 1" in done.stdout
    assert "exited normally" in done.stdout
    return done


def greetings_in(done):
    return sorted(line for line in done.stdout.splitlines() if line.startswith("rank "))


@pytest.mark.root
@pytest.mark.parametrize("size", [1, 2])
def test_ranks_wait_in_mpi_init_until_the_debugger_goes_on(launcher, rank, tmp_path, size):
    done = debug(run, tmp_path, launcher, "-n", size, "sh", "-c", f"{rank}; true")
    assert [row[:2] for row in table_in(done)] == size * [[HERE, str(rank)]]
    assert re.search(r"(?m)^#\d+ .* P?MPI_Init ", done.stdout)
    assert greetings_in(done) == hellos(*size * [HERE])


@pytest.mark.root
def test_the_table_covers_several_hosts(hosts, launcher, rank, tmp_path):
    done = debug(hosts.run, tmp_path, launcher, "--bind-to", "none", "-H", "node2:1,node1:1,node3:1", rank)
    assert [row[0] for row in table_in(done)] == ["node2", "node1", "node3"]
    assert re.search(r"(?m)^#\d+ .* P?MPI_Init ", done.stdout)
    assert greetings_in(done) == hellos("node2", "node1", "node3")


@pytest.mark.root
def test_a_debugger_that_attaches_finds_the_ranks(launcher, rank, tmp_path):
    (tmp_path / "commands").write_text(PRINT_TABLE)
    with Running(launcher, "-n", 2, rank, "stay", tmp_path / "over") as job:
        processes = [own for own, _ in job.read_processes(2)]
        done = run(*GDB, "-p", job.pid, "-x", tmp_path / "commands")
        (tmp_path / "over").touch()
        assert job.finish().returncode == 0
    assert table_in(done) == [[HERE, str(rank), str(process)] for process in processes]
