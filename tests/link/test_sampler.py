import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from mimo.errors import SpecError
from mimo.link.antennas import at_antennas
from mimo.link.batches import Batches
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.sampler import Sampler, as_real
from mimo.link.spec import NAMED_LINKS, Link
from mimo.stats.draws import block_key
from mimo.stats.streams import BlockStream

MATRICES = np.random.default_rng(0).normal(size=(10, 3, 2, 2)) @ [3, 3j]
FILE = Link(2, 3, "qpsk", "file", channels=ChannelSet.of(MATRICES))
LINKS = [
    Link(2, 3, "16qam"),
    Link(4, 2, "bpsk"),
    Link(3, 2, "64qam", "kronecker", 0.8, 0.4),
    Link(2, 4, "qpsk", "fixed", 0.55),
    Link(3, 3, "bpsk", detnet=True),
    FILE,
]


def antennas(link):
    """y, h and the noise variance at 10 dB, and hx."""
    seen = at_antennas(Sampler(link).draw_block(0, 0))
    y, h, stated = seen.at(10.0)
    return y, h, stated, (h @ seen.sent[..., None])[..., 0]


def toeplitz(correlation, size):
    return correlation ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def covariance(samples):
    return samples.T @ samples.conj() / len(samples)


@pytest.mark.parametrize("order", [0.5, 1, 1.5, 4, 300])
def test_gamma_variates(order):
    values = BlockStream(block_key(0, "gamma"), 200_000).gamma(np.array([7.0, order]))[1]
    assert stats.kstest(values, stats.gamma(order).cdf).pvalue > 1e-4
    in_tail = int((values < stats.gamma(order).ppf(1e-3)).sum())
    assert stats.binomtest(in_tail, len(values), 1e-3).pvalue > 1e-4


@pytest.mark.parametrize("stop", [1, 2, 8, 7, 1000])
def test_integers_are_uniform(stop):
    values = BlockStream(block_key(0, "integers"), 10_001).integers(stop, 3).astype(int)
    seen = np.bincount(values.ravel(), minlength=stop)
    assert len(seen) == stop
    assert stop == 1 or stats.chisquare(seen).pvalue > 1e-4


def test_successive_draws_of_a_stream_are_independent():
    stream = BlockStream(block_key(0, "normal"), 40_001)
    first, second = stream.normal(), stream.normal(deviation=2)
    assert stats.kstest(second, stats.norm(0, 2).cdf).pvalue > 1e-4
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / math.sqrt(len(first))


@pytest.mark.parametrize("name", CONSTELLATIONS)
def test_labels_are_gray_and_symbols_have_unit_energy(name):
    constellation = CONSTELLATIONS[name]
    levels = np.array(constellation.levels, float)
    labels = [i ^ (i >> 1) for i in range(len(levels))]
    distances = [[(a ^ b).bit_count() for a in labels] for b in labels]
    assert constellation.bit_errors(*np.meshgrid(levels + 0.9, levels)).tolist() == distances
    assert np.mean(np.abs(constellation.points) ** 2) == pytest.approx(1)
    assert len(set(constellation.points)) == 2**constellation.bits


@pytest.mark.parametrize("link", LINKS[:3], ids=str)
def test_the_antennas_see_a_gaussian_channel_and_independent_white_noise(link):
    y, h, _, signal = antennas(link)
    entries = h.reshape(len(h), -1) * math.sqrt(link.tx)
    both = np.hstack([entries, (y - signal) * math.sqrt(10)])
    expected = np.eye(both.shape[1])
    expected[: -link.rx, : -link.rx] = np.kron(
        toeplitz(link.rx_correlation, link.rx), toeplitz(link.tx_correlation, link.tx)
    )
    tolerance = 4.5 / math.sqrt(len(both))
    np.testing.assert_allclose(covariance(both), expected, atol=tolerance)
    np.testing.assert_allclose(both.mean(0), 0, atol=tolerance)
    np.testing.assert_allclose(both.T @ both / len(both), 0, atol=1.5 * tolerance)
    assert stats.kstest(np.abs(entries[:, 0]) ** 2, stats.expon.cdf).pvalue > 1e-4


