"""Block codes against a receiver that builds every word and measures its distance."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from mimo.errors import SpecError
from mimo.kernels.lanes import from_lanes
from mimo.link.spec import Link
from mimo.sttc.blocks.catalogue import BLOCK_CODES, block_code_named, built_in
from mimo.sttc.blocks.code import block_code
from mimo.sttc.blocks.events import design_criteria, spectrum
from mimo.sttc.blocks.frames import bit_errors, frame_thresholds, sent_digits, sweep
from mimo.sttc.frames import batches


def lopsided(a, b, c):
    return [[a + 0.5j * c, b.conjugate(), 0], [0.3 * b, c - a.conjugate(), 2 * a]]


CASES = [
    *((name, "qpsk") for name in BLOCK_CODES),
    *(("alamouti", modulation) for modulation in ("bpsk", "8psk", "16qam", "64qam")),
    *(("ostbc-3", "8psk"), ("ostbc-4", "16qam"), ("golden", "8psk"), ("golden", "bpsk")),
    *(("golden", "16qam"), ("own", "qpsk"), ("own", "16qam")),
]
LINKS = {
    "one antenna": {"rx": 1},
    "fast": {"fading": "fast"},
    "doppler": {"doppler": 0.1, "pilots": 4},
    "estimated": {"channel": "rician:k=2", "csi_error": 0.1},
    "subcarriers": {"channel": "tdl-c:delay_spread=3e-6"},
    "clusters": {"channel": "cdl-c:delay_spread=3e-6", "pilots": 4},
}


def draws_of(code, frames, **settings):
    link = Link(**{"tx": 1, "rx": 2, "length": 7} | settings)
    return next(batches([code], link, range(5, 5 + frames), 1, "test"))[0]


def symbol_table(modulation):
    """Each symbol by its digits, and its Gray label."""
    if modulation == "8psk":
        return {(i,): (np.exp(2j * np.pi * i / 8), i ^ i >> 1) for i in range(8)}
    if modulation == "bpsk":
        return {(0,): (-1 + 0j, 0), (1,): (1 + 0j, 1)}
    m = {"qpsk": 2, "16qam": 4, "64qam": 8}[modulation]
    return {
        (i, q): (complex(2 * i - m + 1, 2 * q - m + 1), (i ^ i >> 1) * m + (q ^ q >> 1))
        for i, q in itertools.product(range(m), repeat=2)
    }


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    """A code, and all its words straight from the encoder: their digits, labels and blocks."""
    name, modulation = request.param
    encoder = lopsided if name == "own" else BLOCK_CODES[name].encoder
    code, table = block_code(encoder, modulation=modulation), symbol_table(modulation)
    words = list(itertools.product(table, repeat=encoder.__code__.co_argcount))
    blocks = np.array([encoder(*(table[key][0] for key in word)) for word in words])
    blocks /= np.sqrt(np.mean(np.abs(blocks) ** 2) * blocks.shape[2])
    places = {sum(word, ()): place for place, word in enumerate(words)}
    return code, places, np.array([[table[key][1] for key in word] for word in words]), blocks


def as_complex(lanes, frames, steps):
    values = from_lanes(lanes, frames).astype(float) @ [1, 1j]
    return np.broadcast_to(values[:, :steps], (frames, steps, *values.shape[2:]))


@pytest.mark.parametrize("settings", LINKS.values(), ids=LINKS)
def test_errors_are_those_of_brute_force(case, settings):
    code, places, labels, words = case
    frames, snr_db = (1 if len(words) > 5000 else 8), [16, -6, 4]
    draws, steps = draws_of(code, frames, **settings), -(-7 // code.uses) * code.uses
    digits, expected = sent_digits(code, draws), np.zeros((len(snr_db), frames), int)
    h, noise = as_complex(draws.channel, frames, steps), as_complex(draws.noise, frames, steps)
    for point, snr in enumerate(10 ** (np.array(snr_db) / 10)):
        known = as_complex(draws.estimate(snr_db[point]), frames, steps)
        for frame, block in itertools.product(range(frames), range(steps // code.uses)):
            uses = frame, slice(block * code.uses, (block + 1) * code.uses)
            sent = places[tuple(digits[:, block, frame].tolist())]
            y = np.einsum("tra,ta->tr", h[uses], words[sent]) + noise[uses] / snr**0.5
            misses = y[..., None] - known[uses] @ words.transpose(1, 2, 0)
            best = (np.abs(misses) ** 2).sum(axis=(0, 1)).argmin()
            expected[point, frame] += np.bitwise_count(labels[best] ^ labels[sent]).sum()
    assert expected.any()
    np.testing.assert_array_equal(sweep(code, draws, snr_db), expected)


@pytest.mark.parametrize(("rx", "length", "fading"), [(1, 40, "quasi-static"), (2, 1, "fast")])
def test_a_frame_fails_just_under_its_threshold_and_not_above(case, rx, length, fading):
    code = case[0]
    draws = draws_of(code, 32, rx=rx, length=length, fading=fading)
    thresholds = frame_thresholds(code, draws)
    sigma = np.sqrt(draws.power / thresholds.clip(1e-6))
    assert not bit_errors(code, draws, sigma * 0.9999).any()
    assert ((bit_errors(code, draws, sigma * 1.0001) > 0) == (thresholds > 0)).all()


def test_the_data_are_uniform():
    digits = sent_digits(built_in("golden", "16qam"), draws_of(built_in("golden"), 256, length=128))
    pairs = 4 * digits + np.roll(digits, 1, axis=0)
    counts, mean = np.bincount(pairs.ravel(), minlength=16), pairs.size / 16
    assert np.abs(counts - mean).max() < 5 * mean**0.5


@pytest.mark.parametrize(
    ("name", "bits_per_use", "is_orthogonal", "criteria"),
    [
        ("alamouti", 2, True, (2, 4, 4)),
        ("ostbc-3", 1.5, True, (3, (8 / 3) ** 3, 8)),
        ("ostbc-4", 1.5, True, (4, (8 / 3) ** 4, 32 / 3)),
        ("golden", 4, False, (2, 4 / 5, 2)),  # Its authors' 1/5 times d^4, and d^2.
    ],
)
def test_the_built_in_codes_have_their_known_distances(name, bits_per_use, is_orthogonal, criteria):
    code = built_in(name)
    assert (code.bits_per_use, code.is_orthogonal) == (bits_per_use, is_orthogonal)
    assert tuple(design_criteria(code).values()) == pytest.approx(criteria)


def test_the_events_give_the_union_bound_over_all_pairs(case):
    code, _, _, words = case
    if code.is_orthogonal or len(words) > 256:
        return
    differences = (words[:, None] - words).reshape(-1, code.uses, code.tx)
    h = np.random.default_rng(0).normal(size=(code.tx, 2)) @ [1, 1j]
    direct = np.exp(-(np.abs(differences @ h) ** 2).sum(-1)).sum() / len(words) - 1
    events = spectrum(code)
    assert events.counts @ np.exp(-(h @ events.grams @ h.conj()).real) == pytest.approx(direct)


def test_a_code_is_known_by_what_it_sends():
    own = block_code(lambda a, b: [[3 * a, 3 * b], [-3 * b.conjugate(), 3 * a.conjugate()]])
    assert own == built_in("alamouti") == block_code_named("Alamouti:modulation=QPSK")
    assert own.name == str(own) != str(replace(own, entries=own.entries[::-1]))


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda a, b: [[a * b, a], [b, a]], "not linear"),
        (lambda a: [[a, 1]], "not linear"),
        (lambda a, b: [[a + b, a + b]], "loses a symbol"),
        (lambda a: [[0, 0]], "loses a symbol"),
        (lambda a, b: [a, b], "must return a matrix"),
        (lambda a, b: [[a, b], [a]], "must return a matrix"),
        (lambda a: [[a] * 9], "at most 16 and 8"),
        (lambda *symbols: [symbols], "one argument for each"),
        ([[1, 0]], "one argument for each"),
        (lambda symbols: [[symbols[0], symbols[1]]], "Each of its arguments is one symbol"),
    ],
)
def test_a_bad_encoder_is_refused(encoder, message):
    with pytest.raises(SpecError, match=message):
        block_code(encoder)
