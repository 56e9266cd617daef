"""One class serves detectors, training and trellis codes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from mimo.kernels.lanes import from_lanes
from mimo.link.channels.channel_set import ChannelSet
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


def test_a_later_field_joins_the_key_only_when_it_is_set():
    assert json.loads(Link(2, 2).key).keys() == set(VERSION_1_FIELDS)
    assert json.loads(Link(2, 2, length=5).key).keys() == {*VERSION_1_FIELDS, "length"}
