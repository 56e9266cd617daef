"""Trained networks' LLRs."""

import numpy as np
import pytest

import mimo
from tests.learning.own_networks import FILE

LINK = mimo.Link(2, 8, "16qam")
QUICK = {"link": LINK, "steps": 30, "batch": 32}


@pytest.mark.parametrize(
    "network",
    ["gepnet:layers=2", "oampnet2:layers=2", "mmnet:layers=4"]
    + [f"{FILE}:{name}" for name in ("Logits", "Points", "Llrs")],
)
def test_llrs_tell_the_bits_and_their_doubt(network):
    trained, sample = mimo.train(network, **QUICK, learning_rate=0.05), LINK.sample(1000, 6.0)

    llrs = mimo.detector(trained, output="llrs")(*sample[:3])

    wrong, is_sure = (llrs > 0) != sample.bits, np.abs(llrs) > np.median(np.abs(llrs))
    assert wrong.mean() < 0.15
    assert wrong[is_sure].mean() < wrong[~is_sure].mean() / 5


def test_a_model_of_an_uncoded_link_serves_a_coded_one(caplog):
    trained = mimo.train("gepnet:layers=2", **QUICK, snr=1)
    options = {"code": "ldpc:k=200,n=400", "snr": 1, "frames": 128, "backend": "inline"}
    network, lmmse = mimo.detect([trained.model, "lmmse"], **options)
    assert network["fer"] < 1.3 * lmmse["fer"] < 0.9
    assert "was trained for" not in caplog.text
    with pytest.raises(mimo.SpecError, match="cannot take them"):
        mimo.detect(trained.model, passes=2, **options)


@pytest.mark.parametrize("network", ["detnet:layers=2", f"{FILE}:Complex", f"{FILE}:Symbols"])
def test_a_network_without_logits_is_refused(network):
    trained = mimo.train(network, link=LINK, steps=1, batch=4)
    with pytest.raises(mimo.SpecError, match="gives only estimates"):
        mimo.detector(trained, output="llrs")
