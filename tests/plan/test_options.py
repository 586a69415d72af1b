import pytest
from harness import sorted_lines


@pytest.mark.parametrize(
    "options", ["-n 3", "-np 3", "--np 3", "--n=3", "-c 3", "-n3", "-N 3", "--npernode 3", "-ppn 3"]
)
def test_every_spelling_of_a_count(hosts, options):
    assert hosts(f"--host a {options}") == "a a a"


def test_options_that_ask_for_what_happens_anyway_are_quiet(dry_run):
    assert dry_run("--allow-run-as-root --oversubscribe -genvall -launcher ssh -n 1").stderr == ""
    assert dry_run("-bootstrap srun -usize INFINITE -localhost here -ordered-output").stderr == ""
    assert dry_run("--runtime-options fwd-environment").stderr == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hostfle h", "there is no option --hostfle; the nearest is --hostfile"),
        ("-n -1", '-n: "-1" is not a number of ranks from 0'),
        ("--prefix=", "--prefix needs a value"),
        ("-n", '-n: "true" is not a number'),
        ("-n 1 : -n 1", "no program to run"),
        ("-n 2 --stdin 2", "there is no rank 2"),
        ("-configfile programs", "the programs are in programs, so true cannot follow"),
        ("--rtos timeout=soon", '--rtos: "soon" is not a number'),
        ("--on-deadlock=sleep", "end wait"),
    ],
)
def test_a_bad_option_is_named(refusal, options, message):
    assert message in refusal(options)


def test_help_fits_one_screen(mpirun):
    lines = mpirun("--help").stdout.splitlines()
    assert 10 < len(lines) <= 24
    assert max(len(line) for line in lines) <= 80


def test_variables_reach_the_job_or_one_program(mpirun):
    show = ["sh", "-c", 'echo "$PMI_RANK $A $B $C $D"']
    first = ["-n", 1, "-x", "A=a=1", "-env", "B", "b 1", "-genv", "C=c", *show]
    second = ["-n", 1, "-x", "A=a2", *show]
    lines = mpirun(*first, ":", *second, env={"D": "d"}).stdout.splitlines()
    assert sorted(lines) == ["0 a=1 b 1 c d", "1 a2  c d"]


def test_a_list_of_variables_keeps_the_others_out(mpirun):
    assert mpirun("-n", 1, "-genvlist", "A", "/bin/sh", "-c", "echo $A$B", env={"A": "a", "B": "b"}).stdout == "a\n"


def test_options_after_the_program_are_its_own(mpirun):
    assert mpirun("-n", 1, "echo", "x", "-n", 2, "--help").stdout == "x -n 2 --help\n"


def test_the_directory_may_be_relative(mpirun, tmp_path):
    (tmp_path / "a b").mkdir()
    assert mpirun("-n", 1, "--wdir", "a b", "pwd", "-P", cwd=tmp_path).stdout == f"{tmp_path}/a b\n"


def test_a_directory_for_the_job_yields_to_a_programs_own(mpirun):
    done = mpirun("-l", "-gwdir", "/proc", "-n", 1, "pwd", ":", "-n", 1, "pwd", ":", "-n", 1, "-wdir", "/", "pwd")
    assert sorted_lines(done) == ["[0] /proc", "[1] /proc", "[2] /"]


def test_a_file_may_list_the_programs(mpirun, tmp_path):
    (tmp_path / "apps").write_text("# two programs\n-n 1 echo 'a  b'\n-n 2 \\\n echo c\n")
    assert sorted_lines(mpirun("--app", tmp_path / "apps", "-l")) == ["[0] a  b", "[1] c", "[2] c"]


def test_a_line_of_that_file_needs_a_program(mpirun, tmp_path):
    (tmp_path / "apps").write_text("-genv A 1\n-n 1 true\n")
    done = mpirun("-configfile", tmp_path / "apps", check=False)
    assert done.returncode and "has options but no program; end it in \\" in done.stderr


@pytest.mark.parametrize("options", ["--explain", "--mca rmaps_base_verbose 5 --mca oob_base_verbose 0"])
def test_explain_prints_the_map_and_the_bindings(mpirun, options):
    done = mpirun(*options.split(), "-H", "localhost:2", "--bind-to", "none", "true")
    assert "localhost: ranks 0-1" in done.stdout + done.stderr
    assert "rank 1 on localhost: not bound" in done.stderr
