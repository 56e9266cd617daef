"""Users' detectors that return LLRs or logits, on uncoded and on coded links."""

import os

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

import mimo
from mimo.link.constellation import CONSTELLATIONS

RUN = {"tx": 2, "rx": 3, "snr": 5, "frames": 64, "out": None, "backend": "inline", "gpu": False}
CODE = "ldpc:k=96,n=192"


def errors(*detectors, modulation="16qam", **options):
    rows = mimo.detect(list(detectors), modulation=modulation, **RUN | options)
    return [row["bit_errors"] for row in rows]


def ours(name, y, h, variance, link, priors=None):
    return mimo.detector(name, link.uncoded, output="llrs")(y, h, variance, priors)


def llrs(y, h, variance, link):
    return ours("zf", y, h, variance, link)


def zero_forcing(y, h, variance):
    inverse = np.linalg.inv(h.conj().mT @ h)
    estimates = (inverse @ h.conj().mT @ y[..., None])[..., 0]
    return estimates[..., None], variance[:, None, None] * inverse.diagonal(0, 1, 2).real[..., None]


def logits(y, h, variance, constellation):
    estimates, spread = zero_forcing(y, h, variance)
    return -(np.abs(estimates - constellation) ** 2) / spread


def real_logits(y, h, variance, constellation):
    return logits(y, h, 2 * variance, constellation)


real_logits.real_model = True


class Network(torch.nn.Module):
    def forward(self, y, h, noise_variance, link):
        return llrs(y, h, noise_variance, link)


@pytest.mark.parametrize("modulation", ["bpsk", "qpsk", "16qam"])
@pytest.mark.parametrize("code", [{}, {"code": CODE}], ids=["uncoded", "coded"])
def test_llrs_and_logits_make_the_errors_of_the_same_baseline(modulation, code):
    mine = [llrs, logits, Network] + [real_logits] * (modulation != "bpsk")
    snr = {"bpsk": -4, "qpsk": 0, "16qam": 6}[modulation]
    *found, theirs = errors(*mine, "zf", modulation=modulation, snr=snr, **code)
    if not code and modulation == "16qam":  # Slicing is not quite the sign of an exact LLR.
        assert found[0] == pytest.approx(theirs, rel=0.1)
        theirs = found[0]
    assert found == pytest.approx([theirs] * len(mine), rel=0.02)
    assert theirs > 10


def test_bpsk_llrs_need_no_last_axis():
    flat, theirs = errors(
        lambda y, h, v, link: llrs(y, h, v, link)[..., 0], "zf", modulation="bpsk", snr=-4
    )
    assert flat == theirs > 0


def test_a_plug_in_is_given_the_priors_that_it_asks_for():
    def cancel(y, h, noise_variance, link, priors):
        return ours("pic", y, h, noise_variance, link, priors)

    def optional(y, h, noise_variance, link, priors=None):
        return ours("ep", y, h, noise_variance, link, priors)

    cancel.wants_posteriors = True
    made = [
        mimo.detector(n, mimo.make_link(tx=2, rx=3, modulation="16qam"), output="llrs")
        for n in ("pic", "lmmse")
    ]
    run = {"code": CODE, "passes": 3, "snr": 7, "frames": 512}
    found = errors(cancel, optional, *made, "pic", "ep", "lmmse", **run)
    pic, ep, lmmse = found[-3:]
    assert found[:4] == pytest.approx([pic, ep, pic, lmmse], rel=0.05)
    assert 0 < pic < 0.8 * lmmse
    assert errors(cancel)[0] > 0


def posteriors(y, h, variance, link, priors):
    return llrs(y, h, variance, link) + priors


@pytest.mark.parametrize("modulation", ["bpsk", "16qam"])
@pytest.mark.parametrize(
    ("detector", "cause"),
    [
        (lambda y, h, v, link: -llrs(y, h, v, link), "opposite sign"),
        (lambda y, h, v, constellation: -logits(y, h, v, constellation), "opposite sign"),
        (lambda y, h, v, link: llrs(y, h, v, link) > 0, "bits"),
        (lambda y, h, v, link: 1.0 * (llrs(y, h, v, link) > 0), "bits"),
        (lambda y, h, v, link: expit(llrs(y, h, v, link)), "probabilities"),
        (lambda y, h, v, link: 20 * np.sign(llrs(y, h, v, link)), "hard decisions"),
        (lambda y, h, v, link: np.tanh(llrs(y, h, v, link) / 2), "from -1 to 1|returns symbols"),
        (lambda y, h, v, constellation: softmax(logits(y, h, v, constellation), -1), "logarithms"),
        (lambda y, h, v: zero_forcing(y, h, v)[0], "returns symbols.*shape"),
        (lambda y, h, v, link: np.nan * llrs(y, h, v, link), "NaN"),
        (posteriors, "count twice"),
    ],
)
def test_what_is_no_llr_is_refused_with_its_cause(detector, cause, modulation):
    with pytest.raises(mimo.SpecError, match=cause):
        errors(detector, modulation=modulation, code=CODE)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: -values, "opposite sign"),
        (lambda values: values[..., [0, 2, 1, 3]], "other labels"),
        (lambda values: values * [1, 1, -1, -1], "other labels"),
        (lambda values: values.reshape(len(values), -1), r"shape \(batch, 2, 4\)"),
    ],
)
def test_other_layouts_are_refused_without_a_code_too(change, cause):
    with pytest.raises(mimo.SpecError, match=cause):
        errors(lambda y, h, v, link: change(llrs(y, h, v, link)))


@pytest.mark.parametrize("modulation", CONSTELLATIONS)
def test_clipped_rounded_and_merely_bad_llrs_are_scored(modulation):
    *good, bad = errors(
        lambda y, h, v, link: llrs(y, h, v, link).clip(-8, 8),
        lambda y, h, v, link: llrs(y, h, v, link).clip(-127, 127).round().astype(np.int8),
        lambda y, h, v, link: np.where(abs(each := llrs(y, h, v, link)) > 30, each * np.inf, each),
        lambda y, h, v, link, rng: rng.normal(0, 0.1, llrs(y, h, v, link).shape),
        modulation=modulation,
        code=CODE,
        snr=60,
        frames=32,
    )
    assert good == [0, 0, 0]
    assert bad > 1000


def test_nan_in_a_later_batch_stops_the_run():
    def fragile(y, h, variance, link):
        return llrs(y, h, variance, link) * (np.nan if len(y) > 256 else 1)

    with pytest.raises(mimo.RunError, match="At 5 dB, detector 'fragile' returned NaN among"):
        errors(fragile, code=CODE)


def test_a_change_that_only_llrs_show_starts_a_new_curve(monkeypatch):
    def scaled(y, h, variance, link, priors):
        scale, trust = map(float, os.environ["SCALES"].split())
        return scale * ours("pic", y, h, variance, link, trust * priors)

    for scales, curves in ("1 1", 1), ("1 1", 1), ("1.01 1", 2), ("1 0.9", 3), ("1 1", 3):
        monkeypatch.setenv("SCALES", scales)
        errors(scaled, code=CODE, passes=2, out="results", frames=32)
        assert len(mimo.load(all_versions=True)) == curves
