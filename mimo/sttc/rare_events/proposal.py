"""The distribution from which a code's frames are drawn, so that errors at one SNR are common."""

import bisect
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mimo.link.spec import Link
from mimo.stats.required_snr import bracket
from mimo.sttc.design.pairs import Reals
from mimo.sttc.design.target import Target
from mimo.sttc.families import family_of
from mimo.sttc.frames import Draws, batches
from mimo.sttc.link import AnyCode, require_estimator
from mimo.sttc.rare_events.conditional import failure_chances, frame_estimates
from mimo.sttc.rare_events.directions import UNIFORM_SHARE, Candidates, Mixture
from mimo.sttc.rare_events.noise import UNMOVED_SHARE

# The beam, the steps beyond the longest memory, and the components. Each is tried in turn, from
# the first that suits the rate, until little is left out.
_EFFORTS = ((32, 4, 16), (512, 8, 128), (4096, 12, 1024), (32768, 12, 8192))
_SLACK = 8  # A sum of Chernoff bounds is about this many times the FER.
_RARE = 5e-4  # From this FER up, even the rarest directions are drawn often enough.
_COMMON = 5e-3  # From this FER up, uniform directions rank codes well enough to screen them.
_PILOT_FRAMES = range(2**62, 2**62 + 1024)  # No study uses these.
_MISAIMED = 3  # A pilot run that is off its target by this factor moves the aim.
_NEARBY_DB = range(-30, 11)
_STEEP = 3.0  # From this diversity up, errors need strong noise as well as a fade.


@dataclass(frozen=True, eq=False)
class Proposal:
    """How a code's channel and noise are biased. Any choice is unbiased; a good one is efficient.

    Attributes:
        mixture: The directions of a quasi-static channel.
        left_out: A bound on the FER that events which are seldom drawn can add.
    """

    code: AnyCode
    snr: float
    mixture: Mixture | None
    moves_noise: bool
    left_out: float = 0.0

    @property
    def largest_weight(self) -> float:
        return (1 / UNIFORM_SHARE if self.mixture else 1) / (
            UNMOVED_SHARE if self.moves_noise else 1
        )

    def apply(self, draws: Draws) -> tuple[Draws, Reals]:
        """Return a biased copy of a batch, and each frame's weight."""
        weights = depths = np.ones(len(draws.trials))
        if self.mixture:
            draws, weights, depths = self.mixture.apply(draws)
        if self.moves_noise:
            draws, more = family_of(self.code).move_noise(self.code, draws, self.snr * depths)
            weights = weights * more
        return draws, weights


@lru_cache(maxsize=256)
def proposal_at(code: AnyCode, link: Link, snr_db: float) -> Proposal:
    """Return the proposal for one SNR."""
    require_estimator(link)
    snr = 10 ** (snr_db / 10)
    if link.has_independent_rayleigh_uses:
        return Proposal(code, snr, None, family_of(code).can_move_noise(code, link))
    rough = _candidates(code, link, snr, 0).bounds(snr)[0].sum() / _SLACK
    return _refined(code, link, snr, None, range(0 if rough > 4 * _RARE else 2, len(_EFFORTS)))


@lru_cache(maxsize=512)
def proposal_for(code: AnyCode, target: Target, *, is_screening: bool) -> Proposal:
    """Return the proposal for about the SNR that reaches a target. A screening one is cheaper."""
    require_estimator(link := target.link)
    if link.has_independent_rayleigh_uses:
        aim_db = 0.0
        if family_of(code).can_move_noise(code, link):
            aim_db = _fast_aim_db(code, target)
        return proposal_at(code, link, aim_db)
    snr = 10 * target.fer ** (-1 / min(code.tx * link.rx, 2 * link.rx))
    if is_screening and target.metric == "fer" and target.rate >= _COMMON:
        return Proposal(code, snr, None, moves_noise=False)
    first = 0 if target.fer > _RARE else 1 if is_screening else 2
    if first:
        snr = _snr_for(_candidates(code, link, snr, 0), target)
    return _refined(code, link, snr, target, range(first, first + 1 if is_screening else 4))


@lru_cache(maxsize=4096)
def uniform_left_out(code: AnyCode, link: Link, snr_db: float) -> float:
    """Bound the FER that stays hidden when directions are drawn uniformly."""
    snr = 10 ** (snr_db / 10)
    uniform = Mixture.of(_candidates(code, link, snr, 1), snr, 0)
    return uniform.left_out(min(uniform.bounds.sum(), _SLACK * uniform.bounds.max()))


