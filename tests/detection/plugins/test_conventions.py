"""Detectors that were written for other libraries are read rightly, or refused with the cause."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import mimo
from mimo.link.constellation import CONSTELLATIONS

RUN = {"snr": 14, "frames": 400, "modulation": "16qam", "out": None, "backend": "inline"}


def errors(*detectors, **options):
    return [row["bit_errors"] for row in mimo.detect(list(detectors), **RUN | options)]


def zf(y, h):
    return (np.linalg.pinv(h) @ y[..., None])[..., 0]


def lmmse(y, h, variance):
    gram = h.conj().mT @ h + variance[:, None, None] * np.eye(h.shape[-1])
    return np.linalg.solve(gram, h.conj().mT @ y[..., None])[..., 0]


def numbers(y, h, constellation):
    return np.abs(zf(y, h)[..., None] - constellation).argmin(-1)


def parts(symbols):
    return np.concatenate([symbols.real, symbols.imag], axis=1)


def test_each_name_for_the_noise_gets_its_own_quantity():
    def keyword_only(y, h, *, noise_std):
        return lmmse(y, h, noise_std**2)

    def both(y, h, no, snr_db):
        return lmmse(y, h, np.sqrt(no * 10 ** (-snr_db / 10)))

    first, *others = errors(
        lmmse,
        lambda y, h, noise_sigma: lmmse(y, h, noise_sigma**2),
        lambda y, h, std: lmmse(y, h, std**2),
        lambda y, h, sigma2: lmmse(y, h, sigma2),
        lambda y, h, sigma_n_sq: lmmse(y, h, sigma_n_sq),
        lambda y, h, N0: lmmse(y, h, N0),
        lambda y, h, SNR_dB: lmmse(y, h, 10 ** (-SNR_dB / 10)),
        lambda y, h, snr_lin: lmmse(y, h, 1 / snr_lin),
        lambda H, y, v: lmmse(y, H, v),
        keyword_only,
        both,
    )
    assert others == [first] * 10
    assert errors(lambda y, h, v: lmmse(y, h, v**2)) != [first]


@pytest.mark.parametrize(
    ("name", "power"),
    [
        *[(name, 1) for name in ("\N{GREEK SMALL LETTER SIGMA}2", "sigma_sqr", "sq_sigma")],
        *[(name, 2) for name in ("sqrt_N0", "sqrt_var", "noise_amplitude", "noise_scale")],
    ],
)
def test_squares_and_roots_in_a_name_are_heeded(name, power):
    ours, theirs = errors(lmmse, eval(f"lambda y, h, {name}: lmmse(y, h, {name}**{power})"))
    assert ours == theirs


def test_the_noise_may_be_left_out_or_taken_in_any_way():
    assert errors(
        zf,
        lambda y, h, constellation: constellation[numbers(y, h, constellation)],
        lambda y, h, *, gain=1: gain * zf(y, h),
        lambda y, h, **_: zf(y, h),
    ) == 4 * errors("zf")
    assert errors(
        lambda y, h, *, sigma: lmmse(y, h, sigma**2),
        lambda y, h, v=0.1: lmmse(y, h, v),
        lambda y, *rest, **_: lmmse(y, *rest),
    ) == 3 * errors(lmmse)


def test_a_setting_in_the_third_place_is_not_given_the_variance():
    with pytest.raises(mimo.SpecError, match=r"third parameter gain=1.*like a setting"):
        errors(lambda y, h, gain=1: gain * zf(y, h))


@pytest.mark.parametrize(
    "name", ["snr", "EbN0_dB", "noise_db", "rho", "inv_variance", "signal_to_noise", "Es_over_N0"]
)
def test_a_name_that_leaves_the_unit_open_is_refused(name):
    with pytest.raises(mimo.SpecError, match=f"parameter '{name}'.*snr_db"):
        errors(eval(f"lambda y, h, {name}: y"))


@pytest.mark.parametrize(
    ("modulation", "detector", "cause"),
    [
        ("16qam", lambda y, h, v: zf(y, h) * 10**0.5, "levels 1, 3"),
        ("64qam", lambda y, h, v: lmmse(y, h, v) * 42**0.5, "levels 1, 3"),
        ("16qam", lambda y, h, v: np.sign(y.real) + 1j * np.sign(y.imag), "levels 1, 3"),
        ("16qam", lambda y, h, v: zf(y, h) / 10**0.5, "too small"),
        ("16qam", lambda y, h, v: zf(y, h / 2), "times 2"),
        ("64qam", lambda y, h, v: lmmse(y, h, v) / 2**0.5, "times 0.7071"),
        ("qpsk", lambda y, h, v: zf(y, h) * 1j**0.5, "45 degrees"),
        ("qpsk", lambda y, h, v: zf(y, h).view(float).reshape(-1, 2, 4).mT @ [1, 1j], "in turn"),
        ("qpsk", lambda y, h, v: zf(y, h).conj(), "conjugates"),
        ("qpsk", lambda y, h, v: zf(y, h).imag + 1j * zf(y, h).real, "exchanged"),
        ("bpsk", lambda y, h, v: (zf(y, h).real > 0).astype(int), "bits"),
        ("bpsk", lambda y, h, v: (zf(y, h).real < 0).astype(float), "bits"),
        ("bpsk", lambda y, h, v: zf(y, h).real > 0, "bits"),
        ("bpsk", lambda y, h, v: 0.5 + np.tanh(zf(y, h).real) / 2, "probabilities"),
        ("qpsk", lambda y, h, v: (zf(y, h).real < 0) + 1j * (zf(y, h).imag < 0), "bits"),
        ("qpsk", lambda y, h, v: parts(zf(y, h)) < 0, "bits"),
        ("16qam", lambda y, h, v: np.zeros((len(y), 4, 4)), "log-likelihood"),
        ("16qam", lambda y, h, v, constellation: numbers(y, h, constellation), "numbers of sym"),
        ("16qam", lambda y, h, v: parts(zf(y, h)), "real_model"),
        ("16qam", lambda y, h, v: (zf(y, h), v), "a tuple"),
    ],
)
@pytest.mark.parametrize("snr", [0, 20])
def test_another_convention_is_refused_with_its_cause(modulation, detector, cause, snr):
    with pytest.raises(mimo.SpecError, match=cause):
        errors(detector, modulation=modulation, snr=snr)


@pytest.mark.parametrize("modulation", CONSTELLATIONS)
def test_a_merely_bad_detector_is_scored(modulation):
    good, *bad = errors(
        "zf",
        lambda y, h, v: -zf(y, h),
        lambda y, h, v: y,
        lambda y, h, v: 0 * y,
        lambda y, h, v: 2 * zf(y, h)[:, ::-1],
        lambda y, h, v: (h.conj().mT @ y[..., None])[..., 0],
        lambda y, h, v, rng, constellation: rng.choice(constellation, y.shape),
        modulation=modulation,
        snr=25,
    )
    assert min(bad) > good


def test_the_bias_of_lmmse_at_a_low_snr_is_no_convention():
    # The bias is 1/sqrt(10) here, as if the symbols had been normalised twice.
    assert errors(lmmse, tx=1, rx=256, snr=-27.4)[0] > 0


def test_signs_are_qpsk_symbols():
    def signs(y, h, noise_variance):
        return np.sign(zf(y, h).real) + 1j * np.sign(zf(y, h).imag)

    ours, theirs = errors("zf", signs, modulation="qpsk", snr=5)
    assert ours == theirs > 0


def test_a_detector_that_cannot_bear_a_probes_noise_is_scored():
    def posterior_mean(y, h, noise_variance, constellation):
        vectors = np.array(list(itertools.product(constellation, repeat=2)))
        distances = (np.abs(y[..., None] - h @ vectors.T) ** 2).sum(1)
        weights = np.exp(-distances / noise_variance[:, None])  # All are 0 in strong noise.
        return weights @ vectors / weights.sum(1, keepdims=True)

    assert errors(posterior_mean, modulation="qpsk", tx=2, snr=40) == [0]


class RealNetwork(torch.nn.Module):
    real_model = True

    def forward(self, y, h, noise_variance):
        gram = h.mT @ h + 2 * noise_variance[:, None, None] * torch.eye(h.shape[-1])
        return torch.linalg.solve(gram, h.mT @ y[..., None])


def test_the_real_model(cli):
    def real(y, h, noise_sigma, constellation):
        assert (y.shape[1:], h.shape[1:], h.dtype) == ((10,), (10, 6), float)
        assert constellation * 10**0.5 == pytest.approx([-3, -1, 1, 3])
        return lmmse(y, h, 2 * noise_sigma**2)

    real.real_model = True
    first, *others = errors(lmmse, real, RealNetwork, tx=3, rx=5, snr=8)
    assert others == [first] * 2

    Path("theirs.py").write_text(
        "import numpy\ndef zf(y, h, v): return numpy.linalg.pinv(h.real) @ y.real[..., None]"
    )
    for link in ["--modulation", "qpsk"], ["--link", "detnet", "--tx", 3, "--rx", 3]:
        printed = cli("detect", "zf", "theirs.py:zf:real_model=true", *link, "--snr", 5, "--json")
        ours, theirs = json.loads(printed.stdout)
        assert ours["bit_errors"] == theirs["bit_errors"] > 0


def test_bpsk_in_the_real_model_has_one_unknown_for_each_antenna():
    def real(y, h, noise_variance):
        assert h.shape[1:] == (8, 4)
        return zf(y, h)

    real.real_model = True
    complex_filter, widely_linear = errors("zf", real, modulation="bpsk", snr=5)
    assert 0 < widely_linear < complex_filter / 2


class Dithering:
    def __init__(self, rng):
        self.rng = rng

    def __call__(self, y, h, noise_variance):
        return zf(y, h) + self.rng.normal(0, 0.3, y.shape)


def dithering(y, h, noise_variance, rng):
    return zf(y, h) + rng.normal(0, 0.3, y.shape)


def test_counts_with_a_seeded_rng_do_not_depend_on_how_the_run_was_cut():
    (whole,) = errors(dithering, frames=9000)
    for frames in 700, 4100, 9000:
        pieces = errors(dithering, Dithering, frames=frames, out="results")
    assert pieces == [whole] * 2
    assert len(mimo.load(all_versions=True)) == 2
    assert whole > errors("zf", frames=9000)[0]


def test_the_constellation_is_in_the_order_of_ts_38_211():
    formulas = {
        "bpsk": lambda s: s[0],
        "qpsk": lambda s: (s[0] + 1j * s[1]) / 2**0.5,
        "16qam": lambda s: (s[0] * (2 - s[2]) + 1j * s[1] * (2 - s[3])) / 10**0.5,
        "64qam": lambda s: (
            (s[0] * (4 - s[2] * (2 - s[4])) + 1j * s[1] * (4 - s[3] * (2 - s[5]))) / 42**0.5
        ),
    }
    for name, formula in formulas.items():
        given = []
        errors(
            lambda y, h, v, constellation, to=given: to.append(constellation) or y, modulation=name
        )
        alphabet = CONSTELLATIONS[name]
        signs = itertools.product([1, -1], repeat=alphabet.bits)  # Each is 1 - 2b.
        assert given[0] == pytest.approx([formula(each) for each in signs])

        # Those labels differ in just the bits that are counted as errors.
        levels = alphabet.amplitude * np.array(
            [given[0].real, given[0].imag][: alphabet.components]
        )
        counted = alphabet.bit_errors(levels[:, :, None], levels[:, None]).sum(0)
        labels = np.arange(len(given[0]))
        assert (counted == np.bitwise_count(labels[:, None] ^ labels)).all()
