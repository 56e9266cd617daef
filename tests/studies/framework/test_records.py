"""A record runs again to the same result, or says why it cannot."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import mimo
from mimo.batch.storage.store import Store
from mimo.sttc.code import Code

MATRIX = [[0, 0, 2, 1], [2, 1, 0, 0]]
SMALL = {"snr": 10, "frames": 32}


def record():
    (path,) = Path("results/runs").iterdir()
    return path


def counts(rows):
    return [(row["curve"], row["snr_db"], row["frames"], row["ber"]) for row in rows]


@pytest.mark.parametrize(
    "call",
    [
        lambda: mimo.sttc_simulate("tarokh-8-8psk", snr=[12, 16], rx=2, errors=20, seed=3),
        lambda: mimo.sttc_simulate(MATRIX, **SMALL),
        lambda: mimo.sttc_simulate(["baro-4", np.array(MATRIX)], **SMALL),
        lambda: mimo.sttc_simulate(np.array([MATRIX]), snr=np.array(9.5), frames=np.int64(32)),
        lambda: mimo.detect({"Mine": "zf"}, tx=2, rx_correlation=np.float32(0.3), **SMALL),
    ],
)
def test_a_record_and_its_printed_command_give_the_same_counts(cli, call):
    first = call()
    (again,) = mimo.run(record(), out="again").results
    assert counts(again) == counts(first)

    (run,) = mimo.status().runs
    typed = json.loads(cli(*shlex.split(run["command"])[1:], "--out", "typed", "--json").stdout)
    assert [row[1:] for row in counts(typed)] == [row[1:] for row in counts(first)]


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: mimo.sttc_simulate(Code(((0, 0, 0, 1, 2, 3),), psk=8), **SMALL), "codes"),
        (lambda: mimo.detect("zf", link=mimo.Link(2, 3), **SMALL), "link"),
        (lambda: mimo.detect("zf", channels=np.eye(2), axes="rx,tx", **SMALL), "channels"),
    ],
)
def test_a_record_of_python_objects_says_that_it_cannot_run(call, argument):
    call()
    with pytest.raises(mimo.SpecError, match=f"Python objects as {argument}"):
        mimo.run(record())
    next(Path("results").glob("[sd]*/*.parquet")).unlink()
    assert mimo.status().runs[0]["continue_with"].startswith("Run the program that called mimo.")


def test_a_job_finds_its_own_record_again():
    class Ones(mimo.Job):
        table = mimo.Table("ones", {"x": "int64"}, key=("x",))

        def points(self):
            return [(1,)]

        def run(self, points, trials):
            return [{"x": 1}]

    for job in Ones(), Ones():
        mimo.collect(job, frames=5)
    assert len(mimo.status().runs) == 1


def test_a_record_refuses_a_file_that_has_changed_or_gone(cli):
    codes = Path("my codes.txt")
    codes.write_text("mine = 2013/2201")
    first = mimo.sttc_simulate(codes, **SMALL)
    assert mimo.run(record(), out="again").results == [first]

    for text in "mine = 0212/2320", "mine = 0212/2320  # Only the comment is new.":
        codes.write_text(text)
        refusal = cli("run", record())
        assert refusal.exit_code == 2
        assert "my codes.txt has changed" in refusal.stderr
        assert cli(*shlex.split(refusal.stderr.partition("now: mimo")[2])).exit_code == 0
        assert cli("run", record()).exit_code == 0

    codes.unlink()
    assert "my codes.txt, which is not here" in cli("run", record()).stderr


def interrupted(monkeypatch, call):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "append", interrupt)
        with pytest.raises(KeyboardInterrupt):
            call()
    (run,) = mimo.status().runs
    return shlex.split(run["continue_with"])[1:]


def test_going_on_with_a_study_file_runs_its_later_steps(cli, monkeypatch):
    Path("s.toml").write_text('command = "sttc simulate"\ncodes = "baro-4"\nsnr = 9\nrx = [1, 2]')
    assert cli(*interrupted(monkeypatch, lambda: mimo.run("s.toml", seed=4))).exit_code == 0
    assert [run["state"] for run in mimo.status().runs] == ["finished"] * 2
    assert set(mimo.load().seed) == {4}


def test_going_on_keeps_the_backend(monkeypatch):
    words = interrupted(monkeypatch, lambda: mimo.sttc_simulate("baro-4", backend="inline"))
    assert words[-2:] == ["--backend", "inline"]


def test_status_skips_what_is_no_record(caplog):
    mimo.sttc_simulate("baro-4", **SMALL)
    Path("results/runs/notes.json").write_text('{"step": [{}], "record": {}}')
    Path("results/runs/old").mkdir()
    assert len(mimo.status().runs) == 1
    assert caplog.text.count("Skipping") == 2


def test_a_plugins_record_from_before_probes_still_runs():
    source = Path("mine.py")
    source.write_text("def detect(y, h, noise_variance): return y")
    first = mimo.detect("mine.py:detect", **SMALL)
    document = json.loads(record().read_text())
    document["record"]["asked"]["detection"][0][0][0] = "0" * 16  # Its id came from no probe.
    record().write_text(json.dumps(document))
    with pytest.raises(mimo.SpecError, match="has changed since the run"):
        mimo.run(record(), out="again")

    del document["record"]["step_id"]  # As 0.1.0 wrote it.
    record().write_text(json.dumps(document))
    assert counts(mimo.run(record(), out="again").results[0]) == counts(first)
    source.write_text("def detect(y, h, noise_variance): return -y")
    with pytest.raises(mimo.SpecError, match=r"mine\.py has changed"):
        mimo.run(record(), out="again")
