"""The decoder against plain ones, and on LLRs at the edges of their range."""

import numpy as np
import pytest

from mimo.coding.decoder import CERTAIN, LIMIT, SCALE
from mimo.coding.graph import Graph
from mimo.coding.layout import schedule
from mimo.coding.ldpc import Ldpc
from mimo.errors import SpecError

# Z below, at and above the SIMD width, both graphs, whole columns of fillers, and repetition.
CODES = [
    (12, 24, 2), (40, 120, 0), (192, 384, 1.5), (200, 1000, -3.5), (100, 2000, -10), (300, 328, 7),
    (904, 1200, 4), (1152, 2304, 1), (3900, 12000, -1.7),
]  # fmt: skip


def send(code, snr_db, blocks):
    """Return random bits, and their LLRs after QPSK in white noise."""
    rng, snr = np.random.default_rng(code.k), 10 ** (snr_db / 10)
    bits = rng.integers(0, 2, (code.k, blocks), np.uint8)
    signs = 2.0 * code.codec().encode(bits, 2) - 1
    return bits, (2 * snr * signs + 2 * snr**0.5 * rng.normal(size=signs.shape)).astype(np.float32)


def checks_of(graph, rows):
    """Return each row's places in the word, shape (edges, Z)."""
    z = graph.z
    return [np.array([c * z + (np.arange(z) + shift) % z for c, shift in row]) for row in rows]


def beliefs_of(code, graph, llrs):
    """Return the places of the bits sent, and log P(0) / P(1) of the whole word."""
    places = graph.selected.reshape(2, -1).T.ravel()
    beliefs = np.zeros((graph.columns * graph.z, *llrs.shape[1:]), np.float32)
    order = np.arange(code.n).reshape(2, -1).T.ravel().argsort()
    np.subtract.at(beliefs, graph.selected, llrs[order].clip(-20, 20))
    beliefs = beliefs.clip(-20, 20)
    beliefs[code.k : graph.systematic * graph.z] = CERTAIN / SCALE
    return places, beliefs


