"""What every detector with soft output promises, and that the exact ones are exact."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from mimo.detection import algebra
from mimo.detection.classical.baselines import BASELINES, parse_baseline
from mimo.detection.reception import Reception, shape_of
from mimo.detection.soft import SoftBaseline
from mimo.errors import SpecError
from mimo.link.mapping import demap, map_bits
from mimo.link.sampler import Sampler, Weights, as_real
from mimo.link.spec import Link

SOFT = [name for name, kind in BASELINES.items() if issubclass(kind, SoftBaseline)]
SQUARE = Link(3, 3, "16qam")
LINKS = {
    "tall": Link(3, 6, "16qam"),
    "64qam": Link(2, 4, "64qam"),
    "one stream": Link(1, 2, "256qam"),
    "bpsk": Link(3, 4, "bpsk"),
    "real": Link(5, 9, "bpsk", detnet=True),
    "wide": Link(4, 3, "qpsk"),
    "correlated": Link(3, 6, "qpsk", channel="kronecker", tx_correlation=0.5),
    "estimated": Link(3, 6, "16qam", csi_error=0.1),
}
CASES = [(name, link) for name in SOFT for link in LINKS if (name, link) != ("zf", "wide")]


@cache
def drawn(link):
    return Sampler(link).draw_block(0, 0)


def receive(link, snr_db, frames=500, place=np.asarray):
    """Return a reception in double precision, and the bits that were sent."""
    draw = drawn(link).mapped(lambda values: values[..., :frames].astype(float))
    weights = Weights.at(link, snr_db, draw.power())
    signal = algebra.multiply(draw.channel, draw.inputs(), shape_of(link))
    arrays = draw.estimate(weights), *draw.received(signal, weights)
    return Reception(link, *map(place, arrays)), bits_of(link, draw.sent)


def bits_of(link, estimates):
    return demap(link.constellation, estimates, 1.0, exact=False) > 0


def llrs_of(name, reception, priors=None, device=None):
    detector = parse_baseline(name).serving_soft(reception.link)
    return detector.build_soft(reception.link, device)(reception, priors)


def information(llrs, bits):
    """The rate, per bit, of a decoder that trusts these LLRs. Wrong signs and scales cost it."""
    return 1 - np.logaddexp(0, np.where(bits, -llrs, llrs)).mean() / np.log(2)


def priors_on(bits, mean):
    """Consistent LLRs, as a decoder might give."""
    noise = np.random.default_rng(0).normal(0, np.sqrt(2 * mean), bits.shape)
    return (np.where(bits, mean, -mean) + noise).astype(np.float32)


def brute_force(reception, priors, total):
    link = reception.link
    words = np.array(list(itertools.product([0, 1], repeat=link.bits)))
    channel = as_real(reception.channel)[:, :: reception.step]
    signals = np.einsum("ijb,jw->wib", channel, map_bits(link.constellation, words.T))
    distances = ((reception.received - signals) ** 2).sum(1)
    metrics = words @ priors - distances / (2 * reception.noise_variance)
    llrs = [total(metrics[bit == 1], axis=0) - total(metrics[bit == 0], axis=0) for bit in words.T]
    return np.array(llrs) - priors


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("llr", "total"), [("max-log", np.max), ("exact", logsumexp)])
def test_ml_and_a_complete_list_equal_brute_force(link, llr, total):
    for snr_db in -3.0, 12.0, 70.0:
        reception, bits = receive(LINKS[link], snr_db, 35)
        priors, close = priors_on(bits, 3.0), {"rtol": 2e-3, "atol": 2e-3}
        expected = brute_force(reception, priors, total)
        np.testing.assert_allclose(llrs_of(f"ml:llr={llr}", reception, priors), expected, **close)
        expected = brute_force(reception, 0 * priors, total)
        np.testing.assert_allclose(llrs_of(f"ml:llr={llr}", reception), expected, **close)
        listed = llrs_of(f"kbest:k=256,llr={llr}", reception)
        np.testing.assert_allclose(listed.clip(-25, 25), expected.clip(-25, 25), **close)


@pytest.mark.parametrize("name", ["zf", "lmmse", "pic", "ep", "oamp"])
def test_with_one_stream_an_equaliser_is_exact(name):
    reception, bits = receive(LINKS["one stream"], 15.0, 35)
    expected = brute_force(reception, np.zeros(bits.shape), logsumexp)
    np.testing.assert_allclose(llrs_of(name, reception), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "is_calibrated"), [("ml", True), ("zf", True), ("mmse-biased", False)]
)
def test_exact_llrs_are_calibrated(name, is_calibrated):
    reception, bits = receive(Link(2, 2, "16qam"), 6.0, 4000)
    llrs = llrs_of(name, reception).ravel().astype(float)
    bins, share = np.digitize(llrs, np.arange(-4, 4.1)), expit(llrs)
    excess = np.bincount(bins, bits.ravel() - share)
    deviation = np.abs(excess / np.sqrt(np.bincount(bins, share * (1 - share)))).max()
    assert (deviation < 4) == is_calibrated


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "link"), CASES)
def test_llrs_are_finite_and_informative_at_any_snr(name, link):
    for snr_db in -100.0, 6.0, 100.0:
        reception, bits = receive(LINKS[link], snr_db)
        llrs = llrs_of(f"{name}:llr=exact", reception)
        assert (llrs.shape, llrs.dtype) == (bits.shape, np.float32)
        assert np.isfinite(llrs).all()
        if snr_db < 0:
            # Even then, a short list favours the outer levels and a biased estimate the inner ones.
            assert abs(information(llrs, bits)) < {"kbest": 0.1, "mmse-biased": 0.3}.get(name, 1e-3)
        elif snr_db < 100:
            share = {"zf": 0.8, "mmse-biased": 0.8, "oamp": 0.7, "amp": 0.9}.get(name, 0.96)
            assert information(llrs, bits) > share * information(llrs_of("lmmse", reception), bits)
        elif link not in ("wide", "estimated"):
            assert np.mean((llrs > 0) != bits) <= (0.05 if name == "amp" else 0)


@pytest.mark.parametrize(("name", "link"), [case for case in CASES if case[0] != "kbest"])
def test_max_log_signs_are_the_hard_decisions(name, link):
    reception, _ = receive(LINKS[link], 6.0)
    decided = bits_of(reception.link, BASELINES[name]().decide(reception).estimates)
    assert np.mean((llrs_of(f"{name}:llr=max-log", reception) > 0) != decided) < 5e-4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOFT)
def test_a_stream_that_the_channel_hides_gets_no_confidence(name):
    link = LINKS["correlated"]
    for snr_db in 10.0, 100.0:
        reception, _ = receive(link, snr_db, 64)
        channel = reception.channel * np.array([1, 0, 1])[:, None, None]
        sent = drawn(link).sent[:, :64].astype(float)
        received = reception.received + algebra.multiply(channel - reception.channel, sent)
        llrs = llrs_of(name, Reception(link, channel, received, reception.noise_variance))
        assert np.abs(llrs[2:4]).max() < 0.1
        assert np.abs(llrs[[0, 1, 4, 5]]).mean() > 3


@pytest.mark.parametrize(("name", "link"), [c for c in CASES if BASELINES[c[0]].runs_on_gpu])
def test_the_tensor_path_of_gpus_gives_the_same_llrs(name, link):
    import torch

    ours, bits = receive(LINKS[link], 6.0, 40)
    theirs, _ = receive(LINKS[link], 6.0, 40, lambda values: torch.as_tensor(values))
    theirs = replace(theirs, channel=as_real(theirs.channel))
    priors = priors_on(bits, 2.0) if BASELINES[name].takes_priors else None
    expected = llrs_of(name, ours, priors)
    np.testing.assert_allclose(llrs_of(name, theirs, priors, "cpu"), expected, 1e-3, 1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in SOFT if BASELINES[name].takes_priors])
def test_priors_help_until_all_interference_is_gone(name):
    reception, bits = receive(SQUARE, 8.0)
    alone = llrs_of(name, reception)
    np.testing.assert_allclose(llrs_of(name, reception, 0 * alone), alone, 1e-3, 1e-3)
    helped = llrs_of(name, reception, priors_on(bits, 4.0))
    assert information(helped, bits) > information(alone, bits) + 0.05
    certain = np.where(bits, np.inf, -np.inf).astype(np.float32)
    genie = brute_force(reception, certain.clip(-1e3, 1e3).astype(float), np.max)
    np.testing.assert_allclose(llrs_of(name, reception, certain), genie, 1e-2, 1e-2)


def test_pic_equals_one_mmse_filter_for_each_level():
    reception, bits = receive(SQUARE, 8.0, 6)
    priors, alphabet = priors_on(bits, 2.0), SQUARE.constellation
    words = np.array(list(itertools.product([0, 1], repeat=SQUARE.bits)))
    vectors = map_bits(alphabet, words.T).astype(float)
    estimates, precision = np.empty((2, SQUARE.dimensions, 6))
    for frame in range(6):
        h, y = reception.channel[..., frame], reception.received[:, frame]
        chances = softmax(words @ priors[:, frame])
        mean = vectors @ chances
        variance = vectors**2 @ chances - mean**2
        for k, others in enumerate(1 - np.eye(len(mean))):
            rest = (h * variance * others) @ h.T + reception.noise_variance[frame] * np.eye(len(y))
            weights = np.linalg.solve(rest, h[:, k])
            precision[k, frame] = weights @ h[:, k]
            estimates[k, frame] = weights @ (y - h @ (mean * others)) / precision[k, frame]
    expected = demap(alphabet, estimates, precision, priors)
    np.testing.assert_allclose(llrs_of("pic", reception, priors), expected, 1e-3, 1e-3)


def test_without_a_decoder_pic_gains_from_its_own_iterations():
    reception, bits = receive(Link(8, 8, "qpsk"), 10.0)
    lmmse, once, thrice = (
        np.sum((llrs_of(name, reception) > 0) != bits)
        for name in ("lmmse", "pic", "pic:iterations=3")
    )
    assert thrice < 0.6 * once == 0.6 * lmmse


@pytest.mark.parametrize("link", [Link(4, 4, "16qam"), Link(8, 8, "16qam"), Link(16, 16, "qpsk")])
def test_a_short_list_still_beats_lmmse(link):
    reception, bits = receive(link, 3.0 * link.constellation.bits - 1)
    listed, linear = (information(llrs_of(name, reception), bits) for name in ("kbest", "lmmse"))
    assert listed > linear + 0.015


def test_no_baseline_gives_better_llrs_than_plain_ml():
    reception, bits = receive(SQUARE, 8.0, 2000)
    rates = {name: information(llrs_of(name, reception), bits) for name in SOFT}
    assert max(rates, key=rates.get) == "ml"


def test_refusals():
    for name in BASELINES.keys() - SOFT:
        with pytest.raises(SpecError, match=f"'{name}' gives only hard decisions"):
            BASELINES[name]().serving_soft(SQUARE)
    with pytest.raises(SpecError, match=r"at most 24 bits .* carry 32"):
        BASELINES["ml"]().serving_soft(Link(8, 8, "16qam"))
    with pytest.raises(SpecError, match="needs rx >= tx"):
        BASELINES["zf"]().serving_soft(LINKS["wide"])
    with pytest.raises(SpecError, match="Use exact or max-log"):
        parse_baseline("ep:llr=best")


def test_only_an_unusual_kind_of_llr_is_a_setting():
    assert parse_baseline("kbest:llr=exact").settings == {"k": 64}
    assert parse_baseline("ml:llr=exact").settings == {"nodes": 1_000_000}
    assert parse_baseline("ml:llr=max-log").settings == {"llr": "max-log", "nodes": 1_000_000}
    assert parse_baseline("ep:margin=4").settings == {"iterations": 10, "damping": 0.9}
    assert parse_baseline("ep:margin=9").settings["margin"] == 9
