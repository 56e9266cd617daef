import io
import logging
import sys

import pytest

from mimo.batch import meter


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(meter, "QUIET_SECONDS", -1)
    monkeypatch.setattr(meter, "LOG_SECONDS", -1)


def test_a_notebook_gets_one_line_that_is_wiped_at_the_end(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := NotebookStream())
    with meter.meter("sttc", 200, "frames") as advance:
        advance(50)
        advance(50)

    _, first, second, wipe, rest = stream.getvalue().split("\r")
    assert first.startswith("sttc: 25% of 200 frames")
    assert second.startswith("sttc: 50% of 200 frames")
    assert (wipe, rest) == (" " * max(len(first), len(second)), "")


def test_a_script_without_a_terminal_only_logs(caplog, capsys):
    with caplog.at_level(logging.INFO), meter.meter("sttc", 200, "frames") as advance:
        advance(50)

    assert caplog.messages[0].startswith("sttc: 25% of 200 frames")
    assert capsys.readouterr().err == ""
