"""`mimo microsim compare`: judge one pair of codes."""

import logging
from dataclasses import dataclass
from typing import Unpack

from mimo.microsim.competition import first_wins
from mimo.report.result import Result
from mimo.report.table import format_value
from mimo.sttc.catalogue import provenance_notes
from mimo.studies.framework.arguments import Count, Location, Many, Seed
from mimo.studies.framework.study import study
from mimo.studies.microsim.accuracy import Accuracy, measure_accuracy
from mimo.studies.microsim.baselines import simulate
from mimo.studies.microsim.gates import GateRequest
from mimo.studies.microsim.recipes import GateOptions, Several
from mimo.studies.sttc.code_lists import CodeLike, resolve_code


@dataclass(frozen=True)
class Judgement(Result):
    """The verdict on one pair.

    Attributes:
        winner: `first` or `second`; `tie` only when both are the same code.
        trials: The channels tried.
        method: The gate's kind, or `simulation` if it accepted no vote.
        first: The first code, as typed.
        second: The second.
        scope: The size of the codes, and the link.
        notes: The provenance of any named code that was never checked against print.
        accuracy: The share of this gate's verdicts that matched a simulation, on `accuracy_pairs`
            pairs of random codes that it never saw. It is None if there were none.
        accuracy_low: With `accuracy_high`, its 95% interval.
    """

    winner: str
    trials: int
    method: str
    first: str
    second: str
    scope: str
    notes: list[str]
    accuracy: float | None
    accuracy_low: float | None
    accuracy_high: float | None
    accuracy_pairs: int

    def __str__(self) -> str:
        first, second = (format_value("code", label) for label in (self.first, self.second))
        if self.winner == "tie":
            return f"{first} and {second} are the same code."
        winner, loser = (first, second) if self.winner == "first" else (second, first)
        if self.method == "simulation":
            how = f"by simulation, since the gate accepted none of {self.trials} votes"
        else:
            how = f"by the vote that the {self.method} gate accepted on trial {self.trials}"
        lines = [
            f"{winner} beats {loser}, {how}.",
            self._reliability(),
            f"{self.scope}. Better means an earlier zero BER, or else a lower mean BER.",
            "For the gain in dB at a target error rate, with an interval: mimo sttc compare.",
        ]
        if self.method == "paper":
            lines.append(
                "The paper's gate favours the code named first. The symmetric gate does not."
            )
        return "\n".join([*lines, *self.notes])

    def _reliability(self) -> str:
        if self.accuracy is None:
            return "This gate's accuracy is unknown: it gave no verdict on codes that it never saw."
        return (
            f"This gate's accuracy is {self.accuracy:.2f} (95% interval: {self.accuracy_low:.2f} "
            f"to {self.accuracy_high:.2f}) against a simulation, on {self.accuracy_pairs} pairs "
            "of new random codes.\nOn pairs of another kind, such as close ones, it may differ."
        )


@study
def microsim_compare(
    first: CodeLike,
    second: CodeLike,
    *,
    gate: Location = "symmetric",
    champions: Many[CodeLike] | None = None,
    trials: Several = 100,
    frames: Count = 1000,
    seed: Seed = 0,
    **options: Unpack[GateOptions],
) -> Judgement:
    """Say which of two codes is better, by microsimulation. A missing gate is fitted.

    Args:
        first: A name, or a generator.
        second: The code to compare it with.
        gate: symmetric, paper, or a gate's file, which brings its link along.
        champions: The codes that the gate is fitted on (default tarokh-4 and baro-4).
        trials: The most channels to try. If the gate accepts none, the pair is simulated.
        frames: Iterations of that simulation, and of those that label the gate's dataset.
        seed: Decides every draw, the gate's included. To keep one gate, name its file.
    """
    request = GateRequest.named(gate, champions, frames, seed, options)
    scope, kind = request.recipe.scope, request.recipe.kind
    labels, codes = zip(
        *(resolve_code(code, options.get("psk")) for code in (first, second)), strict=True
    )
    a, b = map(scope.admit, codes)
    notes = list(provenance_notes(dict(zip(labels, codes, strict=True))))
    about = labels[0], labels[1], str(scope), notes
    if a == b:
        return Judgement("tie", 0, kind, *about, *Accuracy())
    fitted = request.obtain()
    accuracy = measure_accuracy(fitted, trials)

    from mimo.microsim.judges import judge_by_gate

    wins, tried = judge_by_gate(fitted, a, b, trials, seed)
    method = "simulation" if wins is None else kind
    if wins is None:
        logging.getLogger(__name__).warning(
            "The gate accepted none of %d votes, so the pair is simulated instead.", tried
        )
        wins = first_wins(a, b, simulate(scope, (a, b), frames, seed, "test"), seed)
    return Judgement("first" if wins else "second", tried, method, *about, *accuracy)
