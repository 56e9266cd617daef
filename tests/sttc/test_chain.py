import tracemalloc

import numpy as np
import pytest
from scipy.stats import binomtest

from mimo.sttc.chain import count_errors
from mimo.sttc.code import Code
from mimo.sttc.codec import decode
from mimo.sttc.link import frame_bits, trellis_link
from mimo.sttc.notation import parse_code
from mimo.sttc.rare_events.estimator import weight_sums
from tests.sttc.per_frame import bit_errors
from tests.sttc.plain_link import arrive, drawn, plain_encode

TAROKH = parse_code("tarokh-4")

# From an independent float64 implementation. For each generator, PSK order, rx and number of
# frames: the SNR in dB, then FER and BER, each with its standard error.
REFERENCE = {
    ("0021/2100", 4, 1, 200_000): [
        (0, 1, 1.5e-05, 0.2634, 0.0002028),
        (10, 0.4913, 0.001118, 0.03145, 0.0001371),
        (14, 0.1483, 0.0007946, 0.007069, 6.677e-05),
        (18, 0.03141, 0.00039, 0.001351, 2.936e-05),
        (22, 0.00573, 0.0001688, 0.0002484, 1.307e-05),
    ],
    ("0021/2100", 4, 2, 100_000): [
        (8, 0.2756, 0.001413, 0.006673, 6.232e-05),
        (10, 0.09923, 0.0009454, 0.001869, 3.067e-05),
        (12, 0.02802, 0.0005219, 0.0004408, 1.399e-05),
        (14, 0.0062, 0.0002482, 8.8e-05, 5.973e-06),
    ],
    ("2013/2201", 4, 1, 100_000): [
        (10, 0.4938, 0.001581, 0.03534, 0.0002318),
        (18, 0.03444, 0.0005767, 0.001524, 4.853e-05),
    ],
    ("002102/210002", 4, 1, 40_000): [
        (10, 0.3942, 0.002443, 0.03736, 0.0004068),
        (18, 0.02283, 0.0007467, 0.001437, 7.897e-05),
    ],
    ("000425/421000", 8, 2, 40_000): [
        (12, 0.1102, 0.001566, 0.002649, 6.616e-05),
        (16, 0.008475, 0.0004583, 0.0001319, 1.123e-05),
    ],
}


def moments_by_counting(code, link, snr_db, frames):
    failed, wrong, squared = count_errors([code], link, snr_db, range(frames))[0].T / frames
    bits = frame_bits(link, code)
    return np.array([failed, wrong / bits]), np.array([failed, squared / bits**2])


def moments_by_fade(code, link, snr_db, frames):
    return weight_sums(code, link, snr_db, range(frames), 0).T[:2] / frames


@pytest.mark.parametrize("moments", [moments_by_counting, moments_by_fade])
@pytest.mark.parametrize("curve", REFERENCE, ids=str)
def test_curves_match_the_reference_and_would_not_half_a_decibel_away(curve, moments):
    generator, psk, rx, frames = curve
    snr_db, fer, fer_error, ber, ber_error = np.array(REFERENCE[curve]).T

    def worst_deviation(shift_db):
        mean, square = moments(
            parse_code(generator, psk), trellis_link(rx), snr_db + shift_db, frames // 2
        )
        variance = (square - mean**2) / (frames // 2) + np.square([fer_error, ber_error])
        return np.max(abs(mean - [fer, ber]) / np.sqrt(variance))

    assert worst_deviation(0) < 4 < worst_deviation(0.5)


@pytest.mark.parametrize(("fading", "length"), [("quasi-static", 1), ("fast", 50)])
@pytest.mark.parametrize("rx", [1, 2])
def test_uncoded_bpsk_matches_maximal_ratio_combining(fading, length, rx):
    bits, mu = 400_000, np.sqrt(4 / (1 + 4))
    exact = (1 - mu) / 2 if rx == 1 else ((1 - mu) / 2) ** 2 * (2 + mu)
    link, snr_db = trellis_link(rx, length, fading), [10 * np.log10(4)]
    counts = count_errors([Code(((1,),), 2)], link, snr_db, range(bits // length))
    assert binomtest(counts[0, 0, 1], bits, exact).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("tarokh-4", trellis_link()),
        ("tarokh-8-8psk", trellis_link(2, 21)),
        ("chen-trace-4-3tx", trellis_link(2, 40, "fast")),
        ("2200/0022", trellis_link(1, 3)),
    ],
)
def test_early_stop_equals_decoding_every_frame_at_every_snr(name, link):
    code, snr_db = parse_code(name), [20, 0, 5, 10, 15]
    bits, h, noise = drawn(code, link, 300)
    signal = arrive(plain_encode(code, bits), h)
    channel = h if link.fading == "fast" else h[:, 0]
    decided = [
        decode(code, signal + 10 ** (-each / 20) * noise, channel, link.fading) for each in snr_db
    ]
    expected = (np.array(decided) != bits).sum(axis=2)

    np.testing.assert_array_equal(bit_errors([code], link, snr_db, range(300))[0], expected)
    sums = np.transpose([expected > 0, expected, expected**2], (1, 0, 2)).sum(axis=2)
    np.testing.assert_array_equal(count_errors([code], link, snr_db, range(300))[0], sums)


@pytest.mark.parametrize(
    "link", [trellis_link(), trellis_link(2, 30, "fast"), trellis_link(length=1)], ids=str
)
def test_a_frames_result_does_not_depend_on_what_shares_its_task(link):
    names = "chen-trace-4-3tx", "tarokh-32", "tarokh-8-8psk", "2200/0022", "tarokh-4"
    codes = [parse_code(name) for name in names]
    together = bit_errors(codes, link, [-100, 0, 4, 8, 12], range(2500))
    for code, errors in zip(codes, together, strict=True):
        alone = bit_errors([code], link, [4], range(77, 2300))
        np.testing.assert_array_equal(alone[0, 0], errors[2, 77:2300])


def test_ambiguous_codes_fail_as_often_as_a_guess_between_equal_paths():
    silent, deaf_to_one_bit = parse_code("0000/0000"), parse_code("0020/2000")
    counts = count_errors([silent, deaf_to_one_bit], trellis_link(2, length=2), [60], range(20_000))
    for (failed, wrong, _), guessed in zip(counts[:, 0], (4, 2), strict=True):
        assert binomtest(failed, 20_000, 1 - 0.5**guessed).pvalue > 1e-4
        assert binomtest(wrong, 20_000 * guessed, 0.5).pvalue > 1e-4


@pytest.mark.parametrize("moments", [moments_by_counting, moments_by_fade])
def test_memory_does_not_grow_with_frames(moments):
    def peak(frames):
        tracemalloc.start()
        moments(TAROKH, trellis_link(), [10, 20], frames)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(60_000) < 1.02 * peak(6000)
