import numpy as np
import pytest
import torch

import mimo

LINKS = {
    "iid": {"tx": 2, "rx": 3, "modulation": "64qam"},
    "bpsk": {"tx": 3, "rx": 3, "modulation": "bpsk", "rx_correlation": 0.5},
    "detnet": {"link": "detnet", "tx": 3, "rx": 5},
    "estimated": {"tx": 2, "rx": 4, "modulation": "16qam", "csi_error": 0.1},
    "pilots": {"tx": 2, "rx": 4, "pilots": 2},
}


@pytest.mark.parametrize("flags", LINKS.values(), ids=LINKS)
def test_what_h_and_x_leave_of_y_has_the_stated_variance(flags):
    link = mimo.make_link(**flags)
    y, h, noise_variance, x, bits = link.sample(9000, snr=(0, 15))
    residual = y - (h @ x[..., None])[..., 0]
    assert np.mean(np.abs(residual) ** 2 / noise_variance[:, None]) == pytest.approx(1, abs=0.04)
    assert np.mean(np.abs(x) ** 2) == pytest.approx(1, abs=0.02)
    labels = bits @ 2 ** np.arange(link.constellation.bits)[::-1]
    assert np.array_equal(link.constellation.points[labels], x)


@pytest.mark.parametrize("name", ["iid", "pilots"])
def test_a_plugin_meets_the_same_frames(name):
    link, met = mimo.make_link(**LINKS[name]), []

    def spy(y, h, noise_variance):
        met.append((y, h, noise_variance))
        return np.linalg.solve(h.conj().mT @ h, h.conj().mT @ y[..., None])[..., 0]

    mimo.detect(spy, link=link, snr=7, frames=32, seed=3, out=None, backend="inline")
    for ours, theirs in zip(link.sample(32, 7, seed=3)[:3], met[-1], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def test_each_frame_has_its_own_snr():
    link = mimo.make_link()
    snr_db = -10 * np.log10(link.sample(5000, snr=(10, 20)).noise_variance)
    np.testing.assert_allclose(np.quantile(snr_db, [0, 0.25, 1]), [10, 12.5, 20], atol=0.2)
    assert len(np.unique(snr_db)) > 4900
    np.testing.assert_allclose(
        link.sample(5000, snr_db).y, link.sample(5000, (10, 20)).y, atol=1e-5
    )


def test_a_longer_sample_continues_a_shorter_one_and_seeds_differ():
    link = mimo.make_link()
    short, long, other = (link.sample(n, (0, 9), seed=s) for n, s in [(9, 1), (4500, 1), (9, 2)])
    assert all(np.array_equal(a, b[:9]) for a, b in zip(short, long, strict=True))
    assert not np.allclose(short.h, other.h)


def test_tensors_hold_the_same_frames_in_single_precision():
    link = mimo.make_link(modulation="16qam")
    tensors = link.sample(10, 5, device="cpu")
    kinds = [torch.complex64, torch.complex64, torch.float32, torch.complex64, torch.uint8]
    assert [each.dtype for each in tensors] == kinds
    for tensor, array in zip(tensors, link.sample(10, 5), strict=True):
        np.testing.assert_allclose(tensor.numpy(), array, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count cannot be 0"),
        ({"count": 2.5}, "count cannot be 2.5"),
        ({"count": 10**15}, "do not fit in memory"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"snr": (20, 10)}, "reversed"),
        ({"snr": (1, 2, 3)}, "one for each frame"),
        ({"snr": [10, 20]}, "one for each frame"),
        ({"snr": "10:20"}, "a range"),
        ({"snr": np.nan}, "must be a number"),
        ({"snr": 500}, "must be a number"),
        ({"device": "abacus"}, "device 'abacus'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(mimo.SpecError, match=message):
        mimo.make_link().sample(**{"count": 10, "snr": 10} | arguments)


def test_a_link_is_checked_as_the_flags_are():
    with pytest.raises(mimo.SpecError, match="Did you mean 'modulation'"):
        mimo.make_link(modulaton="qpsk")
