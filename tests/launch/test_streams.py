"""The ranks' output and input."""

import os
import pty
import re
import signal
import sys
import termios
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import run
from running import Running, wait_until

pytestmark = pytest.mark.sanitized


def test_lines_written_in_pieces_arrive_whole(mpirun):
    script = (
        "import os\n"
        "for length in (1, 3000, 40000):\n"
        "    for piece in range(5): os.write(1, os.environ['PMI_RANK'].encode() * length); os.sched_yield()\n"
        "    os.write(1, b'\\n')"
    )
    got = mpirun("-n", 4, "--stdin", "none", sys.executable, "-ISc", script).stdout.splitlines()
    assert Counter(got) == Counter(str(rank) * 5 * length for rank in range(4) for length in (1, 3000, 40000))


def test_bytes_pass_through_unchanged(launcher):
    data = os.urandom(3_000_000)
    with Running(launcher, "-n", 2, "cat", text=False) as job:
        assert job.communicate(data, timeout=60) == (data, b"")


def test_what_python_printed_survives_its_death(launcher):
    script = "import os; print('so far'); os.kill(os.getpid(), 9)"
    done = run("env", "-u", "PYTHONUNBUFFERED", launcher, "-n", 1, sys.executable, "-Sc", script, check=False)
    assert done.stdout == "so far\n"


def test_output_that_the_program_made_unbuffered_stays_so(mpirun, rank):
    assert mpirun("-n", 1, rank, "unbuffered", check=False).stdout == "rank 0 was here\n."


def test_unfinished_last_lines_of_different_ranks_stay_apart(mpirun):
    assert mpirun("-n", 2, "printf", "end").stdout == "end\nend"


@pytest.mark.parametrize(
    ("option", "out", "err"),
    [
        ("--tag-output", r"\[1,0\]<stdout>: a\n\[1,0\]<stdout>: b\n", r"\[1,0\]<stderr>: c\n"),
        ("-l", r"\[0\] a\n\[0\] b\n", r"\[0\] c\n"),
        ("-prepend-pattern=%r/%g %% %z%", r"0/0 % %z%a\n0/0 % %z%b\n", r"0/0 % %z%c\n"),
        ("--timestamp-output", r"(\[[-\d]{10} [:\d]{8}\.\d{3}\] [ab]\n){2}", r"\[.*\] c\n"),
        ("--merge-stderr-to-stdout", r"a\nb\nc\n", ""),
    ],
)
def test_options_shape_each_line(mpirun, option, out, err):
    done = mpirun("-n", 1, option, "sh", "-c", "printf 'a\\nb\\n'; echo c >&2")
    assert re.fullmatch(out, done.stdout)
    assert re.fullmatch(err, done.stderr)


def test_each_rank_gets_its_own_files(mpirun, tmp_path):
    done = mpirun("-n", 2, "--output-filename", tmp_path / "new/logs", "sh", "-c", "echo out $PMI_RANK; echo err >&2")
    assert (tmp_path / "new/logs/1/rank.1/stdout").read_text() == "out 1\n"
    assert (tmp_path / "new/logs/1/rank.0/stderr").read_text() == "err\n"
    assert sorted(done.stdout.splitlines()) == ["out 0", "out 1"]
    assert mpirun("-n", 1, "--output-filename", f"{tmp_path}:nojobid,nocopy", "echo", "quiet").stdout == ""
    assert (tmp_path / "rank.0/stdout").read_text() == "quiet\n"


