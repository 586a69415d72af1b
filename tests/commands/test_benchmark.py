import sys

from harness import ROOT, run


def test_the_benchmark_gives_a_figure_for_each_row_asked_for(build):
    build.make("all")
    options = ["--dunlin", build.folder, "--alone", "--rounds", 1]
    output = run(sys.executable, ROOT / "bench/run.py", *options, "host", "start", "latency-?[BK]", "barrier").stdout
    rows = {words[0]: words[1] for words in map(str.split, output.splitlines()) if len(words) == 2}
    del rows["dunlin"]
    assert sorted(rows) == ["2-ranks", "64-ranks", "barrier", "latency-1K", "latency-8B"]
    assert all(float(figure) > 0 for figure in rows.values())
