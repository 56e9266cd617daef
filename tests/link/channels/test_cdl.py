import math

import numpy as np
import pytest
import torch

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.channels.models import MODELS
from mimo.link.channels.rays import Clusters
from mimo.link.spec import Link

# The BER of Sionna 2.2's LMMSE detector with QPSK on its own CDL channels, with its standard error.
SIONNA = [
    ("cdl-a", 2, 8, 5.0, 8.0656e-3, 1.9e-4),
    ("cdl-b", 4, 16, 5.0, 2.0500e-3, 7.4e-5),
    ("cdl-c", 4, 8, 12.0, 8.0938e-3, 1.8e-4),
    ("cdl-d", 2, 4, 15.0, 8.6531e-3, 2.5e-4),
]


@pytest.mark.parametrize(("channel", "tx", "rx", "snr_db", "ber", "error"), SIONNA)
def test_error_rates_match_sionna(channel, tx, rx, snr_db, ber, error):
    link, frames = Link(tx, rx, channel=channel), 60_000
    points = [("it", snr_db), ("it", snr_db + 1)]
    scores = []
    for tally in Chain(link, {"it": parse_baseline("lmmse")}).count(points, range(frames)).values():
        ours = math.sqrt(tally.bit_errors_squared) / (frames * link.bits)
        scores.append((tally.bit_errors / (frames * link.bits) - ber) / math.hypot(ours, error))
    assert abs(scores[0]) < 3.5 < -scores[1]


@pytest.mark.parametrize("paths", [1, 3])
@pytest.mark.parametrize(("rx", "tx"), [(1, 1), (4, 3), (5, 2), (64, 32)])
def test_the_kernel_equals_the_product_of_steering_matrices(rx, tx, paths):
    rng = np.random.default_rng(0)
    steps = rng.uniform(-1.5, 1.5, (4, 2, 20, 20))
    clusters = Clusters(rng.random(4), steps, rx, tx, torch.as_tensor)
    normals = torch.as_tensor(rng.standard_normal((3, 5, 20, 50), np.float32))
    fast, plain = torch.ones(2, rx, tx, 2, paths, 50)
    clusters.add(1, normals, fast)
    clusters.add_on_device(slice(1, 4), normals, plain)
    np.testing.assert_allclose(fast, plain, atol=2e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if name[:3] in ("tdl", "cdl")])
def test_each_table_has_a_delay_spread_of_one(name):
    delay, power = (
        np.r_[*(part[c] for part in MODELS[name]().profile)] for c in ("delay", "power")
    )
    assert math.sqrt(power @ delay**2 - (power @ delay) ** 2) == pytest.approx(1, abs=0.01)