def _fast_aim_db(code: AnyCode, target: Target) -> float:
    """Find about where a code reaches a target under fast fading.

    The union bound gives the curve's shape, and a pilot run its height. The aim must be close: far
    below its own SNR, a proposal's estimates level off, and look precise although they are too low.
    """
    link, grid = target.link, target.snr_db
    few, _, _ = next(batches([code], link, range(32), 0, "train"))
    pilot, _, _ = next(batches([code], link, _PILOT_FRAMES[:128], 0, "train"))

    def bound(snr_db: float) -> float:
        return float(family_of(code).union_bounds(code, few, 10 ** (snr_db / 10)).mean())

    def where_bound_is(level: float) -> float:
        first = bisect.bisect(grid, False, 1, len(grid) - 1, key=lambda db: bound(db) < level)
        return grid[first] - 0.5

    aim_db = where_bound_is(_SLACK * target.fer)
    for _ in range(3):
        draws, weights = proposal_at(code, link, aim_db).apply(pilot)
        fer, ber = frame_estimates(code, draws, aim_db) @ weights / len(weights)
        excess = (fer if target.metric == "fer" else ber) / target.rate
        if not excess or 1 / _MISAIMED < excess < _MISAIMED:
            break
        before, aim_db = aim_db, where_bound_is(bound(aim_db) / excess)
        if aim_db == before:
            break
    return aim_db


def _refined(
    code: AnyCode, link: Link, snr: float, target: Target | None, efforts: range
) -> Proposal:
    """Try each effort in turn until little is left out. A single one is taken on trust."""
    for effort in efforts:
        events, size = _candidates(code, link, snr, effort), _EFFORTS[effort][2]
        snr = _snr_for(events, target) if target else snr
        mixture = Mixture.of(events, snr, size)
        fer = float(mixture.bounds.sum()) / _SLACK
        if len(efforts) == 1:
            return _mixing(code, snr, mixture)
        if mixture.bounds.max() > 0.5:  # Most frames fail as they are.
            return _mixing(code, snr, Mixture.of(events, snr, 0))
        if effort:  # Where many events overlap, their bounds add up to far too much.
            curve = _pilot(_mixing(code, snr, mixture), link)
            shift_db = bracket(_NEARBY_DB, curve, target.fer).snr_db if target else 0
            if abs(shift_db) > 1:
                snr *= 10 ** (round(shift_db) / 10)
                mixture = Mixture.of(events, snr, size)
            fer = min(fer, target.fer if target else curve[_NEARBY_DB.index(0)])
        if (left_out := mixture.left_out(_SLACK * fer)) <= 0.05 * fer:
            break
    return _mixing(code, snr, mixture, left_out)


def _mixing(code: AnyCode, snr: float, mixture: Mixture, left_out: float = 0.0) -> Proposal:
    is_steep = mixture.diversity > _STEEP and float(mixture.bounds.sum()) < _SLACK * _RARE
    family = family_of(code)
    moves_noise = is_steep and family.can_move_noise(code, mixture.events.link)
    left_out = left_out if family.bounds_its_events(code) else 1.0  # As unsure as a count.
    return Proposal(code, snr, mixture, moves_noise, left_out)


def _pilot(proposal: Proposal, link: Link) -> Reals:
    """Estimate the FER around the proposal's SNR."""
    curve, snrs = np.zeros(len(_NEARBY_DB)), proposal.snr * 10 ** (np.array(_NEARBY_DB) / 10)
    for shared, _, _ in batches([proposal.code], link, _PILOT_FRAMES, 0, "train"):
        draws, weights = proposal.apply(shared)
        limits = family_of(proposal.code).frame_thresholds(proposal.code, draws)
        curve += failure_chances(draws.link, limits / snrs[:, None]) @ weights / len(_PILOT_FRAMES)
    return curve


def _candidates(code: AnyCode, link: Link, snr: float, effort: int) -> Candidates:
    beam, steps, components = _EFFORTS[effort]
    events = family_of(code).weak_events(code, link, snr, beam, steps)
    return Candidates.among(events, link, 3 * components)


def _snr_for(events: Candidates, target: Target) -> float:
    """Find where the bounds put the target: first among steps of 8 dB, then of 1 dB."""
    grid = np.array(target.snr_db[::8], float)
    for step in 8, 1:
        rates = events.bounds(10 ** (grid / 10))[0].sum(-1) / _SLACK
        last = grid[max(int(np.count_nonzero(rates > target.fer)) - 1, 0)]
        grid = last + np.arange(step)
    return math.pow(10, (last + 0.5) / 10)
