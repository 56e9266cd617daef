"""Conditional Monte Carlo (Hammersley 1956): integrate the depth of a quasi-static fade.

Write H = sqrt(g) U with |U| = 1, so that g is Gamma(tx rx) and independent of U. Decision regions
are convex, so for given U, data and noise there is one threshold T: the frame fails exactly when
g snr < T. Its chance of failing at any SNR is then the Gamma CDF at T / snr.
"""

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Words, load, splat, store, where
from mimo.link.spec import Link
from mimo.stats.gamma import gamma_cdf, gamma_quantile
from mimo.sttc.code import Code
from mimo.sttc.encoder import transmit
from mimo.sttc.families import family_of
from mimo.sttc.frames import Draws, Frames
from mimo.sttc.link import AnyCode, frame_bits

Reals = NDArray[np.float64]

_MARGIN = 2e-4  # How far past a tie the next decode looks: enough for float32 to tell.
_LOWEST = 1e-7  # Thresholds under this, -70 dB, count as zero.


def failure_chances(link: Link, ratios: Reals) -> Reals:
    """Return the chance of failing, given T / snr. Under fast fading it is 0 or 1."""
    paths = link.tx * link.rx
    return gamma_cdf(paths, ratios) if link.has_gamma_fade else (ratios > paths).astype(float)


def frame_estimates(code: AnyCode, draws: Draws, snr_db: float) -> Reals:
    """Estimate FER and BER from each frame of one batch: shape (2, frames).

    For BER the frame is decoded once more, with g drawn from below T / snr, and its share of wrong
    bits is multiplied by the chance of such a g.
    """
    link, family, snr = draws.link, family_of(code), 10 ** (snr_db / 10)
    if not link.has_gamma_fade:
        wrong = family.bit_errors(code, draws, np.full(len(draws.trials), snr**-0.5))
        return np.array([wrong > 0, wrong / frame_bits(link, code)])
    chance = failure_chances(link, family.frame_thresholds(code, draws) / snr)
    depth = draws.stream("depth").uniform().ravel()[: len(chance)]
    level = snr * gamma_quantile(link.tx * link.rx, chance * depth)
    wrong = family.bit_errors(code, draws, np.sqrt(draws.power / level.clip(_LOWEST)))
    return np.array([chance, chance * wrong / frame_bits(link, code)])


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
