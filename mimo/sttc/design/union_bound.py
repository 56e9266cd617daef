"""Union bounds on a code's error rates in i.i.d. Rayleigh fading.

An event's pairwise error probability is exact, by Craig's form of the Q function (Simon 2001,
"Evaluation of average bit error probability for space-time coding based on a simpler exact
evaluation of pairwise error probability"):

    P = 1 / pi * integral from 0 to pi / 2 of prod_i (1 + snr d_i / (4 tx sin^2 t))^-rx dt

In quasi-static fading the d_i are the eigenvalues of A. In fast fading they are the squared
distances of the event's steps.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.kernels.jit import kernel
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import ZERO, Pairs, Reals
from mimo.sttc.design.spectrum import events_by_determinant, events_by_trace

DETERMINANTS_WITHIN, TRACES_WITHIN = 2.0, 1.5

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_SINES, _SHARES = np.sin((_NODES + 1) * np.pi / 4) ** 2, _WEIGHTS / 4


def fast_fading_bound(code: Code, rx: int, length: int, snr_db: ArrayLike) -> dict[str, Reals]:
    """Bound "fer" and "ber" from above, by a sum over every error event of a frame.

    Example:
        >>> tarokh = Code(((0, 0, 2, 1), (2, 1, 0, 0)))
        >>> f"{fast_fading_bound(tarokh, 2, 130, [16])['fer'][0]:.2g}"
        '0.0027'
    """
    pairs = Pairs(code)
    distances, kinds = np.unique(pairs.distances.round(9), return_inverse=True)
    kinds = kinds.reshape(pairs.distances.shape)
    wrong = np.bitwise_count(np.arange(code.psk)[:, None] ^ np.arange(code.psk))
    sums = [
        _sum_over_frame(pairs.next_state, kinds, wrong, factors, _SHARES, length, code.tail)
        for factors in (_factors(distances, code.tx, rx, snr) for snr in np.ravel(snr_db))
    ]
    return _rates(np.array(sums), length * code.bits_per_symbol)


def truncated_bound(code: Code, rx: int, length: int, snr_db: ArrayLike) -> dict[str, Reals]:
    """Sum "fer" and "ber" in quasi-static fading over the nearest events, by determinant or trace.

    The sum over all events is useless there: their number grows exponentially with their length,
    while one fade makes them all fail together. So this is an estimate, and no strict bound.
    """
    pairs = Pairs(code)
    both = events_by_determinant(pairs, DETERMINANTS_WITHIN), events_by_trace(pairs, TRACES_WITHIN)
    eigenvalues = np.linalg.eigvalsh(np.concatenate([events.sums for events in both]))
    lines, which = np.unique(eigenvalues.round(7).clip(0), axis=0, return_inverse=True)
    counts = np.zeros((2, len(lines), 2))
    for count, events, at in zip(counts, both, np.split(which, [len(both[0].sums)]), strict=True):
        np.add.at(count, at.ravel(), np.column_stack([events.multiplicities, events.bit_errors]))
    pairwise = [
        _factors(lines, code.tx, rx, snr).prod(axis=1) @ _SHARES for snr in np.ravel(snr_db)
    ]
    # A line that both searches found counts once.
    return _rates(length * np.array(pairwise) @ counts.max(axis=0), length * code.bits_per_symbol)


def _factors(distances: Reals, tx: int, rx: int, snr_db: float) -> Reals:
    """Each distance's factor in Craig's integrand, with the angles on a new last axis."""
    return np.asarray((1 + 10 ** (snr_db / 10) * distances[..., None] / (4 * tx * _SINES)) ** -rx)


def _rates(sums: Reals, bits: int) -> dict[str, Reals]:
    return {"fer": sums[:, 0].clip(max=1), "ber": (sums[:, 1] / bits).clip(max=1)}


@kernel(fastmath=True)
def _sum_over_frame(
    next_state: NDArray[np.int64],
    kinds: NDArray[np.intp],
    wrong: NDArray[np.uint8],
    factors: Reals,
    shares: Reals,
    length: int,
    tail: int,
) -> tuple[float, float]:
    """Sum the probabilities of a frame's events, and the same weighted by their wrong bits.

    Each pair of states holds both sums for the events that have reached it, at every angle. A pair
    of equal states holds the probability that the sent path is there.
    """
    (states, psk), angles = next_state.shape, len(shares)
    now = np.zeros((states, states, 2, angles))
    now[0, 0, 0] = 1.0
    events, bits, step = 0.0, 0.0, 0
    while step < length + tail and bits < length * psk:  # Beyond that, both bounds are 1.
        inputs = psk if step < length else 1
        after, ended = np.zeros_like(now), np.zeros((2, angles))
        for first in range(states):
            for second in range(first, states):
                before = now[first, second]
                for u in range(inputs):
                    for v in range(inputs):
                        one, other = next_state[first, u], next_state[second, v]
                        ends = one == other and (first != second or u != v)
                        into = ended if ends else after[min(one, other), max(one, other)]
                        kind, errors = kinds[first, u, second, v], wrong[u, v]
                        for angle in range(angles):
                            factor = factors[kind, angle] * (1 / inputs)
                            into[0, angle] += factor * before[0, angle]
                            into[1, angle] += factor * (
                                before[1, angle] + errors * before[0, angle]
                            )
        # Once nothing changes, the remaining steps before the tail all add the same.
        is_steady = step < length and _is_steady(now.ravel(), after.ravel())
        repeats = length - step if is_steady else 1
        for angle in range(angles):
            events += repeats * shares[angle] * ended[0, angle]
            bits += repeats * shares[angle] * ended[1, angle]
        now, step = after, step + repeats
    return (events, bits) if step == length + tail else (bits, bits)


@kernel
def _is_steady(before: Reals, after: Reals) -> bool:
    for index in range(len(before)):
        if abs(after[index] - before[index]) > ZERO * after[index]:
            return False
    return True
