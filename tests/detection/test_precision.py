"""A Kronecker H is drawn in single precision, in double, or in both. No count may show which."""

from dataclasses import replace

import numpy as np
import pytest

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import BASELINES
from mimo.link.sampler import Sampler
from mimo.link.spec import Link
from mimo.studies.detection.plugins import plugin_from_object

LINK = Link(5, 6, "16qam", "kronecker", 0.9, 0.5)
each_link = pytest.mark.parametrize("link", [LINK, replace(LINK, pilots=5)], ids=str)


def received_channels(link, points, device=None):
    """Return the h that a plug-in last gets at each SNR, beside other points."""
    seen = {}

    def record(y, h, snr_db):
        seen[snr_db[0]] = h
        return np.zeros((len(y), link.tx), complex)

    detectors = {"plug-in": plugin_from_object(record), "zf": BASELINES["zf"]()}
    Chain(link, detectors, device=device).count(points, range(64))
    return seen


@each_link
def test_both_routes_draw_the_same_frames(link):
    exact, rounded = (each.draw_block(0, 3) for each in (Sampler(link), Sampler(link).rounded()))
    assert np.array_equal(rounded.channel, exact.channel.astype(np.float32))
    for name in "sent", "noise", "error":
        assert np.array_equal(getattr(rounded, name), getattr(exact, name))


@each_link
@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_point_has_its_own_precision_whatever_runs_beside_it(link, device):
    low, high = ("plug-in", 10.0), ("plug-in", 60.0)
    alone = received_channels(link, [low]) | received_channels(link, [high])
    together = received_channels(link, [low, high, ("zf", 10.0)], device)
    assert all(np.array_equal(alone[snr_db], together[snr_db]) for snr_db in (10.0, 60.0))


def test_a_high_snr_keeps_every_digit_of_the_channel():
    seen = received_channels(LINK, [("plug-in", 10.0), ("plug-in", 60.0)])
    exact = LINK.sample(64, 60).h
    assert 1e-9 < np.abs(seen[10.0] - exact).max() < 1e-5
    assert np.array_equal(seen[60.0], exact)