@pytest.mark.parametrize("link", [link for link in LINKS if not link.detnet], ids=str)
def test_snr_is_received_signal_over_noise(link):
    y, _, stated, signal = antennas(link)
    assert np.mean(np.abs(signal) ** 2) == pytest.approx(1, rel=0.07)
    assert np.mean(np.abs(y - signal) ** 2) == pytest.approx(0.1, rel=0.05)
    np.testing.assert_allclose(stated, 0.1)


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-5)])
@pytest.mark.parametrize("link", [*LINKS, Link(1, 1), Link(33, 40)], ids=str)
def test_the_antennas_see_the_frames_of_the_baselines(link, precision, tolerance):
    draw = Sampler(link).draw_block(0, 0).mapped(lambda values: values.astype(float))
    y, h, _ = replace(at_antennas(draw), precision=precision).at(0.0)
    channel = np.moveaxis(as_real(draw.channel), -1, 0)
    received = channel @ draw.inputs().T[..., None]
    received += (draw.noise * np.sqrt(draw.noise_at_0_db)).T[..., None]
    expected = channel.mT @ np.concatenate([channel[..., :: link.parts], received], axis=2)
    if link.parts == 2:
        expected = (expected[:, ::2] + 1j * expected[:, 1::2]) * (link.rx / link.tx)
    found = h.conj().mT @ np.concatenate([h, y[..., None] * link.constellation.amplitude], axis=2)
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def test_a_real_channel_is_gaussian_at_the_antennas():
    y, h, stated, signal = antennas(LINKS[4])
    both = np.hstack(
        [h.reshape(len(h), -1) * math.sqrt(3), (y - signal) / np.sqrt(stated[:, None])]
    )
    np.testing.assert_allclose(covariance(both), np.eye(12), atol=6 / math.sqrt(len(both)))
    np.testing.assert_allclose(both.mean(0), 0, atol=4.5 / math.sqrt(len(both)))


def test_the_detnet_links_scale_the_noise_with_each_channel():
    for name, link in NAMED_LINKS.items():
        _, h, stated, _ = antennas(link)
        assert h.shape[1:] == (60, 30)
        assert h.dtype == float
        np.testing.assert_allclose(stated, (h**2).sum((1, 2)) / 300, rtol=1e-5)
        if name == "detnet-fixed":
            np.testing.assert_allclose(h[5].T @ h[5], toeplitz(0.55, 30), atol=1e-12)
        else:
            assert h.var() == pytest.approx(1 / 60, rel=0.01)


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_training_batches_have_the_law_of_evaluation(link):
    draw = Sampler(link.for_part("train")).draw_block(0, 0)
    channel = as_real(draw.channel)[:, :: link.parts * link.tx // link.dimensions]
    gram = np.einsum("kib,kjb->bij", channel, channel)
    count = len(gram)
    batch = Batches(link).draw(torch.full((count,), 6.0), torch.Generator().manual_seed(0))
    for power in 1, 2:
        ours, theirs = gram**power, batch.gram.numpy() ** power
        error = np.sqrt((ours.var(0) + theirs.var(0)) / count)
        assert np.all(np.abs(ours.mean(0) - theirs.mean(0)) <= 4.5 * error + 1e-3)
    noise = batch.matched - (batch.gram @ batch.sent[..., None])[..., 0]
    scores = noise[:, 0] / (batch.noise_variance * batch.gram[:, 0, 0]).sqrt()
    assert stats.kstest(scores, stats.norm.cdf).pvalue > 1e-4
    expected = draw.noise_at_0_db.mean() / 10**0.6
    assert batch.noise_variance.mean() == pytest.approx(expected, rel=0.05)
    assert batch.sent.unique().tolist() == list(link.constellation.levels)


def test_training_and_testing_share_no_channel_of_a_file():
    def drawn(powers):
        return set(np.abs(np.subtract.outer(np.asarray(powers), every)).argmin(1))

    every = (np.abs(FILE.channels.matrices[:, :, 0]) ** 2).mean(1)
    tested = Sampler(FILE.for_part("test")).draw_block(0, 0).channel
    assert drawn((tested[:, 0] ** 2).sum((0, 1))) == {8, 9}
    batch = Batches(FILE).draw(torch.zeros(500), torch.Generator().manual_seed(0))
    assert drawn(batch.gram[:, 0, 0].numpy()) == set(range(8))


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_links_survive_json(link):
    again = Link.from_json(link.to_json())
    assert (again, again.key) == (link, link.key)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 4), "tx=0"),
        ((4, 5000), "rx=5000"),
        ((4, 4, "8psk"), "'8psk'"),
        ((4, 2, "qpsk", "fixed"), "rx >= tx"),
        ((4, 4, "qpsk", "kronecker", 1.0), "tx_correlation=1.0"),
        ((4, 4, "qpsk", "iid", 0, 0.5), "no meaning"),
    ],
)
def test_impossible_links_are_refused(arguments, message):
    with pytest.raises(SpecError, match=message):
        Link(*arguments)
