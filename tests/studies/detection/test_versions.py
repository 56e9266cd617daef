"""Stored counts of a user's detector are used again exactly while it behaves the same."""

import enum
import os
import sqlite3
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import mimo
from mimo.detection.plugins.probes import are_alike

RUN = {"snr": 10, "frames": 300, "backend": "inline", "gpu": False}


def errors(detector, **options):
    return [row["bit_errors"] for row in mimo.detect(detector, **RUN | options)]


def curves(out="results"):
    return pd.read_parquet(f"{out}/detection").curve_id.nunique()


def zf(y, h):
    return (np.linalg.pinv(h) @ y[..., None])[..., 0]


def per_snr(y, h, noise_variance):
    return zf(y, h) * np.load(f"w{round(-10 * np.log10(noise_variance[0]))}.npy")


class Exported:
    def __init__(self):
        self.network = torch.export.load("w.pt2").module()

    def __call__(self, y, h, noise_variance):
        return zf(y, h) * self.network(torch.ones(1)).item()


def from_hdf5(y, h, noise_variance):
    with h5py.File("w.h5") as file:
        return zf(y, h) * file["w"][()]


def from_database(y, h, noise_variance):
    with closing(sqlite3.connect("w.db")) as database:
        return zf(y, h) * database.execute("PRAGMA user_version").fetchone()[0]


def from_environment(y, h, noise_variance):
    return zf(y, h) * float(os.environ["WEIGHT"])


@pytest.mark.parametrize(
    "detector", [per_snr, Exported, from_hdf5, from_database, from_environment]
)
def test_weights_count_by_whatever_route_they_come(detector, monkeypatch):
    np.save("w20.npy", 1.0)
    counts = []
    for sign in 1, -1, 1:
        np.save("w10.npy", sign)
        layer = torch.nn.Linear(1, 1, bias=False)
        layer.weight.data.fill_(sign)
        if detector is Exported:
            torch.export.save(torch.export.export(layer, (torch.ones(1),)), "w.pt2")
        with h5py.File("w.h5", "w") as file, closing(sqlite3.connect("w.db")) as database:
            file["w"] = sign
            database.execute(f"PRAGMA user_version = {sign}")
        monkeypatch.setenv("WEIGHT", str(sign))
        counts += errors(detector)
        assert mimo.load().bit_errors.tolist() == counts[-1:]
    (right,) = errors("zf", out=None)
    assert counts == [right, 300 * 8 - right, right]
    assert curves() == 2


def test_a_curve_is_not_extended_to_a_new_point_once_an_old_point_has_changed():
    for snr in 5, 10, 15:
        np.save(f"w{snr}.npy", 1.0)
    errors(per_snr, snr=5)
    errors(per_snr, snr=10)
    assert curves() == 1
    np.save("w5.npy", -1.0)
    errors(per_snr, snr=15)
    assert curves() == 2
    assert mimo.load().snr_db.tolist() == [15]


def hard(y, h, noise_variance, constellation):
    estimates = zf(y, h) * float(os.environ["WEIGHT"])
    return constellation[np.abs(estimates[..., None] - constellation).argmin(-1)]


@pytest.mark.parametrize(("detector", "retrained"), [(hard, 1.02), (from_environment, 1.002)])
def test_a_slight_change_shows_at_a_high_snr_but_rounding_does_not(
    detector, retrained, monkeypatch
):
    for weight, stored in (1, 1), (1 + 2e-6, 1), (retrained, 2):
        monkeypatch.setenv("WEIGHT", str(weight))
        errors(detector, snr=60, modulation="16qam")
        assert curves() == stored


def test_a_change_in_one_frame_shows_where_the_others_repeat_exactly():
    soft = np.random.default_rng(0).normal(size=(256, 8)).astype(np.float32)
    for outputs, is_rounding in (soft, False), (np.sign(soft), True):
        changed = outputs.copy()
        changed[7, 0] += 2
        assert are_alike(outputs, changed) == is_rounding


class Level(enum.Enum):
    LOW, HIGH = 1, 3


@dataclass
class Config:
    gain: int


class Configured:
    __slots__ = ("_kept",)

    def __init__(self, config):
        self._kept = config

    def __call__(self, y, h, noise_variance):
        return zf(y, h)


