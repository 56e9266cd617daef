"""Conditional Monte Carlo (Hammersley 1956): integrate the depth of a quasi-static fade.

Write H = sqrt(g) U with |U| = 1, so that g is Gamma(tx rx) and independent of U. Decision regions
are convex, so for given U, data and noise there is one threshold T: the frame fails exactly when
g snr < T. Its chance of failing at any SNR is then the Gamma CDF at T / snr.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Words, load, splat, store, where
from mimo.link.spec import Link
from mimo.stats.draws import Purpose
from mimo.stats.gamma import gamma_cdf, gamma_quantile
from mimo.sttc.code import Code
from mimo.sttc.encoder import transmit
from mimo.sttc.frames import Draws, Frames, batches
from mimo.sttc.link import (
    frame_bits,
)

Reals = NDArray[np.float64]

_MARGIN = 2e-4  # How far past a tie the next decode looks: enough for float32 to tell.
_LOWEST = 1e-7  # Thresholds under this, -70 dB, count as zero.


def weight_sums(
    codes: Sequence[Code],
    link: Link,
    snr_db: Sequence[float],
    trials: range,
    seed: int = 0,
    purpose: Purpose = "test",
) -> Reals:
    """Sum the first four powers of `frame_weights` over the frames: shape (codes, SNRs, 2, 4)."""
    sums = np.zeros((len(codes), len(snr_db), 2, 4))
    for draws, sharing, _ in batches(codes, link, trials, seed, purpose):
        for position in sharing:
            w = frame_weights(codes[position], draws, snr_db)
            squared = w * w
            powers = w.sum(axis=-1), *map(np.vecdot, (w, w, squared), (w, squared, squared))
            sums[position] += np.stack(powers, axis=-1)
    return sums


def frame_weights(code: Code, draws: Draws, snr_db: Sequence[float]) -> Reals:
    """Estimate FER and BER from each frame of one batch: shape (SNRs, 2, frames).

    For BER the frame is decoded once more at each SNR, with g drawn from below T / snr, and its
    share of wrong bits is multiplied by the chance of such a g.
    """
    link, depth = draws.link, draws.stream("depth").uniform().ravel()[: len(draws.trials)]
    limits, frames = frame_thresholds(code, draws), Frames(code, draws)
    estimates = np.empty((len(snr_db), 2, len(limits)))
    for point, snr in enumerate(10 ** (np.asarray(snr_db, float) / 10)):
        chance = gamma_cdf(code.tx * link.rx, limits / snr)
        level = snr * gamma_quantile(code.tx * link.rx, chance * depth)
        wrong = frames.bit_errors(frames.decode(np.sqrt(draws.power / level.clip(_LOWEST))))
        estimates[point] = chance, chance * wrong / frame_bits(link, code)
    return estimates


def frame_thresholds(code: Code, draws: Draws) -> Reals:
    """Find T for each frame of one batch: shape (frames,).

    Decode, raise the level g snr to where the wrong path ties with the sent one, and repeat until
    the frame is right. The first level is a guess at which most frames fail with a few separate
    error events. A frame that is right there starts again from a far lower one.

    T is infinite where an ambiguous code prefers another input with the same output, and zero
    where no amount of this noise misleads the decoder.
    """
    frames, power = Frames(code, draws), draws.power
    limits = np.zeros(len(power))
    level = np.full(len(power), code.tx * (code.psk - 1.0))
    while len(frames.index):
        here = frames.index
        decided = frames.decode(np.sqrt(power[here] / level[here]))
        other = transmit(code, decided, frames.channel, frames.steps)
        pull = np.empty((len(decided), WIDTH), np.float32)
        _strongest_pull(
            code.tail, frames.symbols, decided, frames.signal, other, frames.noise, pull
        )
        tie = power[here] * np.square(pull.ravel()[: len(here)], dtype=float)

        rose = tie > limits[here]
        limits[here] = np.maximum(tie, limits[here])
        never_wrong = limits[here] == 0
        level[here] = np.where(never_wrong, level[here] / 32, limits[here] * (1 + _MARGIN))
        frames.keep(np.where(never_wrong, level[here] > _LOWEST, rose & (tie < np.inf)))
    return limits


@kernel
def _strongest_pull(
    tail: int,
    sent: Words,
    decided: Words,
    signal: Floats,
    other: Floats,
    noise: Floats,
    out: Floats,
) -> None:
    """Find the largest 2 <n, d> / |d|^2 among a decision's error events, or 0 if it has none.

    With d the event's signal less the sent one, that is one over the noise scale at which the two
    tie. Each event is a wrong path on its own, so taking the strongest saves most of the decodes.
    An event is over once `tail` symbols in a row are right.
    """
    for group in range(decided.shape[0]):
        strongest, along, distance, left = splat(0.0), splat(0.0), splat(0.0), splat(0)
        for step in range(other.shape[1]):
            for r in range(other.shape[2]):
                for part in range(2):
                    d = load(other, (group, step, r, part)) - load(signal, (group, step, r, part))
                    along += d * load(noise, (group, step, r, part))
                    distance += d * d
            wrong = load(sent, (group, step >> 3)) ^ load(decided, (group, step >> 3))
            left = where((wrong >> 4 * (step & 7)) & 7 == 0, left - 1, tail + 1)
            pull = where(left == 1, where(distance == 0.0, np.inf, along / distance), 0.0)
            strongest = where(pull > strongest, pull, strongest)
            along, distance = where(left == 1, 0.0, along), where(left == 1, 0.0, distance)
        store(out, group, 2.0 * strongest)
