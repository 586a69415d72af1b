"""Jobs that a test disturbs while they run."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import clean_environment

PATIENCE = 60


def wait_until(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s until {what}"
        time.sleep(0.01)
    return value


def _status_fields(process):
    return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()


def parent_of(process):
    return int(_status_fields(process)[1])


def state_of(process):
    """The kernel's letter for it, with Z also for a process that is not there."""
    try:
        return _status_fields(process)[0]
    except OSError:
        return "Z"


def wait_until_gone(processes):
    wait_until(lambda: all(state_of(process) in "ZX" for process in processes), f"{processes} are gone")


def _foreground():
    """The tests may themselves run in the background, or under nohup."""
    os.setpgrp()
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Running(subprocess.Popen):
    """A command in a process group of its own, which is killed if the test leaves it running."""

    def __init__(self, *words, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = clean_environment(**env or {})
        super().__init__([str(word) for word in words], env=environment, preexec_fn=_foreground, **pipes | options)

    def __exit__(self, *details):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*details)

    def read_processes(self, ranks):
        """Reads the lines "RANK ID ID...", and returns the ids by rank."""
        rows = sorted([int(word) for word in self.stdout.readline().split()] for _ in range(ranks))
        assert all(rows), self.finish()
        return [row[1:] for row in rows]

    def finish(self):
        stdout, stderr = self.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(self.args, self.returncode, stdout, stderr)
