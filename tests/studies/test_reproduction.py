"""The main job, with each part cut down to a moment's work."""

import json
import logging
from functools import partial
from pathlib import Path

import pytest

import mimo
from mimo.studies import reproduction
from mimo.studies.training import duration as training_time
from tests.studies.framework.test_gpus import broken_gpu  # noqa: F401


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    evaluate = partial(
        mimo.microsim_evaluate, opponents=4, channels=20, pairs=2, frames=64, long_frames=64
    )
    monkeypatch.setattr(reproduction, "microsim_evaluate", evaluate)
    monkeypatch.setattr(
        reproduction, "detnet_train", partial(mimo.detnet_train, layers=3, steps=3, batch=8)
    )
    for name, frames in {"CODE_FRAMES": 64, "VECTORS": 32, "NOTEBOOK_VECTORS": 64}.items():
        monkeypatch.setattr(reproduction, name, frames)


def stored():
    """Every file, but for the time at which each label was last run."""
    files = {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}
    labels = Path("results/labels").iterdir()
    return files | {path: json.loads(files[path])["curves"] for path in labels}


def test_it_runs_both_studies_and_a_second_run_changes_nothing(cli):
    summary = cli("reproduce", "--backend", "inline").stdout
    for part in ("symmetric", "always-first", "our own variant", "notebook's ZF", "report.html"):
        assert part in summary
    before = stored()
    assert before[Path("results/report.html")].count(b"<img") == 4

    again = json.loads(cli("reproduce", "--json").stdout)  # By default on Ray, which is not needed.
    assert {row["curve"] for row in again["detection"]} == {"detnet-shared", "zf", "ml"}
    assert len(again["microsimulation"]) == 6 * 5
    assert stored() == before
    assert [run["command"] for run in mimo.status().runs] == ["mimo reproduce"]


def test_full_first_says_how_long_it_takes_and_adds_the_lecture_preset(monkeypatch, caplog):
    monkeypatch.setattr(
        training_time, "estimate_seconds", lambda preset, vectors, gpu: (3600, vectors / 6.4)
    )
    with caplog.at_level(logging.INFO, "mimo"):
        result = mimo.reproduce(full=True, backend="inline")
    assert "2:00:00" in caplog.messages[0]
    assert "0:02:00" in caplog.messages[0]
    assert [model.name for model in result.models] == ["detnet-shared", "detnet-lecture"]
    assert {row["frames"] for row in result.detection} == {64}


@pytest.mark.usefixtures("broken_gpu")
def test_a_broken_gpu_is_noted_once_skipped_on_request_or_refused_before_any_work(cli):
    refused = cli("reproduce", "--backend", "inline", "--gpu")
    assert (refused.exit_code, "no kernel image" in refused.stderr) == (1, True)
    assert not Path("results/sttc").exists()
    for flags, notices in ([], 1), (["--no-gpu"], 0):
        result = cli("reproduce", "--backend", "inline", *flags)
        assert (result.exit_code, result.stderr.count("no kernel image")) == (0, notices)
