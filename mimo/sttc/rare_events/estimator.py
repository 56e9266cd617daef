"""The rare-event estimator of `simulate`, `compare` and `search`.

Frames are drawn from a `Proposal`, which is importance sampling. On a quasi-static channel the
depth of each frame's fade is then integrated, which is conditional Monte Carlo. Each frame gives
an unbiased estimate of the rate at any SNR, and a precise one near the proposal's.

It is derived for i.i.d. Rayleigh fading, quasi-static or fast, that the receiver knows. No other
link gets a proposal.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.link.spec import Link
from mimo.stats.draws import Purpose
from mimo.sttc.design.pairs import Reals
from mimo.sttc.design.target import Target
from mimo.sttc.families import family_of
from mimo.sttc.frames import Draws, batches
from mimo.sttc.link import AnyCode, frame_bits
from mimo.sttc.rare_events.conditional import failure_chances, frame_estimates
from mimo.sttc.rare_events.proposal import proposal_at, proposal_for

_STEPS = 32  # Thresholds are rounded to this many steps a dB.
_REACH = 20  # A fade is never this many dB stronger than its mean.


def weight_sums(
    code: AnyCode, link: Link, snr_db: Sequence[float], trials: range, seed: int
) -> Reals:
    """Sum the first four powers of the frames' FER and BER: shape (SNRs, 2, 4)."""
    sums, proposals = np.zeros((len(snr_db), 2, 4)), [proposal_at(code, link, s) for s in snr_db]
    for shared, _, _ in batches([code], link, trials, seed, "test"):
        for point, proposal in enumerate(proposals):
            draws, weights = proposal.apply(shared)
            w = weights * frame_estimates(code, draws, snr_db[point])
            squared = w * w
            powers = w.sum(axis=-1), *map(np.vecdot, (w, w, squared), (w, squared, squared))
            sums[point] += np.stack(powers, axis=-1)
    return sums


def curve_sums(
    codes: Sequence[AnyCode],
    target: Target,
    trials: range,
    seed: int,
    purpose: Purpose,
    groups: int,
) -> tuple[Reals, Reals]:
    """Add up the frames' estimates of the target's rate, at each of `target.snr_db`.

    Returns:
        Their sums by frame number mod `groups`, shape (codes, groups, SNRs), and the sums of their
        squares and fourth powers, shape (codes, 2, SNRs). One group is enough only for screening.
    """
    sums = np.zeros((len(codes), groups, len(target.snr_db)))
    powers = np.zeros((len(codes), 2, len(target.snr_db)))
    proposals = [proposal_for(code, target, is_screening=groups == 1) for code in codes]
    estimate = _frame_error_curves if target.metric == "fer" else _bit_error_curves
    for shared, sharing, place in batches(codes, target.link, trials, seed, purpose):
        for position in sharing:
            draws, weights = proposals[position].apply(shared)
            curves, rows = estimate(codes[position], draws, target.snr_db)
            _add(curves, rows, weights, trials[place].start, sums[position], powers[position])
    return sums, powers


def _frame_error_curves(code: AnyCode, draws: Draws, grid: range) -> tuple[Reals, NDArray[np.intp]]:
    """Return a table of curves, and the row of it that each frame's threshold selects."""
    curves = _chances_of_failing(draws.link, grid)
    limits = family_of(code).frame_thresholds(code, draws)
    limits_db = 10 * np.log10(limits / (code.tx * draws.link.rx) + 1e-300)
    rows = np.floor((limits_db - grid.start + _REACH) * _STEPS).clip(0, len(curves) - 1)
    return curves, rows.astype(np.intp)


@lru_cache(maxsize=8)
def _chances_of_failing(link: Link, grid: range) -> Reals:
    """Tabulate them for the middle of each step of thresholds, shape (thresholds, SNRs)."""
    count = (len(grid) + 2 * _REACH) * _STEPS
    ratios_db = (np.arange(-len(grid) * _STEPS, count) + 0.5) / _STEPS - _REACH
    chances = failure_chances(link, link.tx * link.rx * 10 ** (ratios_db / 10))
    shifts = (len(grid) - np.arange(len(grid))) * _STEPS
    return np.take(chances, np.arange(count)[:, None] + shifts)


def _bit_error_curves(code: AnyCode, draws: Draws, grid: range) -> tuple[Reals, NDArray[np.intp]]:
    """Decode each frame at every SNR without a fade, then average over the fade's depth."""
    link, paths, sweep = draws.link, code.tx * draws.link.rx, family_of(code).sweep
    if link.has_gamma_fade:  # The proposal has left |H|^2 = 1.
        draws = replace(draws, channel=draws.channel * np.float32(paths**0.5))
        levels_db, chances = _depths(paths, grid)
        errors = sweep(code, draws, levels_db).T.astype(float, order="C") @ chances
    else:
        errors = sweep(code, draws, grid).T.astype(float, order="C")
    return errors / frame_bits(link, code), np.arange(len(errors))


@lru_cache(maxsize=8)
def _depths(paths: int, grid: range) -> tuple[list[float], Reals]:
    """Return levels in dB, and the chance that the fade turns each SNR (column) into each (row).

    This is the trapezoid rule in dB, which is very accurate while its step is not much wider than
    the fade's spread of 4.3 / sqrt(paths) dB. Levels beyond the grid count as its ends.
    """
    per_db = math.ceil(math.sqrt(paths / 32))
    size = len(grid) * per_db
    offsets = np.arange(-size - 100 * per_db, _REACH * per_db)
    gain = 10 ** (offsets / per_db / 10)
    density = np.exp(paths * (np.log(gain) - gain + 1))
    chances = np.zeros((size, len(grid)))
    for column in range(len(grid)):
        levels = (column * per_db + offsets).clip(0, size - 1)
        chances[:, column] = np.bincount(levels, density / density.sum(), size)
    return [grid.start + level / per_db for level in range(size)], chances


@kernel
def _add(
    curves: Reals, rows: NDArray[np.intp], weights: Reals, start: int, sums: Reals, powers: Reals
) -> None:
    for frame in range(len(rows)):
        curve, group, weight = (
            curves[rows[frame]],
            sums[(start + frame) % len(sums)],
            weights[frame],
        )
        for point in range(len(curve)):
            estimate = weight * curve[point]
            group[point] += estimate
            powers[0, point] += estimate**2
            powers[1, point] += estimate**4
