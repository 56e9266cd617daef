import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mimo
from mimo.detection.classical.baselines import BASELINES

[MODEL] = Path(__file__).parents[1].glob("formats/version-1/results/models/*.npz")
LINK = mimo.Link(3, 4, "16qam")
LINKS = {
    "iid": {"link": LINK},
    "bpsk": {"tx": 3, "rx": 3, "modulation": "bpsk", "tx_correlation": 0.5},
    "detnet": {"link": "detnet", "tx": 3, "rx": 5},
    "pilots": {"tx": 2, "rx": 4, "modulation": "64qam", "pilots": 2},
}


def require_the_counts_of_detect(names, link, frames=300):
    y, h, noise_variance, x, bits = link.sample(frames, 6)
    rows = mimo.detect(names, link=link, snr=6, frames=frames, out=None, gpu=False)
    for name, row in zip(names, rows, strict=True):
        symbols = mimo.detector(name, link)(y, h, noise_variance)
        decided = mimo.detector(name, link, output="bits")(y, h, noise_variance)
        assert row["bit_errors"] > 5
        # `detect` may work in single precision.
        assert np.sum(symbols != x) == pytest.approx(row["symbol_errors"], abs=1), name
        assert np.sum(decided != bits) == pytest.approx(row["bit_errors"], abs=1), name


@pytest.mark.parametrize("flags", LINKS.values(), ids=LINKS)
def test_baselines_make_the_errors_that_detect_counts(flags):
    require_the_counts_of_detect(list(BASELINES), mimo.make_link(**flags))


def test_a_model_makes_the_errors_that_detect_counts():
    require_the_counts_of_detect([MODEL], mimo.load_model(MODEL).link)


def test_a_model_is_found_by_name_and_says_when_h_has_another_scale(caplog):
    shutil.copytree(MODEL.parent, "results/models")
    detect = mimo.detector("detnet-shared")
    y, h, noise_variance, *_ = detect.link.sample(200, 10)
    again = pickle.loads(pickle.dumps(detect))
    assert np.array_equal(detect(y, h, noise_variance), again(y, h, noise_variance))
    assert not caplog.text
    detect(2 * y, 2 * h, 4 * noise_variance)
    assert "times that" in caplog.text


def test_estimates_are_those_of_the_textbook_on_arrays_that_we_did_not_draw():
    rng = np.random.default_rng(0)
    h, y = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(50, 4, 3), (50, 4)])
    filters = np.linalg.solve(h.conj().mT @ h + 0.3 * np.eye(3), h.conj().mT)
    unbiased = (filters @ y[..., None])[..., 0] / np.einsum("bij,bji->bi", filters, h)
    found = mimo.detector("lmmse", LINK, output="estimates")(y, h, 0.3)
    np.testing.assert_allclose(found, unbiased, rtol=1e-9)


@pytest.mark.parametrize("name", BASELINES)
def test_the_scale_does_not_matter_and_degenerate_input_gives_symbols(name):
    detect = mimo.detector(name, LINK)
    y, h, noise_variance, x, _ = LINK.sample(40, 12)
    scaled = detect(y * 1e-20, h * 1e-20, noise_variance * 1e-40)
    assert np.array_equal(scaled, detect(y, h, noise_variance))
    estimate = mimo.detector(name, LINK, output="estimates")
    for channel in h, 0 * h, h[..., [0, 0, 1]]:
        assert np.isfinite(estimate(y, channel, 0)).all()
    if name not in ("mf", "amp"):
        assert np.array_equal(detect((h @ x[..., None])[..., 0], h, 0), x)


def test_leading_axes_broadcast():
    detect = mimo.detector("sic", LINK)
    y, h, noise_variance, *_ = LINK.sample(4200, (5, 20))
    flat = detect(y, h, noise_variance)
    folded = (each.reshape(6, 700, *each.shape[1:]) for each in (y, h, noise_variance))
    assert np.array_equal(detect(*folded), flat.reshape(6, 700, 3))
    assert np.array_equal(detect(y[-1].tolist(), h[-1], noise_variance[-1]), flat[-1])
    assert np.array_equal(detect(y[:9], h[0], 0.1), detect(y[:9], h[[0] * 9], [0.1] * 9))
    assert detect(y[:0], h[:0], 0.1).shape == (0, 3)


