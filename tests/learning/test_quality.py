"""Short runs of each preset, through the same commands that users call."""

import pytest

import mimo

# Printed by the KIT lecture notebook (kit-cel/lecture-examples), from 1.5e8 bits at each SNR.
NOTEBOOK = {8: 1.316e-2, 9: 5.921e-3, 10: 2.342e-3, 11: 8.067e-4, 12: 2.413e-4, 13: 6.577e-5}


def rates(model, baseline, snr, frames):
    return mimo.detect([model, baseline], snr=snr, frames=frames, backend="inline")


def test_shared_preset_beats_the_notebook_at_every_snr():
    model = mimo.detnet_train(layers=12, steps=300, batch=128)
    rows = mimo.detect(model.name, snr=list(NOTEBOOK), frames=40_000, backend="inline")
    assert [row["ber_high"] < NOTEBOOK[row["snr_db"]] for row in rows] == [True] * 6


def test_shared_preset_beats_lmmse_on_16_qam():
    model = mimo.detnet_train(tx=16, rx=32, modulation="16qam", steps=150, batch=64)
    detnet, lmmse = rates(model.model, "lmmse", 16, 10_000)
    assert detnet["ber_high"] < lmmse["ber_low"] / 3


def test_lecture_preset_learns_to_cancel_interference():
    """So small and short a run only draws level with ZF. docs/detnet.md has the full network."""
    options = {"layers": 8, "steps": 400, "batch": 128, "learning_rate": 0.005}
    model = mimo.detnet_train(preset="lecture", link="detnet", tx=6, rx=12, **options)
    detnet, matched_filter = rates(model.model, "mf", 10, 10_000)
    assert detnet["ber_high"] < matched_filter["ber_low"] / 2


def test_the_logged_ber_is_the_one_that_detect_measures():
    model = mimo.detnet_train(tx=4, rx=8, modulation="16qam", snr=10, layers=4, steps=30)
    (row,) = mimo.detect(model.model, snr=10, frames=4000, backend="inline")
    # Both come from 4000 frames: four deviations of their difference.
    assert model.ber == pytest.approx(row["ber"], abs=1.45 * (row["ber_high"] - row["ber_low"]))
