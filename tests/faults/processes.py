"""Processes that tests start, watch and kill. Tests wait for events, never for a guessed time."""

import subprocess
import time

PATIENCE = 300
"""Seconds before a wait fails: far more than anything takes, even on a loaded machine."""


class Process:
    """A running command whose output goes to `log`.out and `log`.err."""

    def __init__(self, command, log, **options):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, **options
            )

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def running(self):
        return self.popen.poll() is None

    def wait(self):
        try:
            return self.popen.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            raise AssertionError(f"Still running after {PATIENCE} s: {self}") from None

    def finish(self, expect=0):
        if (code := self.wait()) != expect:
            raise AssertionError(f"Exit code {code}, not {expect}: {self}")
        return self

    def __str__(self):
        return f"{self.popen.args}\n{self.stdout[-4000:]}\n{self.stderr[-4000:]}"


def wait_until(happened, what, process=None, pause=0.2):
    """Poll until `happened()` is true, failing at once if `process` ends first."""
    deadline = time.monotonic() + PATIENCE
    while True:
        ended = process is not None and not process.running
        if result := happened():
            return result
        if ended or time.monotonic() > deadline:
            raise AssertionError(f"Waited in vain for {what}. {process or ''}")
        time.sleep(pause)
