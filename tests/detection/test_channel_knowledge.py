"""Detection with an estimate of H, against a plain chain and a closed form."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import mimo
from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import BASELINES
from mimo.errors import SpecError
from mimo.link.batches import Batches
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.spec import Link
from mimo.studies.detection.plugins import plugin_from_object

FRAMES = 20_000
MATRICES = np.random.default_rng(0).normal(size=(1, 4, 2, 2)) @ [0.1, 0.1j]
LINKS = [
    Link(3, 4, "16qam", csi_error=0.05),
    Link(3, 4, "16qam", pilots=3),
    Link(3, 2, "bpsk", csi_error=0.2),
    Link(2, 3, "16qam", "kronecker", 0.7, 0.5, csi_error=0.05),
    Link(2, 3, "qpsk", "kronecker", 0.7, 0.5, pilots=2),
    Link(2, 5, "16qam", "fixed", 0.55, pilots=2),
    Link(2, 4, "16qam", "file", channels=ChannelSet.of(MATRICES, "none"), pilots=2),
    Link(2, 4, "16qam", "file", channels=ChannelSet.of(MATRICES, "none"), csi_error=0.1),
    Link(2, 3, "16qam", "rician:k=2", 0.7, 0.5, csi_error=0.05),
    Link(2, 3, "16qam", "nakagami:m=3", pilots=2),
    Link(2, 3, "16qam", "tdl-a", pilots=4),
    Link(2, 3, "qpsk", "tdl-d", csi_error=0.1),
    Link(2, 3, "16qam", "cdl-c", pilots=2),
    Link(2, 3, "qpsk", "cdl-e", csi_error=0.1),
]
each_link = pytest.mark.parametrize("link", LINKS, ids=lambda link: f"{link} {link.settings}")


def plain_frames(link, snr_db):
    """x, y, the estimate and its noise variance, by the definition and with no shortcut."""
    rng = np.random.default_rng(round(snr_db))

    def gaussian(*shape):
        return rng.normal(size=(FRAMES, *shape, 2)) @ [1, 1j] / math.sqrt(2)

    def root(correlation, size):
        distances = np.abs(np.subtract.outer(range(size), range(size)))
        return np.linalg.cholesky(correlation**distances)

    tx_root, rx_root = root(link.tx_correlation, link.tx), root(link.rx_correlation, link.rx)
    h, gain = rx_root @ gaussian(link.rx, link.tx) @ tx_root.T, 1.0
    if link.channel == "fixed":
        h = np.eye(link.rx, link.tx) @ tx_root.T * math.sqrt(link.rx)
    if link.channel == "file":
        h, gain = MATRICES, np.mean(np.abs(MATRICES) ** 2)
    if link.model.name == "rician":
        h = (math.sqrt(2) + h) / math.sqrt(3)
    if link.model.name == "nakagami":
        h = np.sqrt(rng.gamma(3, 1 / 3, h.shape)) * h / np.abs(h)
    if link.model.has_subcarriers:  # The tests of these models vouch for their H.
        known = replace(link, csi_error=0.0, pilots=0)
        h = known.sample(FRAMES, 0, seed=1).h * math.sqrt(link.tx)
    snr = 10 ** (snr_db / 10)
    e = link.csi_error or 1 / (1 + link.pilots * snr * gain / link.tx)
    estimate = (1 - e) * (h + gaussian(link.rx, link.tx) * math.sqrt(gain * e / (1 - e)))
    x = rng.choice(link.constellation.points, (FRAMES, link.tx))
    y = (h @ x[..., None])[..., 0] / math.sqrt(link.tx) + gaussian(link.rx) / math.sqrt(snr)
    return x, y, estimate / math.sqrt(link.tx), np.full(FRAMES, 1 / snr + e * gain)


def lmmse(y, h, noise_variance):
    loaded = h.conj().mT @ h + noise_variance[:, None, None] * np.eye(h.shape[-1])
    filters = np.linalg.solve(loaded, h.conj().mT)
    return (filters @ y[..., None])[..., 0] / np.einsum("bij,bji->bi", filters, h).real


@each_link
def test_baselines_and_plugins_make_the_errors_of_a_plain_chain(link):
    sweep, points = np.array([6.0, 14.0]) + round(link.path_loss_db), link.constellation.points
    detectors = {"ours": BASELINES["lmmse"](), "plug-in": plugin_from_object(lmmse).serving(link)}
    wanted = [(key, snr_db) for key in detectors for snr_db in sweep.tolist()]
    tallies = Chain(link, detectors).count(wanted, range(FRAMES))
    for snr_db in sweep:
        x, *seen = plain_frames(link, snr_db)
        wrong = (points[np.abs(lmmse(*seen)[..., None] - points).argmin(-1)] != x).sum(1)
        ours = tallies["ours", snr_db].symbol_errors
        assert abs(ours - wrong.sum()) < 4 * wrong.std() * math.sqrt(2 * FRAMES) < 0.2 * ours
        assert tallies["plug-in", snr_db].symbol_errors == pytest.approx(ours, abs=2)


@each_link
def test_training_batches_have_the_law_of_a_plain_chain(link):
    sweep = torch.tensor([0.0, 14.0]) + round(link.path_loss_db)
    batch = Batches(link).draw(sweep.repeat(FRAMES), torch.Generator().manual_seed(0))
    for place, snr_db in enumerate(sweep.tolist()):
        sent, gram, matched, variance = (values[place::2].numpy() for values in batch)
        x, y, h, stated = plain_frames(link, snr_db)
        amplitude, scale = link.constellation.amplitude, link.tx / (link.rx * link.gain)
        residual = (h[..., 0].conj() * (y - (h @ x[..., None])[..., 0])).sum(1).real
        ours = (matched - (gram @ sent[..., None])[..., 0])[:, 0]
        pairs = [
            (gram[:, 0, 0], scale * (np.abs(h[..., 0]) ** 2).sum(1)),
            # Stronger symbols leak more through the estimate's error.
            (ours * sent[:, 0] ** 3, scale * amplitude**4 * residual * x[:, 0].real ** 3),
        ]
        assert all(stats.ks_2samp(*pair).pvalue > 1e-4 for pair in pairs)
        np.testing.assert_allclose(variance, stated * scale * amplitude**2 / 2, rtol=1e-5)


@pytest.mark.parametrize("knowledge", [{"csi_error": 0.1}, {"pilots": 2}], ids=str)
@pytest.mark.parametrize("channel", ["iid", "kronecker"])  # Without the shortcut, too.
def test_zf_with_qpsk_has_its_closed_form(channel, knowledge):
    """With symbols of one modulus, the error is Gaussian noise on a channel of power 1 - e."""
    link, frames = Link(2, 3, "qpsk", channel, **knowledge), 200_000
    points = [("zf", 5.0), ("zf", 15.0), ("zf", 6.0)]
    *tallies, off = Chain(link, {"zf": BASELINES["zf"]()}).count(points, range(frames)).values()

    def score(tally, snr):
        e = link.csi_error or 1 / (1 + snr)
        per_bit = (1 - e) / (1 / snr + e) / 4
        p = (1 - math.sqrt(per_bit / (1 + per_bit))) / 2
        deviation = math.sqrt(tally.bit_errors_squared - tally.bit_errors**2 / frames)
        return abs(tally.bit_errors - p**2 * (3 - 2 * p) * frames * link.bits) / deviation

    assert max(score(tallies[0], 10**0.5), score(tallies[1], 10**1.5)) < 4 < score(off, 10**0.5)


@pytest.mark.parametrize("link", LINKS[1:6:3], ids=str)
def test_a_point_depends_on_no_other_snr_and_on_no_device(link):
    def errors(sweep, device=None):
        chain = Chain(link, {"ep": BASELINES["ep"]()}, device=device)
        return chain.count([("ep", at) for at in sweep], range(3900, 4100))["ep", 9.0].bit_errors

    assert errors([0.0, 9.0]) == errors([9.0]) > 20
    assert errors([0.0, 9.0], "cpu") == pytest.approx(errors([9.0]), abs=1)


@pytest.mark.parametrize("flags", [{"csi_error": 0.1}, {"pilots": 2, "channel": "cdl-c"}], ids=str)
def test_a_model_keeps_its_estimate_and_decides_from_it(flags):
    trained = mimo.detnet_train(tx=2, rx=4, layers=3, steps=60, batch=200, gpu=False, **flags)
    model, link = mimo.load_model(trained.model), mimo.make_link(tx=2, rx=4, **flags)
    assert model.link == link

    y, h, _, x, _ = link.sample(2000, 6, device="cpu")
    real = torch.stack([torch.view_as_real(h), torch.view_as_real(1j * h)], -1)
    real = real.transpose(2, 3).reshape(-1, 8, 4) * math.sqrt(link.tx / link.rx)
    received = torch.view_as_real(y).reshape(-1, 8, 1)  # Its two scales cancel on this link.
    estimates = model.network()(real.mT @ real, (real.mT @ received)[..., 0])
    wrong = int(((estimates >= 0) != (torch.view_as_real(x).reshape(-1, 4) > 0)).sum())

    run = {"snr": 6, "frames": 2000, "gpu": False, "out": None, "backend": "inline"}
    own, exact = (mimo.detect(trained.model, **run, **more)[0] for more in ({}, {"csi_error": 0}))
    assert own["bit_errors"] == pytest.approx(wrong, abs=2)
    assert exact["bit_errors"] < wrong - 20


def test_a_biased_plugin_is_not_taken_for_one_of_another_scale():
    def shrunk(y, h, noise_variance):
        return (np.linalg.pinv(h) @ y[..., None])[..., 0] / (1 + noise_variance[:, None])

    link = Link(1, 4, "16qam", csi_error=math.sqrt(2) - 1)
    poor, exact = (
        mimo.detect(shrunk, link=each, snr=30, gpu=False, out=None, backend="inline")[0]["ber"]
        for each in (link, replace(link, csi_error=0))
    )
    assert poor > 0.1 > exact


def test_the_detnet_links_refuse_an_estimate():
    with pytest.raises(SpecError, match="DetNet links"):
        Batches(Link(2, 4, "bpsk", detnet=True, csi_error=0.1))
