"""One class serves detectors, training and trellis codes."""

import json
import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import mimo
from mimo.kernels.arrays import namespace
from mimo.kernels.lanes import from_lanes
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.channels.model import ChannelModel
from mimo.link.channels.models import MODELS
from mimo.link.spec import VERSION_1_FIELDS, Link
from mimo.sttc.chain import count_errors
from mimo.sttc.frames import batches
from mimo.sttc.notation import parse_code

CODE = parse_code("tarokh-4")
MATRICES = ChannelSet.of(np.random.default_rng(0).normal(size=(10, 3, 2, 2)) @ [3, 3j])
LINKS = [
    Link(2, 3),
    Link(2, 3, channel="kronecker", tx_correlation=0.8, rx_correlation=0.4),
    Link(2, 3, channel="fixed", tx_correlation=0.55),
    Link(2, 3, channel="file", channels=MATRICES),
]


@dataclass(frozen=True)
class Unfaded(ChannelModel):
    """The example of the architecture page: every entry of H is sqrt(power)."""

    name = "unfaded"
    power: float = 1.0

    def sampler(self, link, rms, place):
        entry = place(np.array([rms * math.sqrt(self.power), 0][: link.parts], np.float32))

        def draw(stream):
            h = stream.normal(link.rx, link.tx, link.parts)
            namespace(h).moveaxis(h, 2, -1)[...] = entry
            return h

        return draw


def test_every_model_is_covered():
    assert [link.channel for link in LINKS] == list(MODELS)


@pytest.mark.parametrize("fading", ["quasi-static", "fast"])
@pytest.mark.parametrize("link", LINKS, ids=str)
def test_trellis_codes_meet_the_channel_that_detectors_meet(link, fading):
    long = replace(link, length=3, fading=fading)
    ((draws, _, _),) = batches([CODE], long, range(4000), 0, "test")
    h = from_lanes(draws.channel, 4000)[:, -1] @ [1, 1j]
    expected = link.tx_correlation ** np.array([[0, 1], [1, 0]])
    if link.channels:
        expected = (MATRICES.matrices.conj().mT @ MATRICES.matrices).mean(0) / 3
    np.testing.assert_allclose((h.conj().mT @ h).mean(0) / 3, expected, atol=0.05)
    assert count_errors([CODE], long, [-15, 60], range(64))[0, :, 0].tolist()[1] == 0


def test_a_new_model_is_one_class_and_one_line(monkeypatch):
    monkeypatch.setitem(MODELS, "unfaded", Unfaded)
    link = {"channel": "unfaded:power=2", "tx": 1, "rx": 1, "modulation": "bpsk"}
    model = mimo.detnet_train(**link, layers=2, steps=20, gpu=False)
    rows = mimo.detect(["zf", model], snr=0, frames=20_000, gpu=False, backend="inline")
    for row in rows:
        assert stats.binomtest(row["bit_errors"], 20_000, stats.norm.sf(2)).pvalue > 1e-4
    assert set(mimo.load().channel) == {"unfaded:power=2.0"}

    plain = Link(1, 1, channel="unfaded:power=2", length=10)
    wrong = count_errors([parse_code("[1]", 2)], plain, [0], range(2000))[0, 0, 1]
    assert stats.binomtest(int(wrong), 20_000, stats.norm.sf(2)).pvalue > 1e-4


def test_a_later_field_joins_the_key_only_when_it_is_set():
    assert json.loads(Link(2, 2).key).keys() == set(VERSION_1_FIELDS)
    assert json.loads(Link(2, 2, length=5).key).keys() == {*VERSION_1_FIELDS, "length"}