def test_tensors_give_tensors():
    y, h, noise_variance, x, _ = LINK.sample(20, 60, device="cpu")
    found = mimo.detector("ep:iterations=5", LINK)(y.requires_grad_(), h, noise_variance)
    assert found.dtype == torch.complex64
    assert torch.equal(found, x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_single(dtype):
    link = mimo.make_link("detnet", tx=3, rx=8)
    y, h, noise_variance, x, _ = link.sample(20, 40, device="cpu")
    found = mimo.detector("lmmse", link)(y.to(dtype), h.to(dtype), noise_variance.to(dtype))
    assert found.dtype == torch.float32
    assert torch.equal(found, x)


def test_it_serves_as_a_plugin():
    detectors = ["sic", mimo.detector("sic", LINK), mimo.detector("zf", LINK)]
    own, wrapped, other = mimo.detect(detectors, link=LINK, snr=10, frames=200, backend="inline")
    assert own["bit_errors"] == wrapped["bit_errors"] != other["bit_errors"]


Y, H = np.ones((5, 4), complex), np.ones((5, 4, 3), complex)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Y[..., None], H, 1), r"y has shape \(5, 4, 1\).*\(\.\.\., rx\) = \(\.\.\., 4\)"),
        ((Y, H.mT, 1), r"h has shape \(5, 3, 4\).*\(\.\.\., 4, 3\)"),
        ((Y[:2], H, 1), "do not broadcast"),
        ((Y, H, np.ones((5, 1))), r"one for each vector: shape \(5,\)"),
        ((Y, H * [1, 1, np.nan], 1), r"h holds NaN or infinity, first at index \(0, 0, 2\)"),
        ((Y, H, np.inf), "noise_variance holds NaN or infinity"),
        ((Y, H, -3), "not negative"),
        ((Y, H, None), "noise_variance must be an array"),
        (([[1], [1, 2]], H, 1), "y cannot be read"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(mimo.SpecError, match=message):
        mimo.detector("lmmse", LINK)(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mimo.detector("lmse", LINK), "Did you mean 'lmmse'"),
        (lambda: mimo.detector("ep"), "needs a link"),
        (lambda: mimo.detector("zf", mimo.Link(4, 2)), "needs rx >= tx"),
        (lambda: mimo.detector(MODEL, mimo.Link(7, 7)), "cannot serve"),
        (lambda: mimo.detector("ep", LINK, output="llr"), "cannot be 'llr'"),
        (lambda: mimo.detector("zf", "detnet")(np.ones(60) * 1j, np.ones((60, 30)), 1), "is real"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(mimo.SpecError, match=message):
        call()


def test_llrs_with_priors_equal_brute_force_at_any_scale():
    link = mimo.make_link(tx=2, rx=2, modulation="qpsk")
    y, h, variance, _, _ = link.sample(12, 3.0)
    priors = np.random.default_rng(0).normal(0, 2, (12, 4))
    words = np.arange(16)[:, None] >> np.arange(4)[::-1] & 1
    vectors = link.constellation.points[words.reshape(16, 2, 2) @ [2, 1]]
    distances = (np.abs(y[..., None] - h @ vectors.T) ** 2).sum(1)
    weights = np.exp(priors @ words.T - distances / variance[:, None])
    expected = np.log(weights @ words / (weights @ (1 - words))) - priors

    exact = mimo.detector("ml", link, output="llrs")
    arrays = 50 * y, 50 * h, 2500 * variance, priors.reshape(12, 2, 2)
    llrs = exact(*(each.reshape(3, 4, *each.shape[1:]) for each in arrays))
    np.testing.assert_allclose(llrs, expected.reshape(3, 4, 2, 2), atol=1e-4)
    np.testing.assert_allclose(exact(*(torch.tensor(each[0]) for each in arrays)), llrs[0, 0])


@pytest.mark.parametrize(
    ("name", "output", "priors", "cause"),
    [
        ("sic", "llrs", None, "only hard decisions"),
        ("lmmse", "llrs", np.zeros((3, 4, 2)), "takes no priors"),
        ("pic", "bits", np.zeros((3, 4, 2)), 'output="llrs"'),
        ("pic", "llrs", np.zeros((3, 8)), r"LLRs have shape \(3, 4, 2\)"),
        ("pic", "llrs", np.full((3, 4, 2), np.nan), "priors holds NaN, first at"),
        ("pic", "llrs", np.zeros((3, 4, 2), complex), "of real numbers"),
    ],
)
def test_a_wrong_request_for_llrs_is_refused(name, output, priors, cause):
    link = mimo.make_link()
    with pytest.raises(mimo.SpecError, match=cause):
        mimo.detector(name, link, output=output)(*link.sample(3, 5.0)[:3], priors)


def test_llrs_that_overflow_are_one_error():
    link = mimo.make_link(modulation="16qam")
    y, h, variance, _, _ = link.sample(3, 5.0)
    with pytest.raises(mimo.SpecError, match="LLRs are NaN"):
        mimo.detector("kbest", link, output="llrs")(1e25 * y, h, variance)
