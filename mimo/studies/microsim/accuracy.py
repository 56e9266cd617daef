"""How often one gate's verdicts are right, measured on codes that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mimo.batch.job import Job, Point, Row
from mimo.microsim.competition import first_wins
from mimo.microsim.gate import Gate
from mimo.microsim.recipe import case_pairs
from mimo.stats.draws import fingerprint
from mimo.stats.intervals import TAIL, mean_bound
from mimo.studies.framework.study import active_engine
from mimo.studies.microsim.baselines import VERSION, BaselineJob
from mimo.tables.microsim import ACCURACY

PAIRS = 100


class Accuracy(NamedTuple):
    """The share of a gate's verdicts that match a simulation, with its 95% interval.

    Attributes:
        accuracy: None, like the interval's ends, if there was no verdict to check.
        accuracy_pairs: The pairs of random codes on which it gave a verdict.
    """

    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    accuracy_pairs: int = 0


@dataclass(frozen=True)
class AccuracyJob(Job):
    """The one point is a gate, and a trial is a pair of random codes, shared with no other pair."""

    gate: Gate
    max_trials: int

    table = ACCURACY
    unit = "pairs"
    block = PAIRS

    def points(self) -> Sequence[Point]:
        return [(fingerprint(VERSION, self.gate.gate_id, self.max_trials),)]

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        from mimo.microsim.judges import judge_by_gate

        recipe, seed = self.gate.recipe, self.gate.recipe.seed
        chain = case_pairs(recipe.scope, None, 2 * trials.stop - 1, seed, recipe.codes)
        pairs = chain[2 * trials.start :: 2]
        codes = tuple(code for pair in pairs for code in pair)
        simulated = BaselineJob(recipe.scope, codes, seed, "test").alone(recipe.frames)
        agreements = [
            wins == first_wins(*pair, simulated, seed)
            for pair in pairs
            if (wins := judge_by_gate(self.gate, *pair, self.max_trials, seed)[0]) is not None
        ]
        about = {"gate_id": self.gate.gate_id, "max_trials": self.max_trials}
        counts = {"verdicts": len(agreements), "right": sum(agreements)}
        return [{"accuracy_id": points[0][0], **about, **counts}]


def measure_accuracy(gate: Gate, max_trials: int) -> Accuracy:
    """Measure a gate unless that is stored. Small sizes of code leave fewer than `PAIRS` pairs."""
    if not (pairs := min(PAIRS, (gate.recipe.scope.size - len(gate.recipe.codes)) // 2)):
        return Accuracy()
    [totals] = active_engine().totals(AccuracyJob(gate, max_trials), pairs).values()
    if not (verdicts := totals["verdicts"]):
        return Accuracy()
    right = totals["right"]
    low = mean_bound(verdicts, right, right, 0.0, TAIL)
    high = mean_bound(verdicts, right, right, 1.0, 1 - TAIL)
    return Accuracy(right / verdicts, low, high, verdicts)
