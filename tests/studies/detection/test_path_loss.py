"""Channels at their own gain, behind 150 dB, give the curves of unit channels 150 dB lower."""

import numpy as np
import pytest
import torch

import mimo
from mimo.errors import SpecError

H = np.random.default_rng(0).normal(size=(500, 6, 2, 2)) @ [1, 1j]
H /= np.mean(abs(H) ** 2) ** 0.5
NEAR = {"channels": H, "axes": "batch,rx,tx", "backend": "inline", "gpu": False}
FAR = NEAR | {"channels": (H * 10**-7.5).astype(np.complex64), "normalize": "none"}


def lmmse(y: torch.Tensor, h, noise_variance):
    gram = h.mH @ h + noise_variance[:, None, None] * torch.eye(2)
    return torch.linalg.solve(gram, h.mH @ y[..., None])[..., 0]


def assert_same_rates(far, near):
    for one, other in zip(far, near, strict=True):
        assert one["snr_db"] == other["snr_db"] + 150
        spread = (one["frame_errors"] + other["frame_errors"]) ** 0.5
        assert other["frame_errors"] > 300
        assert abs(one["frame_errors"] - other["frame_errors"]) < 4 * spread


def test_every_detector_gives_the_same_curve():
    detectors = ["mf", "zf", "lmmse", "sic", "amp", "ep", "kbest", "ml", lmmse]
    far = mimo.detect(detectors, snr="150,153", frames=20_000, **FAR)
    assert_same_rates(far, mimo.detect(detectors, snr="0,3", frames=20_000, **NEAR))
    assert "which is -150.0 dB" in str(far)


def test_the_default_grid_and_the_limit_follow_the_path_loss():
    rows = mimo.detect("zf", **FAR)
    assert [row["snr_db"] for row in rows] == list(range(150, 175, 4))
    assert rows[0]["fer"] > 0.1 > rows[-1]["fer"]
    assert len(mimo.show(snr="154:4:162").to_pandas()) == 3
    assert mimo.detect("zf", snr=250, **FAR)[0]["fer"] == 0
    with pytest.raises(SpecError, match="from -100 to 250 dB"):
        mimo.detect("zf", snr=251, **FAR)
    with pytest.raises(SpecError, match="from -100 to 100 dB"):
        mimo.detect("zf", snr=150, **NEAR)
    with pytest.raises(SpecError, match="from -100 to 100 dB"):
        mimo.sttc_simulate("tarokh-4", snr=150)
    with pytest.raises(SpecError, match="Check their unit"):
        mimo.detect("zf", **FAR | {"channels": H * 1e-20})


@pytest.mark.parametrize("snr", [None, (0, 8)])
def test_detnet_trains_as_well(snr):
    small = {"layers": 4, "steps": 60, "batch": 64}
    near = mimo.detnet_train(name="near", snr=snr, **small, **NEAR)
    far = mimo.detnet_train(name="far", snr=snr and np.add(snr, 150), **small, **FAR)
    assert far.snr_db == tuple(np.add(near.snr_db, 150))
    assert_same_rates(
        mimo.detect(far, snr=152, frames=10_000, **FAR),
        mimo.detect(near, snr=2, frames=10_000, **NEAR),
    )
