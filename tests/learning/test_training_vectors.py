"""Which vectors a network is trained on: their SNRs, and the hard ones."""

from functools import partial

import numpy as np
import pytest
import torch

import mimo
from mimo.detection.classical.message_passing import ExpectationPropagation
from mimo.learning import hard_vectors
from mimo.learning.snr_range import usual_snr_db
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.spec import Link
from mimo.studies.training.own import own_network
from tests.learning.own_networks import FILE

NETWORKS = "mmnet:layers=2", f"{FILE}:Logits"


def spec_of(is_own, link, **changes):
    own = partial(TrainingSpec.of_own, *own_network(f"{FILE}:Logits"))
    return (own if is_own else partial(TrainingSpec.of, "mmnet"))(link, **changes)


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("link", [Link(4, 4, "16qam"), Link(6, 6, "bpsk", detnet=True)])
def test_ep_fails_far_more_often_on_the_hard_share(is_own, link, monkeypatch):
    monkeypatch.setattr(hard_vectors, "MOST_GRAM_ENTRIES", 300_000)
    trainer = Trainer(spec_of(is_own, link))
    low, high = trainer.spec.snr_db

    def failures(drawn):
        estimates = ExpectationPropagation().decide(trainer._vectors.reception(*drawn)).estimates
        return (link.constellation.nearest(estimates.T) != drawn[-2].numpy()).any(1)

    ((size, drawn),) = trainer._draw(1000, 0, "test", hard=0.4)

    usual = failures(trainer._vectors.draw(8000, ((low + high) / 2, high))).mean()
    assert [len(each) for each in drawn] == [size] * len(drawn)
    assert failures(drawn)[600:].mean() > 5 * usual > 0


@pytest.mark.parametrize("network", NETWORKS)
def test_a_resumed_run_meets_the_same_hard_vectors(network, interrupt):
    options = {"tx": 2, "rx": 2, "steps": 6, "batch": 8}
    interrupt(3, network, hard=0.5, **options)
    resumed, whole, usual = (
        mimo.load_model(mimo.train(network, **options, **more).model)
        for more in ({"hard": 0.5}, {"hard": 0.5, "out": "whole"}, {})
    )
    assert resumed.fingerprint == whole.fingerprint != usual.fingerprint
    np.testing.assert_array_equal(whole.history[0], usual.history[0])  # The log has no hard ones.


def test_a_whole_batch_may_be_hard_and_no_more():
    gradient = Trainer(spec_of(False, Link(2, 2), hard=1, batch=4)).next_gradient()
    assert torch.isfinite(gradient).all()
    with pytest.raises(mimo.SpecError, match="hard"):
        mimo.train("mmnet", hard=1.5)


def test_the_usual_snrs_cover_the_waterfall_of_a_correlated_link():
    link = Link(8, 16, "qpsk", "kronecker", 0.7, 0.7)
    first, last = mimo.detect("ep", link=link, snr=list(usual_snr_db(link)), frames=4000, out=None)
    assert 0.1 > first["ber"] > 0.01
    assert last["ber"] < 1e-4


def test_detnet_keeps_the_snrs_of_release_0_1_0_on_a_correlated_link():
    options = {"tx": 3, "rx": 5, "channel": "kronecker", "rx_correlation": 0.7, "steps": 5}
    detnet, other = mimo.detnet_train(**options), mimo.train("mmnet", **options)
    assert detnet.model_id == "6a53625249ffc958"
    assert other.snr_db[0] > detnet.snr_db[0]
