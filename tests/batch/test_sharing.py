"""Commands at once in one folder, as threads. Killed ones are in tests/faults."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import mimo
from mimo.batch.storage import claims
from mimo.batch.storage.claims import EVERYTHING, Claims, LostClaim
from mimo.batch.storage.folder import Folder
from mimo.studies.framework.arguments import RunOptions
from mimo.studies.framework.study import active_engine, study
from mimo.studies.microsim import gates
from tests.batch.coins import Coins, heads


@study
def climb(steps: list, **_: Unpack[RunOptions]) -> list:
    """Like a stop rule or a search, keep asking without a flush in between."""
    found = []
    for job, frames, meeting in steps:
        found.append([row["heads"] for row in active_engine().totals(job, frames).values()])
        if meeting:
            meeting.wait(60)
    return found


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def stored():
    return (
        pd.read_parquet("results/coins").groupby(["curve_id", "snr_db"])[["frames", "heads"]].sum()
    )


def test_two_that_each_hold_what_the_other_needs_next_both_finish():
    meeting, a, b = threading.Barrier(2), Coins((0.25,)), Coins((0.5,))
    one, other = at_once(
        lambda: climb([(a, 100, meeting), (b, 200, None)]),
        lambda: climb([(b, 100, meeting), (a, 200, None)]),
    )
    assert one == [[heads(0.25, range(100))], [heads(0.5, range(200))]]
    assert other == [[heads(0.5, range(100))], [heads(0.25, range(200))]]
    assert a.computed == b.computed == 200
    assert list(stored().frames) == [200, 200]


def test_ladders_over_thousands_of_shared_points_compute_each_trial_once():
    jobs = [Coins((0.5,), tuple(map(str, range(n, n + 1500)))) for n in (0, 500, 1000)]
    results = at_once(*(lambda job=job: climb([(job, n, None) for n in (16, 32)]) for job in jobs))
    assert all(result[-1] == [heads(0.5, range(32))] * 1500 for result in results)
    assert stored().to_numpy().tolist() == [[32, heads(0.5, range(32))]] * 2500
    assert sum(job.computed for job in jobs) == 2500 * 32


def test_study_files_with_their_steps_in_opposite_orders_count_as_one_run():
    step = '[[step]]\ncommand = "sttc simulate"\ncodes = "{}"\nsnr = "8,16"\nerrors = 200\n'
    files = {"one.toml": ("tarokh-4", "baro-4"), "other.toml": ("baro-4", "tarokh-4")}
    for name, codes in files.items():
        Path(name).write_text("".join(map(step.format, codes)))
    mimo.run("one.toml", out="alone", backend="inline")
    at_once(*(lambda name=name: mimo.run(name, backend="inline") for name in [*files, *files]))
    columns = ["curve", "snr_db", "frames", "bit_errors"]
    pd.testing.assert_frame_equal(mimo.load()[columns], mimo.load("alone")[columns])


def test_a_study_does_not_wait_for_its_own_caller():
    @study
    def outer(**_: Unpack[RunOptions]) -> list:
        active_engine().totals(Coins(), 100)
        return climb([(Coins(), 200, None)], out="results")

    assert outer() == [[heads(bias, range(200)) for bias in (0.25, 0.5)]]
    assert list(stored().frames) == [200, 200]


def test_equal_points_are_one_claim_however_they_are_typed():
    started = threading.Event()

    class Slow(Coins):
        def run(self, points, trials):
            started.set()
            time.sleep(0.2)
            return super().run(points, trials)

    late = Coins((np.float32(1), -0.0))
    at_once(
        lambda: climb([(Slow((1, 0)), 16, None)]),
        lambda: started.wait() and climb([(late, 16, None)]),
    )
    assert late.computed == 0


def test_only_one_at_a_time_is_alone():
    inside, counts = [], []

    @study
    def visit(**_: Unpack[RunOptions]) -> None:
        with active_engine().alone("models/m"):
            inside.append(1)
            time.sleep(0.05)
            counts.append(len(inside))
            inside.pop()

    at_once(*[visit] * 5)
    assert counts == [1] * 5


def test_another_machines_claim_lasts_while_its_heart_beats(monkeypatch):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(claims, "MISSED_BEATS", 25)
    folder = Folder("results")
    with closing(Claims(folder)) as theirs, closing(Claims(folder)) as ours:
        monkeypatch.setattr(claims, "_machine", lambda: "another")

        def try_for(seconds):
            until = time.monotonic() + seconds
            while not (taken := ours.take("coins", {EVERYTHING})) and time.monotonic() < until:
                time.sleep(0.01)
            return taken

        assert theirs.take("coins", {"a", "b"}) == {"a", "b"}
        assert ours.take("coins", {"b", "c"}) == {"c"}
        assert ours.take("dice", {"a"}) == {"a"}
        assert not try_for(1.5)
        theirs.confirm()
        theirs._closed.set()  # Its heart stops, and its claim stays.
        assert try_for(60)
        with pytest.raises(LostClaim):
            theirs.confirm()


def test_a_users_own_parquet_files_break_nothing(cli):
    mimo.sttc_simulate("tarokh-4", snr=10, frames=64)
    ours = pq.read_table("results/sttc")
    strays = {
        "sttc/0-summary.parquet": lambda path: pd.DataFrame({"x": [1]}).to_parquet(path),
        "sttc/all.parquet": ours.to_pandas().to_parquet,
        "sttc/some.parquet": lambda path: pq.write_table(ours.drop_columns("device"), path),
        "sttc/parts.parquet/0.parquet": ours.to_pandas().to_parquet,
        "training/mine.parquet": ours.to_pandas().to_parquet,
        "exports/sttc.parquet": lambda path: pq.write_table(ours, path),
        "top.parquet": ours.to_pandas().to_parquet,
    }
    for name, write in strays.items():
        Path("results", name).parent.mkdir(exist_ok=True)
        write(Path("results", name))

    expected = mimo.sttc_simulate("tarokh-4", snr=10, frames=128, out=None)
    assert mimo.sttc_simulate("tarokh-4", snr=10, frames=128) == expected
    for command in ("status", "show", "report", "merge", "merge results --out copy"):
        assert cli(*command.split()).exit_code == 0, command
    assert list(mimo.load().frames) == list(mimo.load("copy").frames) == [128]
    assert all(Path("results", name).exists() for name in strays)


def test_a_model_that_two_commands_ask_for_is_trained_once():
    def train():
        return mimo.detnet_train(tx=2, rx=4, layers=2, steps=20, batch=16, backend="inline")

    assert sorted(model.reused for model in at_once(train, train)) == [False, True]


def test_a_gate_that_two_commands_ask_for_is_fitted_once(monkeypatch):
    fits, fit_gate = [], gates.fit_gate
    monkeypatch.setattr(gates, "fit_gate", lambda *given: fits.append(1) or fit_gate(*given))

    def fit():
        return mimo.microsim_fit(opponents=12, channels=20, frames=200, backend="inline").model

    assert len(set(at_once(fit, fit))) == len(fits) == 1
