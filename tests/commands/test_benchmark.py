"""The benchmark runs and publishes. Its figures are not judged here."""

import re
import sys

from harness import ROOT, run


def test_the_benchmark_publishes_a_figure_for_each_row_asked_for(build, tmp_path):
    build.make("all")
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- host -->\nold\n<!-- host -->\nbetween\n<!-- start --><!-- start -->\n")
    options = ["--dunlin", build.folder, "--alone", "--rounds", 1, "--seconds", 600, "--publish", page]
    run(sys.executable, "-B", ROOT / "bench/run.py", *options, "host", "start", "latency-?[BK]", "barrier")
    lines = page.read_text().splitlines()
    rows = {words[1]: words[3] for words in map(str.split, lines) if len(words) == 5 and words[1] != "---"}
    assert sorted(rows) == ["2-ranks", "64-ranks", "barrier", "latency-1K", "latency-8B"]
    assert all(float(figure.rstrip("?")) > 0 for figure in rows.values())
    assert [line for line in lines if line.isalpha()] == ["before", "between"]


def test_every_row_checks_its_results_and_layouts_share_a_table(build, tmp_path):
    build.make("all")
    page = tmp_path / "page.md"
    page.write_text("<!-- host tcp --><!-- host tcp -->\n<!-- threads --><!-- threads -->\n")
    options = ["--dunlin", build.folder, "--alone", "--rounds", 1, "--seconds", 600, "--publish", page]
    run(sys.executable, "-B", ROOT / "bench/run.py", *options, "host", "tcp", "threads")
    sources = "".join(path.read_text() for path in (ROOT / "bench/rows").glob("*.c"))
    wanted = set(re.findall(r'^ROW\("(?!many-)(.*?)"', sources, re.MULTILINE)) | {"1-thread", "2-threads"}
    assert set(re.findall(r"^\| (\S+) \| \d", page.read_text(), re.MULTILINE)) == wanted
    assert page.with_suffix(".svg").exists()


def test_rows_are_right_on_more_ranks_and_can_be_left_out(build, tmp_path):
    build.make("all")
    commands, rows = build.folder / "bin", tmp_path / "rows"
    run(commands / "mpicc", "-O2", "-D_GNU_SOURCE", *(ROOT / "bench/rows").glob("*.c"), "-o", rows)
    output = run(commands / "mpirun", "-n", 6, rows, 60, "!(many-*)", "-barrier").stdout
    timed = {line.split()[0] for line in output.splitlines()}
    assert {"make-window", "alltoallv-20K", "ring-150K"} <= timed
    assert "barrier" not in timed