def box_plus(a, b):
    def correction(x):  # Four times max(0, 5/8 - x/4).
        return np.maximum(0, 5 * SCALE // 2 - x)

    return np.minimum(a, b) - (correction(abs(a - b)) - correction(a + b)) // 4


def decode_plainly(code, llrs):
    """Decode one block in wide integers, with a word in its natural order."""
    graph = Graph.of(code)
    places, beliefs = beliefs_of(code, graph, llrs)
    beliefs, checks = np.rint(beliefs * SCALE).astype(int), checks_of(graph, schedule(graph))
    messages, taken, solved = [np.zeros_like(check) for check in checks], 0, False
    while taken < code.iterations and not solved:
        for check, message in zip(checks, messages, strict=True):
            incoming = beliefs[check] - message
            signs, before, after = np.where(incoming < 0, -1, 1), [10**6], [10**6]
            for first, last in zip(abs(incoming[:-1]), abs(incoming[:0:-1]), strict=True):
                before.append(box_plus(before[-1], first))
                after.append(box_plus(after[-1], last))
            sizes = [box_plus(*pair) for pair in zip(before, after[::-1], strict=True)]
            message[...] = signs.prod(0) * signs * np.minimum(sizes, LIMIT)
            beliefs[check] = incoming + message
        taken += 1
        solved = not any(((beliefs[check] < 0).sum(0) % 2).any() for check in checks)
    return beliefs[: code.k] < 0, solved, taken, -beliefs[places] / SCALE


def flood(code, llrs):
    """Return the bits after 20 flooding iterations of the tanh rule, which is Sionna's default."""
    graph = Graph.of(code)
    checks = checks_of(graph, graph.rows)
    channel = beliefs_of(code, graph, llrs)[1].astype(float)
    beliefs, messages = channel, [np.zeros(channel[check].shape) for check in checks]
    for _ in range(20):
        last, beliefs = beliefs, channel.copy()
        for check, message in zip(checks, messages, strict=True):
            soft = np.tanh((last[check] - message).clip(-20, 20) / 2) + 1e-20
            message[...] = 2 * np.arctanh(soft.prod(0) / soft)
            beliefs[check] += message
    return beliefs[: code.k] < 0


@pytest.mark.parametrize(("k", "n", "snr_db"), CODES)
def test_every_output_equals_the_plain_decoders(k, n, snr_db):
    code = Ldpc(k, n, iterations=8)
    llrs = send(code, snr_db, 3)[1] * np.float32([1, 1.5, 100])  # The last is overconfident.
    decoded = code.codec().decode(llrs, 2, posteriors=True)
    for block in range(3):
        for ours, plain in zip(decoded, decode_plainly(code, llrs[:, block]), strict=True):
            assert np.array_equal(ours[..., block], plain)


@pytest.mark.parametrize(
    ("k", "n", "snr_db"), [(40, 120, -0.5), (64, 640, -7), (128, 256, 1.5), (400, 480, 5)]
)
def test_it_loses_fewer_blocks_than_flooding(k, n, snr_db):
    code = Ldpc(k, n)
    bits, llrs = send(code, snr_db, 200)
    ours, theirs = (
        (decided != bits).any(0).sum()
        for decided in (code.codec().decode(llrs, 2).bits, flood(code, llrs))
    )
    assert 0 < ours <= theirs < 150


def test_a_block_does_not_depend_on_its_neighbours():
    code = Ldpc(200, 400)
    llrs = send(code, 1.5, 37)[1]
    together = code.codec().decode(llrs, 2, posteriors=True)
    assert 0 < together.solved.sum() < 37
    for block in range(37):
        alone = code.codec().decode(llrs[:, [block]], 2, posteriors=True)
        for one, every in zip(alone, together, strict=True):
            assert np.array_equal(one[..., 0], every[..., block])


def test_the_state_carries_on_where_it_stopped():
    llrs = send(Ldpc(200, 400), -1, 9)[1]
    whole, half = (Ldpc(200, 400, iterations).codec() for iterations in (6, 3))
    state = half.new_state(9)
    half.decode(llrs, 2, state=state)
    resumed = half.decode(llrs[:, 4:], 2, posteriors=True, state=state[4:])
    expected = whole.decode(llrs[:, 4:], 2, posteriors=True)
    assert np.array_equal(resumed.posteriors, expected.posteriors)


def test_a_later_pass_forgets_the_earlier_llrs():
    code = Ldpc(200, 400)
    (bits, good), state = send(code, 4, 9), code.codec().new_state(9)
    assert not code.codec().decode(send(code, -3, 9)[1], 2, state=state).solved.any()
    assert np.array_equal(code.codec().decode(good, 2, state=state).bits, bits)


@pytest.mark.parametrize("size", [0.1, 1, 1e30, np.inf])
@pytest.mark.parametrize(("k", "n"), [code[:2] for code in CODES])
def test_noiseless_llrs_of_any_size_are_decoded(k, n, size):
    codec, bits = Ldpc(k, n).codec(), send(Ldpc(k, n), 0, 2)[0]
    signs = 2 * codec.encode(bits, 4).astype(np.float32) - 1
    decoded = codec.decode(signs * size, 4, posteriors=True)
    assert np.array_equal(decoded.bits, bits)
    assert np.array_equal(np.sign(decoded.posteriors), signs)


def test_erasures_and_certain_errors_are_corrected():
    code = Ldpc(100, 2000)  # Repeated bits then meet with opposite infinities.
    bits, rng = send(code, 0, 20)[0], np.random.default_rng(0)
    llrs = np.where(code.codec().encode(bits, 2), np.inf, -np.inf)
    llrs[rng.random(llrs.shape) < 0.05] *= -1
    llrs[rng.random(llrs.shape) < 0.5] = 0
    assert np.array_equal(code.codec().decode(llrs, 2).bits, bits)


def test_zero_llrs_stay_zero():
    decoded = Ldpc(1152, 2304).codec().decode(np.zeros((2304, 1), np.float32), 2, posteriors=True)
    assert not decoded.posteriors.any()


def test_nan_is_refused():
    llrs = np.ones((120, 2), np.float32)
    llrs[7, 1] = np.nan
    with pytest.raises(SpecError, match="NaN"):
        Ldpc(40, 120).codec().decode(llrs, 2)
