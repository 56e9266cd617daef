"""Coded links: their sizes, and the law of their frames."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import j0

from mimo.errors import SpecError
from mimo.link.antennas import at_antennas
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.codewords import CodewordSampler
from mimo.link.sampler import block_frames
from mimo.link.spec import NAMED_LINKS, Link
from mimo.link.theory import closed_form

CODE = "ldpc:k=40,n=96"
PLAIN = Link(2, 3, "16qam", code=CODE)
MATRICES = ChannelSet.of(np.random.default_rng(0).normal(size=(500, 3, 2, 2)) @ [1, 1j])
CHANNELS = [
    {},
    {"channel": "kronecker", "tx_correlation": 0.5, "rx_correlation": 0.7},
    {"channel": "rician"},
    {"channel": "tdl-a"},
    {"channel": "cdl-c"},
    {"channel": "awgn"},
    {"channel": "fixed", "tx_correlation": 0.5},
    {"channel": "file", "channels": MATRICES},
]


def frames(link, snr_db=10.0, blocks=8):
    """y, h, the noise variance and x at the antennas, with axes (use, frame, ...)."""
    sampler, found = CodewordSampler(link, link.outer_code), []
    for block in range(blocks):
        seen = at_antennas(sampler.draw_block(0, block), 0, block)
        arrays = *seen.at(snr_db), seen.sent
        found.append([each.reshape(link.length, -1, *each.shape[1:]) for each in arrays])
    return [np.concatenate(parts, axis=1) for parts in zip(*found, strict=True)]


@pytest.mark.parametrize("modulation", ["bpsk", "qpsk", "16qam", "64qam", "256qam"])
def test_a_codeword_fills_the_antennas_in_order(modulation):
    link = Link(2, 3, modulation, code=CODE)
    alphabet, code = link.constellation, link.outer_code
    message = CodewordSampler(link, code).draw_block(0, 0).message
    assert message.shape == (40, block_frames(link))
    assert message.mean() == pytest.approx(0.5, abs=0.02)
    bits = code.codec().encode(message, alphabet.bits).T.reshape(-1, link.length, 2, alphabet.bits)
    expected = alphabet.points[bits @ (1 << np.arange(alphabet.bits)[::-1])]
    np.testing.assert_allclose(frames(link, blocks=1)[3], expected.swapaxes(0, 1), atol=1e-6)


@pytest.mark.parametrize("fading", ["fast", "quasi-static"])
@pytest.mark.parametrize("channel", CHANNELS, ids=lambda flags: flags.get("channel", "iid"))
def test_every_channel_has_the_stated_snr(channel, fading):
    y, h, variance, x = frames(replace(PLAIN, fading=fading, **channel))
    signal = (h @ x[..., None])[..., 0]
    assert np.mean(abs(signal) ** 2) == pytest.approx(1, abs=0.06)
    assert np.mean(abs(y - signal) ** 2) == pytest.approx(0.1, rel=0.02)
    np.testing.assert_allclose(variance, 0.1, 1e-5)


@pytest.mark.parametrize(
    ("flags", "correlation"),
    [({}, 1), ({"fading": "fast"}, 0), ({"doppler": 0.05}, j0(2 * np.pi * 0.05 * 4))],
)
def test_h_changes_within_a_frame_as_asked(flags, correlation):
    h = frames(replace(PLAIN, **flags))[1] * np.sqrt(2)
    assert np.mean(h[7] * h[3].conj()) == pytest.approx(correlation, abs=0.04)
    assert abs(np.mean(h[:, 1:] * h[:, :-1].conj())) < 0.04


def test_the_uses_of_a_delay_line_are_subcarriers():
    link = replace(PLAIN, channel="tdl-a:delay_spread=1e-6")
    h, paths = frames(link)[1] * np.sqrt(2), link.model.profile.scattered
    expected = paths["power"] @ np.exp(-2j * np.pi * 4 * 30e3 * 1e-6 * paths["delay"])
    assert np.mean(h[7] * h[3].conj()) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("knowledge", "e"), [({"csi_error": 0.2}, 0.2), ({"pilots": 2}, 1e-6)])
def test_one_h_has_one_estimate(knowledge, e):
    """So the error is no fresh noise in each use: a least-squares fit to a frame removes it."""
    y, h, variance, x = frames(replace(PLAIN, **knowledge), snr_db=60.0)
    assert (h == h[0]).all()
    np.testing.assert_allclose(variance, e + 1e-6, 1e-3)
    rest, sent = (y - (h @ x[..., None])[..., 0]).swapaxes(0, 1), x.swapaxes(0, 1)
    assert np.mean(abs(rest) ** 2) == pytest.approx(e + 1e-6, rel=0.05)
    fitted = sent @ np.linalg.pinv(sent) @ rest
    assert np.mean(abs(rest - fitted) ** 2) == pytest.approx(1e-6 * 10 / 12, rel=0.05)


def test_only_independent_uses_are_drawn_as_triangular_factors():
    fast = replace(PLAIN, fading="fast")
    assert fast.is_triangular
    others = PLAIN, replace(PLAIN, doppler=0.1), replace(PLAIN, channel="tdl-a")
    assert not any(link.is_triangular for link in others)


def test_receivers_share_their_draws_and_codes_do_not():
    assert replace(PLAIN, passes=3, code=f"{CODE},iterations=5").key == PLAIN.key
    assert replace(PLAIN, code="ldpc:k=41,n=96").key != PLAIN.key
    assert PLAIN.uncoded == Link(2, 3, "16qam")
    assert Link.from_json(PLAIN.to_json()) == replace(PLAIN, code=" LDPC:n=96,k=40")


def test_eb_counts_information_bits():
    awgn = Link(1, 1, channel="awgn", code="ldpc:k=1024,n=2048")
    assert awgn.snr_over_ebn0_db == 0
    coded = replace(NAMED_LINKS["detnet"], code="ldpc:k=60,n=120")
    assert coded.uncoded.snr_over_ebn0_db - coded.snr_over_ebn0_db == pytest.approx(3.0103, 1e-4)
    assert closed_form("mrc", awgn) is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"code": "ldpc:k=40,n=100"}, "carries 8 bits .* Use n=96 or n=104"),
        ({"code": "ldpc:k=94,n=102"}, r"Use n=104\."),
        ({"code": "polar:k=40"}, "Unknown outer code"),
        ({"code": "ldpc:rate=0.5"}, "no setting 'rate'"),
        ({"code": "none", "passes": 2}, "Add a --code"),
        ({"passes": 0}, "passes=0 is out of range"),
        ({"rx": 1024, "code": "ldpc:k=8000,n=16000"}, "at most n=8192"),
    ],
)
def test_refusals(flags, message):
    with pytest.raises(SpecError, match=message):
        replace(PLAIN, **flags)
