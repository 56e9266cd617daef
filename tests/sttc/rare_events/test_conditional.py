import numpy as np
import pytest

from mimo.sttc.code import Code
from mimo.sttc.link import frame_bits, trellis_link
from mimo.sttc.notation import parse_code
from tests.sttc.per_frame import bit_errors, thresholds, weights
from tests.sttc.plain_link import all_inputs, arrive, drawn, plain_encode

RANK_ONE, AMBIGUOUS, CATASTROPHIC = "2100/2100", "2200/0022", "2020/0101"


@pytest.mark.parametrize("name", ["tarokh-4", "tarokh-8", "tarokh-8-8psk", RANK_ONE, CATASTROPHIC])
@pytest.mark.parametrize("rx", [1, 2])
def test_thresholds_equal_brute_force(name, rx):
    code = parse_code(name)
    link = trellis_link(rx, 9 // code.bits_per_symbol)
    bits, h, noise = drawn(code, link, 200)
    rivals = arrive(plain_encode(code, all_inputs(code, link.length)), h[:, None])
    d = rivals - arrive(plain_encode(code, bits), h)[:, None]
    along = (d.conj() * noise[:, None]).real.sum(axis=(2, 3))
    pull = 2 * along / (abs(d) ** 2).sum(axis=(2, 3)).clip(1e-20)
    exact = pull.max(axis=1) ** 2 * (abs(h) ** 2).sum(axis=(1, 2, 3))

    np.testing.assert_allclose(thresholds([code], link, range(200))[0], exact, 5e-4, 1e-5)


@pytest.mark.parametrize(
    "name", ["tarokh-4", "chen-32", "chen-trace-4-4tx", RANK_ONE, CATASTROPHIC]
)
def test_a_counted_frame_fails_exactly_when_it_is_below_its_threshold(name):
    code, snr_db = parse_code(name), np.arange(0, 40, 3)
    _, h, _ = drawn(code, trellis_link(), 1000)
    level = 10 ** (snr_db[:, None] / 10) * (abs(h) ** 2).sum(axis=(1, 2, 3))

    ratio = level / thresholds([code], trellis_link(), range(1000))

    failed, is_clear = (
        bit_errors([code], trellis_link(), snr_db, range(1000))[0] > 0,
        abs(ratio - 1) > 5e-4,
    )
    np.testing.assert_array_equal((ratio < 1)[is_clear], failed[is_clear])


def test_the_threshold_is_infinite_where_an_ambiguous_code_always_fails():
    codes, link = [parse_code(AMBIGUOUS)], trellis_link(2, length=2)
    always = bit_errors(codes, link, [90], range(2000))[0, 0] > 0
    assert 0 < always.mean() < 1
    np.testing.assert_array_equal(np.isinf(thresholds(codes, link, range(2000))[0]), always)


@pytest.mark.parametrize(
    ("name", "link", "snr_db"),
    [
        (RANK_ONE, trellis_link(), [5, 15, 25]),
        (AMBIGUOUS, trellis_link(length=2), [0, 30]),
        ("chen-trace-4-4tx", trellis_link(4, 30), [-3, 1]),
        ("tarokh-4", trellis_link(length=1), [-10, 10]),
    ],
)
def test_weights_agree_with_counting(name, link, snr_db):
    code, frames = parse_code(name), 30_000
    errors = bit_errors([code], link, snr_db, range(frames))[0]
    counted = np.stack([errors > 0, errors / frame_bits(link, code)], axis=1)

    gap = weights([code], link, snr_db, range(frames))[0] - counted

    assert np.all(abs(gap.mean(axis=-1)) < 4 * gap.std(axis=-1) / np.sqrt(frames) + 1e-6)


def test_weights_match_the_closed_form_far_beyond_counting():
    mu = np.sqrt(1e5 / (1 + 1e5))  # BPSK at 50 dB, with two branches combined.
    exact = ((1 - mu) / 2) ** 2 * (2 + mu)
    fer, ber = weights([Code(((1,),), 2)], trellis_link(2, length=1), [50], range(200_000))[0, 0]
    np.testing.assert_allclose(ber, fer, atol=1e-4 * exact, rtol=0)
    assert abs(fer.mean() - exact) < 4 * fer.std() / np.sqrt(len(fer)) < 0.05 * exact


def test_a_frames_weights_do_not_depend_on_what_shares_its_task():
    codes = [parse_code("tarokh-16"), parse_code("baro-4")]
    together = weights(codes, trellis_link(), [5, 20, 35], range(2500))[1, 1, :, 77:2300]
    np.testing.assert_array_equal(
        weights(codes[1:], trellis_link(), [20], range(77, 2300))[0, 0], together
    )