@pytest.mark.parametrize(
    ("configs", "settings"),
    [
        ([{"gain": 1}, {"gain": 3}], ["gain=1", "gain=3"]),
        ([Config(1), Config(3)], ["gain=1", "gain=3"]),
        ([Namespace(gain=1), Namespace(gain=3)], ["gain=1", "gain=3"]),
        ([np.array(1), np.array(3)], ["kept=1", "kept=3"]),
        (list(Level), ["kept=HIGH", "kept=LOW"]),
    ],
)
def test_settings_in_a_container_make_curves_and_not_versions(configs, settings):
    for config in configs:
        errors(Configured(config))
    assert sorted(mimo.load().curve) == [f"Configured({each})" for each in settings]


def test_single_precision_that_rounds_another_way_is_the_same_detector(monkeypatch):
    def single(y, h, noise_variance):
        order = slice(None, None, int(os.environ["STEP"]))  # The order in which sums are taken.
        y, h = y[:, order].astype(np.complex64), h[:, order].astype(np.complex64)
        return np.linalg.solve(h.conj().mT @ h, h.conj().mT @ y[..., None])[..., 0]

    for step in "1", "-1":
        monkeypatch.setenv("STEP", step)
        errors(single, snr="0:10:40", tx=8, rx=8, modulation="64qam")
    assert curves() == 1


def test_a_detector_with_unseeded_draws_never_pools(caplog):
    def noisy(y, h, noise_variance):
        return zf(y, h) + np.random.default_rng().normal(size=y.shape)

    errors(noisy)
    errors(noisy, frames=600)
    assert sorted(mimo.load(all_versions=True).frames) == [300, 600]
    assert "give it a parameter `rng`" in caplog.text


def test_folders_agree_on_a_version_or_show_their_conflict():
    for snr in 5, 10, 20:
        np.save(f"w{snr}.npy", 1.0)
    errors(per_snr, snr=5, out="a")
    errors(per_snr, snr=10, out="b")
    mimo.merge("b", out="a")
    assert mimo.load("a").snr_db.tolist() == [5, 10]

    np.save("w10.npy", -1.0)
    errors(per_snr, snr=10, out="c")
    with pytest.raises(mimo.SpecError, match="behaved differently in a and in c"):
        mimo.merge("c", out="a")


def test_without_its_probes_a_changed_detector_still_gets_new_counts(monkeypatch):
    for sign in 1, -1:
        monkeypatch.setenv("WEIGHT", str(sign))
        errors(from_environment)
        for probe in Path("results/probes").glob("*/*.npy"):
            probe.write_bytes(b"")
    assert curves() == 2


def test_a_worker_that_behaves_otherwise_counts_nothing(ray_cluster, monkeypatch):
    def detect(y, h, noise_variance):
        return zf(y, h) * float(os.environ.get("ONLY_IN_THE_DRIVER", 1))

    monkeypatch.setenv("ONLY_IN_THE_DRIVER", "-1")
    with pytest.raises(mimo.RunError, match="other estimates on a worker"):
        errors(detect, backend="ray")
    assert not Path("results/detection").exists()


def test_a_record_refuses_a_retrained_model(cli):
    small = {"name": "m", "tx": 2, "rx": 4, "layers": 2, "batch": 8, "gpu": False}
    mimo.detnet_train(steps=1, **small)
    first = errors("m", snr=0)
    (record,) = Path("results/runs").glob("detect-*")
    assert mimo.run(record).results[0][0]["bit_errors"] == first[0]
    assert mimo.run(record, seed=1).results

    mimo.detnet_train(steps=3, **small)
    refusal = cli("run", record)
    assert refusal.exit_code == 2
    assert "m has changed since the run" in refusal.stderr

    record.write_text(record.read_text().replace('"frames": 300', '"frames": 400', 1))
    assert mimo.run(record).results[0][0]["frames"] == 400


def test_a_record_refuses_a_plugin_whose_weights_have_changed():
    Path("mine.py").write_text(
        "import numpy\ndef detect(y, h, v, k=1): return y * numpy.load(f'w{round(1 / v[0])}.npy')"
    )
    np.save("w10.npy", 1.0)
    np.save("w100.npy", 1.0)
    first = errors("mine.py:detect:k=2")
    (record,) = Path("results/runs").iterdir()
    assert mimo.run(record, out="again").results[0][0]["bit_errors"] == first[0]
    np.save("w10.npy", -1.0)
    for out in "results", "elsewhere":
        with pytest.raises(mimo.SpecError, match="has changed since the run"):
            mimo.run(record, out=out)
