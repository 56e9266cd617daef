"""Estimates a code's error rate at every SNR at once, by the most precise means for its link.

Each frame gives an unbiased estimate of the whole curve. On a quasi-static channel the depth of the
fade is integrated (`conditional`), and its direction is biased if the code has rank one
(`importance`). Under fast fading errors are counted.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, allocate
from mimo.stats.draws import Purpose
from mimo.stats.gamma import gamma_cdf
from mimo.sttc.chain import sweep
from mimo.sttc.code import Code
from mimo.sttc.design.criteria import has_full_rank, rank_one_directions
from mimo.sttc.design.pairs import Complexes
from mimo.sttc.design.target import Target
from mimo.sttc.frames import Draws, Frames, batches
from mimo.sttc.link import frame_bits
from mimo.sttc.rare_events.conditional import frame_thresholds
from mimo.sttc.rare_events.importance import LEVELS, Reals, bias_channels

_STEPS = 32  # Thresholds are rounded to this many steps a dB.
_REACH = 20  # A fade is never this many dB stronger than its mean.


def curve_sums(
    codes: Sequence[Code], target: Target, trials: range, seed: int, purpose: Purpose, groups: int
) -> tuple[Reals, Reals]:
    """Add up the frames' estimates of the target's rate, at each of `target.snr_db`.

    Returns:
        Their sums by frame number mod `groups`, shape (codes, groups, SNRs), and the sums of their
        squares and fourth powers, shape (codes, 2, SNRs).
    """
    sums = np.zeros((len(codes), groups, len(target.snr_db)))
    powers = np.zeros((len(codes), 2, len(target.snr_db)))
    for shared, sharing, place in batches(codes, target.link, trials, seed, purpose):
        for position in sharing:
            code, draws, weights = codes[position], shared, np.ones(len(trials[place]))
            if len(directions := _blind_spots(code, target)):
                draws, weights = bias_channels(shared, directions, target.rate)
            estimate = _frame_error_curves if target.metric == "fer" else _bit_error_curves
            curves, rows = estimate(code, draws, target)
            _add(curves, rows, weights, trials[place].start, sums[position], powers[position])
    return sums, powers


def largest_estimate(code: Code, target: Target) -> float:
    """Bound what one frame can add to a sum."""
    return LEVELS if len(_blind_spots(code, target)) else 1


def may_hide_errors(code: Code, target: Target) -> bool:
    """Whether a code can have events between rank 1 and full rank, which no biasing seeks out."""
    return target.link.has_gamma_fade and code.tx > 2 and not has_full_rank(code)


@lru_cache(maxsize=4096)
def _blind_spots(code: Code, target: Target) -> Complexes:
    if not target.link.has_gamma_fade or code.tx == 1:
        return np.empty((0, code.tx), np.complex128)
    return rank_one_directions(code)


def _frame_error_curves(code: Code, draws: Draws, target: Target) -> tuple[Reals, NDArray[np.intp]]:
    """Return a table of curves, and the row of it that each frame's threshold selects."""
    grid = target.snr_db
    if not target.link.has_gamma_fade:
        return np.tri(len(grid) + 1, len(grid), -1), _failures(code, draws, grid)
    paths = code.tx * target.link.rx
    curves = _chances_of_failing(paths, grid)
    limits_db = 10 * np.log10(frame_thresholds(code, draws) / paths + 1e-300)
    rows = np.rint((limits_db - grid.start + _REACH) * _STEPS).clip(0, len(curves) - 1)
    return curves, rows.astype(np.intp)


@lru_cache(maxsize=8)
def _chances_of_failing(paths: int, grid: range) -> Reals:
    """Tabulate the Gamma CDF at threshold / SNR, shape (thresholds, SNRs)."""
    count = (len(grid) + 2 * _REACH) * _STEPS
    ratios_db = np.arange(-len(grid) * _STEPS, count) / _STEPS - _REACH
    chances = gamma_cdf(paths, paths * 10 ** (ratios_db / 10))
    shifts = (len(grid) - np.arange(len(grid))) * _STEPS
    return np.take(chances, np.arange(count)[:, None] + shifts)


def _failures(code: Code, draws: Draws, grid: range) -> NDArray[np.intp]:
    """Count the SNRs at which each frame fails. They are the lowest ones, so bisection will do."""
    frames = Frames(code, draws)
    count = np.zeros(len(frames.index), np.intp)
    for bit in reversed(range(len(grid).bit_length())):
        tried = np.minimum(count + (1 << bit), len(grid))
        wrong = frames.bit_errors(frames.decode(10 ** (-(grid.start + tried - 1) / 20)))
        count = np.where(wrong > 0, tried, count)
    return count


def _bit_error_curves(code: Code, draws: Draws, target: Target) -> tuple[Reals, NDArray[np.intp]]:
    """Decode each frame at every SNR without a fade, then average over the fade's depth."""
    link, grid = target.link, target.snr_db
    if not link.has_gamma_fade:
        errors = sweep(code, draws, grid).T.astype(float, order="C")
    else:
        paths, scale = code.tx * link.rx, np.ones(len(draws.channel) * WIDTH)
        scale[: len(draws.power)] = np.sqrt(paths / draws.power)
        channel = allocate(*draws.channel.shape[:-1])
        channel[...] = draws.channel * scale.reshape(-1, 1, 1, 1, 1, WIDTH)
        errors = sweep(code, replace(draws, channel=channel), grid).T @ _depths(paths, len(grid))
    return errors / frame_bits(link, code), np.arange(len(errors))


@lru_cache(maxsize=8)
def _depths(paths: int, size: int) -> Reals:
    """Return the chance that the fade turns each SNR (column) into each other one (row).

    This is the trapezoid rule in dB, which is very accurate since the mean of the integrand is
    smooth. Levels beyond the grid count as its ends.
    """
    offsets_db = np.arange(-size - 100, _REACH)
    gain = 10 ** (offsets_db / 10)
    density = np.exp(paths * (np.log(gain) - gain + 1))
    chances = np.zeros((size, size))
    for column in range(size):
        levels = (column + offsets_db).clip(0, size - 1)
        chances[:, column] = np.bincount(levels, density / density.sum(), size)
    return chances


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