def test_hydras_patterns_name_files_that_take_the_labelled_output(mpirun, tmp_path):
    patterns = "-outfile-pattern", "new/out.%h.%r", "-errfile-pattern", "errors"
    script = "echo a; echo b; echo c >&2"
    done = mpirun("-l", *patterns, "-H", "localhost:2", "sh", "-c", script, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("", "")
    assert (tmp_path / "new/out.localhost.1").read_text() == "[1] a\n[1] b\n"
    assert sorted((tmp_path / "errors").read_text().splitlines()) == ["[0] c", "[1] c"]


def test_a_pattern_that_names_standard_output_keeps_what_a_log_held(launcher, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    run("sh", "-c", '"$0" -n 1 -outfile-pattern /dev/stdout echo later >>log', launcher, cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "earlier\nlater\n"


@pytest.mark.parametrize(
    ("options", "readers"),
    [((), [0]), (("--stdin", 2), [2]), (("--stdin", "all"), [0, 1, 2]), (("--stdin", "none"), [])],
)
def test_input_goes_to_the_chosen_ranks(mpirun, options, readers):
    got = mpirun("-n", 3, "-l", *options, "wc", "-c", input="x" * 300_000).stdout.splitlines()
    assert sorted(got) == [f"[{rank}] {300_000 if rank in readers else 0}" for rank in range(3)]


def test_a_rank_that_never_reads_does_not_hold_up_the_others_input(mpirun, tmp_path):
    script = 'if [ "$PMI_RANK" = 0 ]; then wc -c; touch done; fi; until [ -e done ]; do sleep 0.02; done'
    assert (
        mpirun("-n", 2, "--stdin", "all", "sh", "-c", script, input="x" * 3_000_000, cwd=tmp_path).stdout == "3000000\n"
    )


def test_endless_input_that_nobody_reads_does_not_keep_the_job(launcher):
    assert run("sh", "-c", 'yes | "$0" -n 2 --stdin all head -n 1', launcher).stdout == "y\ny\n"


def test_on_a_terminal_a_prompt_shows_and_is_answered(launcher):
    ours, theirs = pty.openpty()
    script = 'test -t 1 && test "$PMI_RANK" = 0 && printf "name? " && read name && echo "hello $name"; true'
    with Running(launcher, "-n", 2, "sh", "-c", script, stdin=theirs, stdout=theirs) as job:
        assert os.read(ours, 100) == b"name? "
        os.write(ours, b"wren\n")
        assert job.finish().returncode == 0
        shown = b""
        while not shown.endswith(b"hello wren\r\n"):
            shown += os.read(ours, 100)
    os.close(ours)
    os.close(theirs)


def test_both_streams_have_the_terminals_size_and_follow_it(launcher):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (47, 163))
    show = "echo $(stty size <&3) $(stty size <&2)"
    script = f"exec 3>&1; trap '{show}; exit' WINCH; {show}; while :; do sleep 0.02; done"
    with (
        Running(launcher, "-n", 1, "sh", "-c", script, stdout=theirs, stderr=theirs) as job,
        open(ours, closefd=False) as terminal,
    ):
        assert terminal.readline() == "47 163 47 163\n"
        termios.tcsetwinsize(theirs, (24, 300))
        job.send_signal(signal.SIGWINCH)
        assert terminal.readline() == "24 300 24 300\n"
    os.close(ours)
    os.close(theirs)


def test_any_ranks_unfinished_line_reaches_a_log(launcher):
    with Running(launcher, "-n", 1, "true", ":", "-n", 1, "sh", "-c", "printf working; exec sleep 600") as job:
        assert job.stdout.read(7) == "working"


@pytest.mark.parametrize("options", [("--output", ":raw"), ("--stream-buffering", 0)])
def test_raw_output_passes_in_the_order_written(launcher, tmp_path, options):
    first = "sh", "-c", "printf 'one '; read line; echo three"
    second = "sh", "-c", f"until test -e {tmp_path}/go; do sleep 0.01; done; printf 'two '"
    with Running(launcher, *options, "-n", 1, *first, ":", "-n", 1, *second) as job:
        assert job.stdout.read(4) == "one "
        (tmp_path / "go").touch()
        assert job.stdout.read(4) == "two "
        assert job.finish().stdout == "three\n"


def wait_until_held_back(writers):
    """Returns how much they have written."""

    def written():
        return sum(int(re.search(r"wchar: (\d+)", Path(f"/proc/{p}/io").read_text())[1]) for p in writers)

    def is_held_back():
        before = written()
        time.sleep(0.2)
        return 1_000_000 < before == written()

    wait_until(is_held_back, "the ranks block")
    return written()


def test_a_slow_reader_holds_the_ranks_back_and_loses_nothing(launcher):
    count = 1_000_000
    with Running(launcher, "-n", 2, "sh", "-c", f"echo $PMI_RANK $$ >&2; exec seq {count}", text=False) as job:
        writers = [int(job.stderr.readline().split()[1]) for _ in range(2)]
        assert wait_until_held_back(writers) < 8_000_000
        assert job.finish().stdout.count(b"\n") == 2 * count


def test_errors_pass_while_nobody_reads_the_output(launcher, tmp_path):
    script = f"yes & echo $! >&2; until test -e {tmp_path}/go; do sleep 0.01; done; echo trouble >&2; wait"
    with Running(launcher, "-n", 1, "sh", "-c", script) as job:
        wait_until_held_back([int(job.stderr.readline())])
        (tmp_path / "go").touch()
        assert job.stderr.readline() == "trouble\n"


def test_a_closed_reader_ends_the_job_as_in_a_pipeline(launcher):
    with Running(launcher, "-n", 2, "yes") as job:
        job.stdout.close()
        assert job.wait(60) == 128 + signal.SIGPIPE
        assert job.stderr.read() == "dunlin: cannot write to stdout: Broken pipe\n"


def test_a_full_disk_is_a_failure(launcher):
    done = run("sh", "-c", '"$0" -n 1 echo lost >/dev/full', launcher, check=False)
    assert (done.returncode, done.stderr) == (1, "dunlin: cannot write to stdout: No space left on device\n")


def test_closed_standard_streams_do_no_harm(launcher, rank):
    assert run("sh", "-c", '"$0" -n 2 "$1" <&- >&- 2>&-', launcher, rank, check=False).returncode == 0
