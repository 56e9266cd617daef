"""Judging a pair of codes by microsimulation, alone or with a gate.

This is the microsimulation algorithm of Ungku Chulan, Islam and Misran, "Microsimulation of Space
Time Trellis Code".
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mimo.microsim.features import Features
from mimo.microsim.gate import Gate
from mimo.microsim.scope import Scope
from mimo.microsim.spectrum import spectrum_summary
from mimo.microsim.vote import BLOCK, hold_votes
from mimo.sttc.code import Code


class Verdict(NamedTuple):
    """Whether the first code wins (None if no vote was accepted), and the channels tried."""

    first_wins: bool | None
    trials: int


def judge_by_vote(scope: Scope, first: Code, second: Code, seed: int) -> Verdict:
    """Microsimulation alone: trust the vote on the first channel drawn."""
    return Verdict(bool(hold_votes(scope, first, second, range(1), seed, "test").first_wins[0]), 1)


def judge_by_gate(gate: Gate, first: Code, second: Code, trials: int, seed: int) -> Verdict:
    """Microsimulation + MLP: draw channels until the gate accepts a vote, `trials` at most."""
    scope, pair = gate.recipe.scope, (first, second)
    if gate.recipe.kind == "paper":
        codes = np.array([scope.entries(code).ravel() for code in pair], np.float64)
    else:
        codes = np.array([spectrum_summary(scope, code) for code in pair])

    # A call costs far more than a channel, so channels are tried in growing batches.
    edges = [edge for edge in (0, BLOCK, *range(4 * BLOCK, trials, 16 * BLOCK)) if edge < trials]
    for start, stop in pairwise([*edges, trials]):
        votes = hold_votes(scope, first, second, range(start, stop), seed, "test")
        channel = votes.channel.reshape(stop - start, -1)
        sides = np.tile(codes, (stop - start, 1, 1))
        features = Features(sides, channel, votes.measured, votes.first_wins)
        accepted = np.flatnonzero(gate.accepts(features))
        if len(accepted):
            return Verdict(bool(features.first_wins[accepted[0]]), start + int(accepted[0]) + 1)
    return Verdict(None, trials)
