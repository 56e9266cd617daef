"""Codes on every channel model, and with a receiver that only estimates the channel."""

import numpy as np
import pytest
from scipy.stats import binomtest

from mimo.kernels.lanes import from_lanes
from mimo.sttc.chain import count_by_group, count_errors, sweep
from mimo.sttc.code import Code
from mimo.sttc.design.symmetry import equivalent
from mimo.sttc.frames import batches
from mimo.sttc.link import trellis_link
from mimo.sttc.notation import parse_code
from tests.sttc.per_frame import bit_errors
from tests.sttc.plain_link import all_inputs, arrive, distances, drawn, plain_encode, plain_viterbi

CHANNELS = [
    {},
    {"fading": "fast"},
    {"doppler": 0.05},
    {"channel": "rician:k=3", "doppler": 0.02},
    {"channel": "nakagami:m=0.7"},
    {"tx_correlation": 0.8, "rx_correlation": 0.5},
    {"channel": "tdl-c:delay_spread=1e-6"},
    {"channel": "cdl-b"},
    {"channel": "fixed"},
]


def estimate_error(code, link, frames):
    """The unit Gaussian values behind the receiver's estimate."""
    ((draws, _, _),) = batches([code], link, range(frames), 0, "test")
    return from_lanes(draws._error, frames) @ [1, 1j]


@pytest.mark.parametrize("knowledge", [{}, {"csi_error": 0.3}, {"pilots": 2}], ids=str)
@pytest.mark.parametrize("channel", CHANNELS, ids=str)
def test_counts_equal_those_of_trying_every_input_at_every_snr(channel, knowledge):
    code, link = parse_code("tarokh-4"), trellis_link(2, 3, **channel, **knowledge)
    (bits, h, noise), white = drawn(code, link, 400), estimate_error(code, link, 400)
    inputs, expected, snr_db = all_inputs(code, 3), [], [40, *range(-16, 13, 4)]
    for snr in 10 ** (np.array(snr_db) / 10):
        e = 1 / (1 + 2 * snr / code.tx) if "pilots" in knowledge else knowledge.get("csi_error", 0)
        y = arrive(plain_encode(code, bits), h) + noise / np.sqrt(snr)
        estimate = (1 - e) * (h + np.sqrt(e / (1 - e)) * white)
        expected.append((inputs[distances(code, inputs, y, estimate).argmin(1)] != bits).sum(1))

    np.testing.assert_array_equal(bit_errors([code], link, snr_db, range(400))[0], expected)
    failed = np.array(expected)[np.argsort(snr_db)] > 0
    # So dropping a frame once it is right would have lost errors, and only where H is estimated.
    assert (failed[1:] & ~failed[:-1]).any() == bool(knowledge)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("tarokh-16", {"csi_error": 0.1}),
        ("tarokh-8-8psk", {"pilots": 2, "doppler": 0.01}),
        ("chen-trace-4-3tx", {"pilots": 3, "channel": "cdl-c", "rx": 2}),
    ],
)
def test_whole_frames_with_an_estimate_count_as_a_plain_decoder_does(name, flags):
    code, link, snr_db = parse_code(name), trellis_link(**flags), [7, 11, 22]
    (bits, h, noise), white = drawn(code, link, 100), estimate_error(code, link, 100)
    counts = count_errors([code], link, snr_db, range(100))[0]
    for snr, counted in zip(10 ** (np.array(snr_db) / 10), counts, strict=True):
        e = flags.get("csi_error") or 1 / (1 + flags["pilots"] * snr / code.tx)
        y = arrive(plain_encode(code, bits), h) + noise / np.sqrt(snr)
        _, decided = plain_viterbi(code, y, (1 - e) * (h + np.sqrt(e / (1 - e)) * white))
        wrong = (decided != bits).sum(axis=1)
        assert counted.tolist() == [np.count_nonzero(wrong), wrong.sum(), wrong @ wrong]
    assert counts[:2].all()


@pytest.mark.parametrize("fading", ["quasi-static", "fast"])
@pytest.mark.parametrize(("knowledge", "e"), [({"csi_error": 0.1}, 0.1), ({"pilots": 2}, 1 / 21)])
def test_uncoded_bpsk_with_an_estimate_matches_its_closed_form(knowledge, e, fading):
    snr = (1 - e) / (0.1 + e)  # At 10 dB, with the estimate's error as more noise.
    mu, length = np.sqrt(snr / (1 + snr)), 50 if fading == "fast" else 1
    link = trellis_link(2, length, fading, **knowledge)
    counts = count_errors([Code(((1,),), 2)], link, [10], range(500_000 // length))
    assert binomtest(counts[0, 0, 1], 500_000, ((1 - mu) / 2) ** 2 * (2 + mu)).pvalue > 1e-4


@pytest.mark.parametrize("channel", CHANNELS[1:], ids=str)
def test_a_frames_result_depends_on_no_other_frame_code_or_snr(channel):
    link = trellis_link(2, 12, pilots=2, **channel)
    codes = [parse_code("tarokh-4"), parse_code("chen-trace-64")]
    together = bit_errors(codes, link, [-4, 0, 4], range(200))[0, 1, 77:]
    np.testing.assert_array_equal(bit_errors(codes[:1], link, [0], range(77, 200))[0, 0], together)
    assert together.any()


@pytest.mark.parametrize(
    ("name", "rx", "snr_db"),
    [("tarokh-4", 5, 2), ("chen-trace-4-3tx", 2, 5), ("chen-trace-16-4tx", 4, 0)],
)
def test_the_triangular_factor_gives_the_errors_of_the_full_channel(name, rx, snr_db):
    code, link = parse_code(name), trellis_link(rx, 10, "fast")
    on_factor = count_errors([code], link, [snr_db, snr_db + 0.2], range(100_000))[0, :, 0]
    full = batches([code], link, range(100_000), 0, "test")
    failed = sum(np.count_nonzero(sweep(code, draws, [snr_db])) for draws, _, _ in full)
    same, shifted = (binomtest(each, each + failed).pvalue for each in on_factor)
    assert shifted < 1e-3 < same


def test_groups_hold_the_frames_by_their_numbers():
    code, link, trials = parse_code("tarokh-4"), trellis_link(csi_error=0.05), range(77, 4000)
    (counts,) = count_by_group({code: [8, 14]}, link, trials, 0, "test", 5)
    errors = bit_errors([code], link, [8, 14], trials)[0]
    members = np.array(trials)[:, None] % 5 == np.arange(5)
    np.testing.assert_array_equal(
        counts, np.stack([errors > 0, errors, errors**2], 1) * 1 @ members
    )


def test_a_symmetry_counts_only_on_links_that_have_it():
    code, shuffled = parse_code("0021/2100/2101"), parse_code("2100/0021/2101")
    negated = parse_code("0023/2300/2303")
    correlated, rician = trellis_link(tx_correlation=0.95), trellis_link(channel="rician:k=3")
    assert equivalent(code, shuffled, rician)
    assert equivalent(code, negated, correlated)
    assert not equivalent(code, shuffled, correlated)
    assert not equivalent(code, negated, trellis_link(channel="cdl-a"))
    first, second = count_errors([code, shuffled], correlated, [18], range(30_000))[:, 0, 0]
    assert binomtest(first, first + second).pvalue < 1e-4
