import math

import numpy as np
import pytest

import mimo
from mimo.link.spec import Link
from mimo.stats.weighted import LARGEST_WEIGHT
from mimo.sttc.code import Code
from mimo.sttc.design.target import Target
from mimo.sttc.frames import batches
from mimo.sttc.link import frame_bits, trellis_link
from mimo.sttc.notation import parse_code
from mimo.sttc.rare_events.estimator import curve_sums, weight_sums
from mimo.sttc.rare_events.events import weak_events
from mimo.sttc.rare_events.noise import move_noise, union_bounds
from mimo.sttc.rare_events.proposal import proposal_at, uniform_left_out
from tests.sttc.per_frame import bit_errors
from tests.sttc.plain_link import all_inputs, arrive, drawn, plain_encode

RANK_ONE, RANK_TWO_OF_FOUR = parse_code("1203/3122"), parse_code("0212/2320/2332/0221")
HERE = {"backend": "inline", "out": None}
# From a float64 importance sampler that only counted errors, with its relative standard errors.
DEEP_FER = [
    ("0212/2320/2332/0221", 2, 22, 1.278e-06, 0.048),
    ("0212/2320/2332/0221", 2, 30, 7.856e-10, 0.044),
    ("0212/2320", 4, 12, 5.382e-06, 0.057),
    ("0212/2320", 4, 16, 1.212e-08, 0.080),
    ("2100/2100", 2, 30, 3.615e-05, 0.011),
    ("210313/011102", 1, 40, 2.159e-05, 0.015),
    ("121232/203220/122012", 1, 36, 1.723e-06, 0.033),
    ("0021/2100", 1, 36, 9.919e-06, 0.019),
]


@pytest.mark.parametrize(("code", "rx", "snr_db", "fer", "error"), DEEP_FER)
def test_deep_rates_match_the_reference(code, rx, snr_db, fer, error):
    (row,) = mimo.sttc_simulate(code, rx=rx, snr=snr_db, estimator="fade", frames=65_536, **HERE)
    assert 0.8 * row["fer"] < row["fer_low"] < row["fer_high"] < 1.2 * row["fer"]
    ours = (row["fer"] - row["fer_low"]) / 1.96
    assert abs(row["fer"] - fer) < 3.5 * math.hypot(ours, error * fer)


@pytest.mark.parametrize("metric", ["fer", "ber"])
@pytest.mark.parametrize(
    ("text", "rx", "fading", "snr_db"),
    [
        ("tarokh-4", 1, "quasi-static", 12),
        ("1203/3122", 1, "quasi-static", 16),
        ("1203/3122", 2, "quasi-static", 10),
        ("2130/1022/2130", 1, "quasi-static", 14),
        ("tarokh-8", 1, "fast", 13),
        ("2020/0101", 2, "fast", 12),
    ],
)
def test_estimates_agree_with_counting(text, rx, fading, snr_db, metric):
    code, link, frames = parse_code(text), trellis_link(rx, 20, fading), 200_000
    errors = bit_errors([code], link, [snr_db, snr_db + 1], range(frames), 1)[0]
    counted, a_db_off = errors > 0 if metric == "fer" else errors / frame_bits(link, code)

    target = Target(link, metric, 0.01)
    sums, powers = curve_sums([code], target, range(30_000), 0, "test", 1)
    whole = np.array([sums[0, 0], powers[0, 0]])[:, target.snr_db.index(snr_db)]
    single = weight_sums(code, link, [snr_db], range(30_000), 0)[0, int(metric == "ber"), :2]

    for mean, square in whole / 30_000, single / 30_000:
        tolerance = 4 * np.sqrt(counted.var() / frames + (square - mean**2) / 30_000)
        assert abs(mean - counted.mean()) < tolerance < abs(mean - a_db_off.mean())


@pytest.mark.parametrize("fading", ["quasi-static", "fast"])
@pytest.mark.parametrize(("rx", "snr_db"), [(2, 50), (8, 10)])
def test_rates_match_the_closed_form_far_beyond_counting(rx, snr_db, fading):
    p = (1 - (1 + 10 ** (-snr_db / 10)) ** -0.5) / 2  # BPSK, with rx branches combined.
    exact = p**rx * sum(math.comb(rx - 1 + k, k) * (1 - p) ** k for k in range(rx))
    sums = weight_sums(Code(((1,),), 2), trellis_link(rx, 1, fading), [snr_db], range(50_000), 0)
    for mean, square in sums[0, :, :2] / 50_000:
        assert abs(mean - exact) < 4 * math.sqrt((square - mean**2) / 50_000) < 0.1 * exact


