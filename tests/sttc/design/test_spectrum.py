"""The spectrum and the union bounds, against sums over all pairs of short frames."""

from collections import Counter

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import binomtest

import mimo
from mimo.errors import SpecError
from mimo.sttc.design import spectrum, union_bound
from mimo.sttc.design.spectrum import distance_spectrum
from mimo.sttc.design.union_bound import fast_fading_bound, truncated_bound
from mimo.sttc.notation import parse_code
from tests.sttc.plain_link import all_inputs, plain_encode

CODES = [
    ("baro-4", 4, 4),
    ("tarokh-8", 4, 4),
    ("2013/2101/1232", 4, 4),
    ("1101/1111", 2, 8),
    ("004241/245004", 8, 3),
]


def single_events(code, length):
    """Yield B^T, the wrong bits, and the steps where they part and meet, of all pairs of frames.

    Only the pairs that part once count.
    """
    inputs = all_inputs(code, length)
    words = plain_encode(code, inputs) * np.sqrt(code.tx)
    for errors in inputs[1:]:
        wrong = errors.reshape(length, -1)
        steps, bits = np.nonzero(wrong)
        apart = {t + k for t, b in zip(steps, bits, strict=True) for k in range(code.memories[b])}
        start, stop = steps.min(), max([*steps, *(t + 1 for t in apart)])
        if apart >= set(range(start, stop)):
            others = plain_encode(code, inputs ^ errors) * np.sqrt(code.tx)
            yield words - others, wrong.sum(), start, stop


def lines_of(code, length, by):
    """The multiplicities and bit errors, by (diversity, distance), of events that start late."""
    counts, errors = Counter(), Counter()
    for differences, wrong, start, stop in single_events(code, length):
        if start == code.tail and stop < length:
            values = np.linalg.eigvalsh(differences.mT @ differences.conj())
            values = (abs(differences) ** 2).sum(axis=2) if by == "product" else values
            for row in values:
                kept = row[row > 1e-9]
                key = (None, kept.sum()) if by == "trace" else (len(kept), kept.prod())
                key = key[0], round(key[1], 4)
                counts[key] += 1 / len(values)
                errors[key] += wrong / len(values)
    return counts, errors


def pairwise(distances, tx, rx, snr_db):
    scaled = 10 ** (snr_db / 10) * np.array(distances) / (4 * tx)
    return quad(lambda t: np.prod(1 + scaled / np.sin(t) ** 2) ** -rx, 0, np.pi / 2)[0] / np.pi


@pytest.mark.parametrize("by", ["determinant", "trace", "product"])
@pytest.mark.parametrize(
    ("text", "psk", "length"), [("baro-4", 4, 5), ("0212/2320/2332", 4, 5), ("1101/1111", 2, 10)]
)
def test_the_spectrum_counts_what_all_pairs_of_frames_hold(monkeypatch, text, psk, length, by):
    code = parse_code(text, psk)
    monkeypatch.setattr(spectrum, "MAX_STEPS", length - code.tail)
    lines, _ = distance_spectrum(code, by, within=3)
    counts, errors = lines_of(code, length, by)
    diversity, least = min(counts)
    keys = sorted(key for key in counts if key[0] == diversity and key[1] <= 3 * least)
    assert [(line.diversity, round(line.distance, 4)) for line in lines] == keys
    assert [line.multiplicity for line in lines] == pytest.approx([counts[key] for key in keys])
    assert [line.bit_errors for line in lines] == pytest.approx([errors[key] for key in keys])


def test_the_spectrum_of_the_64_state_convolutional_code():
    """Its free distance is 10 bits, each worth 4, and these are its well-known counts."""
    lines, steps = distance_spectrum(parse_code("0o133/0o171"), "trace", within=1.6)
    assert steps is None
    assert [(line.distance / 4, line.multiplicity, line.bit_errors) for line in lines] == [
        (10, 11, 36),
        (12, 38, 211),
        (14, 193, 1404),
        (16, 1331, 11633),
    ]


@pytest.mark.parametrize(("text", "psk", "length"), CODES)
def test_the_fast_fading_bound_sums_every_event_of_a_frame(text, psk, length):
    code, counts, errors = parse_code(text, psk), Counter(), Counter()
    for differences, wrong, _, _ in single_events(code, length):
        steps = np.sort((abs(differences) ** 2).sum(axis=2).round(9))
        for row, count in zip(*np.unique(steps, axis=0, return_counts=True), strict=True):
            counts[tuple(row)] += count / len(steps)
            errors[tuple(row)] += count / len(steps) * wrong / (length * code.bits_per_symbol)
    chances = {key: pairwise(key, code.tx, 2, 9) for key in counts}
    bound = fast_fading_bound(code, 2, length, [9])
    for rate, weights in ("fer", counts), ("ber", errors):
        assert bound[rate][0] == pytest.approx(sum(weights[k] * chances[k] for k in counts), 1e-5)


def test_a_long_frame_adds_the_same_at_each_step():
    code = parse_code("tarokh-8")
    short, long, longest = (fast_fading_bound(code, 2, n, [30])["fer"][0] for n in (9, 10, 10**6))
    assert longest == pytest.approx(short + (10**6 - 9) * (long - short), 1e-6)
    assert fast_fading_bound(code, 1, 10**6, [-10]) == {"fer": 1, "ber": 1}


def test_the_truncated_bound_counts_an_event_that_is_near_in_both_senses_once(monkeypatch):
    """The nearest events of delay diversity have one wrong symbol, and A = d I for d = 2, 2, 4."""
    monkeypatch.setattr(union_bound, "TRACES_WITHIN", 1)
    monkeypatch.setattr(union_bound, "DETERMINANTS_WITHIN", 1)
    bound, chance = (
        truncated_bound(parse_code("tarokh-4"), 2, 130, [20]),
        pairwise([2, 2], 2, 2, 20),
    )
    assert [bound["fer"][0], bound["ber"][0]] == pytest.approx([130 * 2 * chance, 3 / 2 * chance])


@pytest.mark.parametrize(
    ("name", "rx", "snr", "fading", "bound"),
    [
        ("baro-4", 2, 13, "fast", fast_fading_bound),
        ("tarokh-4", 4, 9, "quasi-static", truncated_bound),
    ],
)
def test_simulation_is_under_the_bound_and_within_1_db_of_it(name, rx, snr, fading, bound):
    (row,) = mimo.sttc_simulate(
        name, rx=rx, snr=snr, fading=fading, frames=100_000, backend="inline", out=None
    )
    above, below = bound(parse_code(name), rx, 130, [snr, snr + 1])["fer"]
    counts = row["frame_errors"], row["frames"]
    assert binomtest(*counts, above, alternative="greater").pvalue > 1e-4
    assert binomtest(*counts, below, alternative="greater").pvalue < 1e-4


def test_no_bound_is_drawn_without_the_events_of_least_rank(monkeypatch):
    monkeypatch.setattr(spectrum, "_MAX_BRANCHES", 1)
    with pytest.raises(SpecError, match="too many error events"):
        truncated_bound(parse_code("tarokh-4"), 1, 130, [20])
