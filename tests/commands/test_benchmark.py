"""The benchmark runs and publishes. Its figures are not judged here."""

import sys

from harness import ROOT, run


def test_the_benchmark_publishes_a_figure_for_each_row_asked_for(build, tmp_path):
    build.make("all")
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- host -->\nold\n<!-- host -->\nbetween\n<!-- start --><!-- start -->\n")
    options = ["--dunlin", build.folder, "--alone", "--rounds", 1, "--publish", page]
    run(sys.executable, "-B", ROOT / "bench/run.py", *options, "host", "start", "latency-?[BK]", "barrier")
    lines = page.read_text().splitlines()
    rows = {words[1]: words[3] for words in map(str.split, lines) if len(words) == 5 and words[1] != "---"}
    assert sorted(rows) == ["2-ranks", "64-ranks", "barrier", "latency-1K", "latency-8B"]
    assert all(float(figure.rstrip("?")) > 0 for figure in rows.values())
    assert [line for line in lines if line.isalpha()] == ["before", "between"]
