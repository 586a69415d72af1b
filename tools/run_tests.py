"""Runs the tests against the plain build and, beside that, against the builds with sanitizers."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

# The folder's suffix, the sanitizers, and which tests. Building the other two ABIs again would add only time.
ONE_ABI = ["-k", "not openmpi and not mpich"]
SANITIZED = [
    ("-address", "address,undefined", ["-m", "sanitized", *ONE_ABI]),
    ("-thread", "thread", ["-m", "threaded", *ONE_ABI]),
]
FAILURES_MAX = 10  # each may have taken minutes to time out
UCC = "ucc=1.8.0"


def provide_ucc(build: str) -> None:
    """Debian 12 has no package of it. Where it cannot be had, its tests skip and say so."""
    prefix = Path(build, "ucc").resolve()
    library = prefix / "lib/libucc.so.1"
    if "DUNLIN_TEST_UCC" in os.environ:
        return
    if not library.exists() and shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", UCC]
        if subprocess.run(["timeout", "120", *create]).returncode:
            shutil.rmtree(prefix, ignore_errors=True)
    if library.exists():
        os.environ["DUNLIN_TEST_UCC"] = str(prefix)


def count_outcomes(report: Path) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        tags = {child.tag for child in case}
        outcomes["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    return outcomes


def run_suite(build: str, sanitizers: str, selection: list[str], live: bool) -> Counter[str]:
    report = Path(build, "report.xml")
    report.unlink(missing_ok=True)
    make = ["make", "--no-print-directory", f"BUILD={build}", f"CMAKE_FLAGS=-DSANITIZE={sanitizers}"]
    pytest = [sys.executable, "-B", "-m", "pytest", "-q", f"--build={build}", f"--junitxml={report}"]
    pytest += [f"--maxfail={FAILURES_MAX}", *selection]
    output = None if live else subprocess.PIPE
    for command in ([*make, "configured" if sanitizers else "all"], pytest):
        done = subprocess.run(command, stdout=output, stderr=subprocess.STDOUT, text=True)
        if done.stdout and (done.returncode or command is pytest):
            print(f"\n{build}:\n{done.stdout}", flush=True)
        if done.returncode:
            break
    outcomes = count_outcomes(report)
    outcomes["failed"] = max(outcomes["failed"], done.returncode != 0)
    return outcomes


def main() -> None:
    build = sys.argv[1]
    provide_ucc(build)
    with ThreadPoolExecutor(1) as beside:
        others = [beside.submit(run_suite, build + end, kinds, tests, False) for end, kinds, tests in SANITIZED]
        outcomes = run_suite(build, "", [], True)
    for other in others:
        outcomes.update(other.result())
    if outcomes["skipped"]:
        print(f"{outcomes['skipped']} skipped")
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed")
    sys.exit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main()
