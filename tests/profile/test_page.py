"""The page of --profile, as headless Chromium draws it."""

import html
import json
import re
import shutil

from harness import line_of, needs, run
from profiles import FRAGMENT, WORKLOAD

pytestmark = needs("chromium")


def drawn(page):
    """The markup that the page's script has made."""
    # Chromium has no sandbox for root, and the page needs no network.
    flags = (
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--ipc-connection-timeout=600",  # or a helper process that starts slowly gives up after 15 s
    )
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    own_folder = f"--user-data-dir={page.parent}/browser"
    document = run("chromium", *flags, offline, own_folder, "--dump-dom", page.as_uri(), timeout=600).stdout
    main = re.search(r"<main>(.*)</main>", document, re.S)[1]
    assert not re.search("noscript|NaN|undefined|Infinity", main)
    return main


def words(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", "|", markup)))


def test_a_real_job_is_shown_and_hostile_names_stay_text(mpirun, workload, profile, tmp_path):
    name = '</script><img src=x onerror="document.body.remove()"><!--'
    argument = "\u2028é\"\\'&amp;<script>"
    program = shutil.copy(workload, tmp_path / "<b>app")
    run("strip", program)  # so that its name is shown in place of lines
    mpirun(
        *profile.options, "-n", 2, program, "traffic", name, argument, ":", "-n", 1, workload, "traffic", "\udcffé<i>"
    )
    markup = drawn(profile.page)
    assert not re.search("<(img|b|script)[ >]", markup)
    text = words(markup)
    for expected in (name, "<b>app+0x", "?é<i>", "&amp;<script>", "The ranks sent 12 messages, 2.34 KiB in all"):
        assert expected in text
    assert "ranks 0-1: <b>app · rank 2: workload" in text
    assert "0|1|1.18 KiB|6|" in text
    assert any(event["args"]["at"].startswith("<b>app") for event in profile.events())


def test_a_failure_is_told_first(mpirun, workload, profile):
    mpirun("--profile", profile.page, "-n", 2, workload, "fail", "abort", check=False)
    before_summary = words(drawn(profile.page)).partition("Summary")[0]
    assert "The job failed, with exit status 7" in before_summary
    assert f"Rank 0 ended inside MPI_Sendrecv at {line_of(WORKLOAD, 'stuck')}" in before_summary


def test_the_slow_one_of_a_thousand_ranks_is_named(mpirun, workload, profile):
    """A real rank's fragment is the pattern. All run for 10 s, and wait in a collective for 6 s, but for rank 637."""
    mpirun("--profile", profile.page, "-n", 1, workload, "nothing")
    (launch,), (pattern,) = profile.fragments("launch"), profile.ranks()
    fragments = [launch | {"size": 1000}, *profile.fragments("end")]
    for rank in range(1000):
        busy = 10**9 if rank == 637 else 6 * 10**9
        figures = {"rank": rank, "began": 0, "ended": 10**10, "busy": busy, "period": 10**8, "oversubscribed": True}
        tables = {
            "sites": [[pattern["sites"][0][0], 1, busy, busy, 0]],
            "teams": [[1000, 1, busy, 0, busy, "1", "MPI_COMM_WORLD"]],
            "partners": [[(rank + 1) % 1000, 1, 2048 if rank == 999 else 1024, 0]],
        }
        fragments.append(pattern | figures | tables)
    data = "".join(f'<script type="application/json">{json.dumps(fragment)}</script>\n' for fragment in fragments)
    profile.page.write_text(FRAGMENT.sub("", profile.page.read_text()) + data)
    text = words(drawn(profile.page))
    assert text.index("more ranks than cores") < text.index("The ranks spent")
    assert "The ranks spent 60% of their time in MPI, and 40% computing" in text
    assert "rank 637 computed for 9 s, and the average rank for 4 s" in text
    assert "The others wait most for rank 637: 100% of all waiting" in text
    assert "Messages|999|0|2 KiB|1|" in text
