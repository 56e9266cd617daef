"""A code's distance spectrum, summed by its transfer function into a few numbers.

On a channel H, a wrong path at distance d = sum of |H (x - x')|^2 from the sent one has the
Chernoff weight exp(-snr d / 4). Let T be the sum of those weights over all paths of a frame, the
sent one included, and T' the same sum with each path counted once for each wrong bit. Then T' / T,
per bit, behaves like a BER. Unlike the union bound T' it stays under 1 at low SNR, where most of a
curve's mean BER arises, and it sees the long error events of catastrophic codes. The transfer
function is that of Viterbi, "Convolutional codes and their performance in communication systems"
(1971).
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.microsim.scope import Scope
from mimo.stats.draws import block_rng
from mimo.sttc.code import Code, bits_per_symbol

TERMS = 8
STEPS = 64
DIRECTIONS = 16
MAX_SENT = 64


def spectrum_summary(scope: Scope, code: Code) -> NDArray[np.float64]:
    """Return T' / T per bit at snr |H|^2 = 1, 2, 4... 128, shape (`TERMS`,).

    It is averaged over fixed directions of H, for frames of `STEPS` symbols. Each step's weight is
    averaged over the data sent (a fixed sample of `MAX_SENT` register contents, for large codes),
    which leaves a trellis of errors no larger than the code's own.
    """
    registers, sent, source, target, wrong_bits = _error_trellis(scope)
    symbols = np.exp(2j * np.pi / scope.psk * (registers @ scope.entries(code).T))
    faded = np.einsum("drt,wt->wrd", _directions(scope.rx, scope.tx), symbols) / np.sqrt(scope.tx)
    weights = _branch_weights(np.ascontiguousarray(faded), sent).reshape(len(registers), -1)
    ratios = _wrong_bits_per_frame(weights, source, target, wrong_bits, STEPS)
    spectrum: NDArray[np.float64] = ratios.reshape(TERMS, DIRECTIONS).mean(-1)
    return spectrum / (STEPS * bits_per_symbol(scope.psk))


@lru_cache
def _error_trellis(scope: Scope) -> tuple[NDArray[np.int64], ...]:
    """Tabulate the branches. Bit k of a branch's number is the error at the scope's kth tap.

    Returns:
        Each branch's bits; the register contents to average over; and each branch's source state,
        target state and number of wrong input bits.
    """
    taps = scope.taps
    registers = np.arange(2 ** len(taps))[:, None] >> np.arange(len(taps)) & 1
    stored = [(delay, bit) for delay, bit in taps if delay]
    place = 1 << np.arange(len(stored))
    source = registers[:, [taps.index(tap) for tap in stored]] @ place
    target = registers[:, [taps.index((delay - 1, bit)) for delay, bit in stored]] @ place
    sent = block_rng(0, "spectrum").permutation(len(registers))[:MAX_SENT]
    return registers, sent, source, target, registers[:, : len(scope.memories)].sum(-1)


@lru_cache
def _directions(rx: int, tx: int) -> NDArray[np.complex128]:
    """Spread channels of unit norm evenly, shape (`DIRECTIONS`, rx, tx).

    They form a Latin hypercube in power shares and phases; for 2x1, a Fibonacci lattice.
    """
    free, middles = rx * tx - 1, (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
    cuts, turns = block_rng(0, "directions").permuted(np.tile(middles, (2, free, 1)), axis=-1)
    cuts[:1], turns[:1] = middles, np.arange(DIRECTIONS) * (5**0.5 - 1) / 2
    shares = np.diff(np.sort(cuts, axis=0), axis=0, prepend=0, append=1) if free else 1
    entries = np.sqrt(shares) * np.exp(2j * np.pi * np.pad(turns, ((1, 0), (0, 0))))
    return np.asarray(entries.T.reshape(DIRECTIONS, rx, tx))


@kernel
def _branch_weights(faded: NDArray[np.complex128], sent: NDArray[np.int64]) -> NDArray[np.float64]:
    """Average exp(-snr d / 4) over the data sent: shape (branches, terms, directions)."""
    branches, rx, _ = faded.shape
    weights = np.zeros((branches, TERMS, DIRECTIONS))
    for branch in range(branches):
        for data in sent:
            for direction in range(DIRECTIONS):
                distance = 0.0
                for antenna in range(rx):
                    gap = faded[data, antenna, direction] - faded[data ^ branch, antenna, direction]
                    distance += gap.real**2 + gap.imag**2
                weight = np.exp(-distance / 4)
                for term in range(TERMS):
                    weights[branch, term, direction] += weight / len(sent)
                    weight *= weight  # Twice the SNR.
    return weights


@kernel
def _wrong_bits_per_frame(
    weights: NDArray[np.float64],
    source: NDArray[np.int64],
    target: NDArray[np.int64],
    wrong_bits: NDArray[np.int64],
    steps: int,
) -> NDArray[np.float64]:
    """Return T' / T for each column of `weights`, over paths from and to the state of no error."""
    states, columns = source.max() + 1, weights.shape[1]
    total, counted = np.zeros((states, columns)), np.zeros((states, columns))
    for column in range(columns):
        total[0, column] = 1
    for _ in range(steps):
        new_total, new_counted = np.zeros((states, columns)), np.zeros((states, columns))
        for branch in range(len(weights)):
            old, new, bits = source[branch], target[branch], wrong_bits[branch]
            for column in range(columns):
                weight, paths = weights[branch, column], total[old, column]
                new_total[new, column] += weight * paths
                new_counted[new, column] += weight * (counted[old, column] + bits * paths)
        total, counted = new_total, new_counted
    for column in range(columns):
        counted[0, column] /= total[0, column]
    return counted[0]  # type: ignore[no-any-return]