@pytest.mark.parametrize("fading", ["quasi-static", "fast"])
@pytest.mark.parametrize("name", ["tarokh-8", "2020/0101", "tarokh-8-8psk"])
def test_the_sum_over_events_equals_brute_force(name, fading):
    code, snr = parse_code(name), 3.0
    link = trellis_link(2, 8 // code.bits_per_symbol, fading)
    bits, h, _ = drawn(code, link, 20)
    inputs = all_inputs(code, link.length)
    d = plain_encode(code, inputs) - plain_encode(code, bits)[:, None]
    if fading == "fast":
        bounds = ((1 + snr / 4 * (abs(d) ** 2).sum(-1)) ** -2).prod(-1)
    else:
        bounds = np.exp(-snr / 4 * (abs(arrive(d, h[:, None])) ** 2).sum((-2, -1)))
    # A path is one event if the steps at which its registers differ are consecutive.
    wrong = (inputs != bits[:, None]).reshape(20, len(inputs), link.length, -1)
    held = np.zeros((*wrong.shape[:2], link.length + code.tail + 1), bool)
    for bit, memory in enumerate(code.memories):
        for delay in range(memory):
            held[..., delay + 1 : delay + 1 + link.length] |= wrong[..., bit]
    partings = (wrong.any(-1) & ~held[..., : link.length]).sum(-1)

    ((draws, _, _),) = batches([code], link, range(20), 0, "test")
    found = union_bounds(code, draws, snr)
    np.testing.assert_allclose(found, (bounds * (partings == 1)).sum(-1), rtol=1e-4)


@pytest.mark.parametrize(
    ("code", "link", "snr_db"),
    [
        (RANK_ONE, trellis_link(2, 10), 30),
        (RANK_TWO_OF_FOUR, trellis_link(2, 10), 22),
        (RANK_TWO_OF_FOUR, trellis_link(2, 10, "fast"), 14),
    ],
)
def test_weights_are_bounded_and_average_one(code, link, snr_db):
    proposal = proposal_at(code, link, snr_db)
    draws = batches([code], link, range(40_000), 0, "test")
    weights = np.concatenate([proposal.apply(each)[1] for each, _, _ in draws])
    assert 1 < weights.max() <= proposal.largest_weight * (1 + 1e-9) <= LARGEST_WEIGHT * (1 + 1e-9)
    assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(len(weights))


def test_moving_the_noise_leaves_the_shared_draws_alone():
    link = Link(2, 2, length=10, fading="fast")
    ((draws, _, _),) = batches([RANK_ONE], link, range(64), 0, "test")
    channel, noise = draws.channel.copy(), draws.noise.copy()
    moved, _ = move_noise(RANK_ONE, draws, 100.0)
    assert (moved.channel != channel).any()
    assert (moved.noise != noise).any()
    np.testing.assert_array_equal(draws.channel, channel)
    np.testing.assert_array_equal(draws.noise, noise)


def test_a_wide_search_finds_every_short_event_and_a_narrow_one_knows_what_it_missed():
    code = parse_code("tarokh-16")
    wide = weak_events(code, 1, 100.0, 100_000, 4)
    assert (wide.chances == 1).all()
    assert wide.counts.sum() == pytest.approx(3 + 3 * 3)  # One wrong input, or two in a row.
    narrow = [weak_events(code, 1, 100.0, beam, 4) for beam in range(16, 80)]
    assert max(each.counts.sum() for each in narrow) < wide.counts.sum() / 2
    totals = [each.totals.sum() for each in narrow]
    assert np.mean(totals) == pytest.approx(wide.counts.sum(), abs=4 * np.std(totals) / 8)


def test_the_bound_on_what_is_left_out_covers_what_uniform_directions_miss():
    link = trellis_link(2)
    assert uniform_left_out(RANK_TWO_OF_FOUR, link, 30) > 7.9e-10
    assert proposal_at(RANK_TWO_OF_FOUR, link, 30).left_out < 0.05 * 7.9e-10
    assert uniform_left_out(parse_code("tarokh-4"), trellis_link(), 30) == 0


@pytest.mark.parametrize("link", [trellis_link(2), trellis_link(2, 20, "fast")], ids=str)
def test_sums_add_over_any_cut(link):
    def sums(trials):
        return curve_sums([RANK_TWO_OF_FOUR], Target(link, "fer", 1e-6), trials, 0, "test", 32)[0]

    np.testing.assert_allclose(sums(range(77)) + sums(range(77, 200)), sums(range(200)))
