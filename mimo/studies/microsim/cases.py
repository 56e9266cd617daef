"""`mimo microsim evaluate`: how often each method names the winner of a full simulation."""

from os import PathLike
from typing import Unpack

from mimo.errors import SpecError
from mimo.microsim.gate import Gate
from mimo.microsim.recipe import Pair, case_pairs
from mimo.microsim.scope import Scope
from mimo.report.microsim import PUBLISHED, RANDOM, Evaluation, summarise
from mimo.report.microsim_tables import evaluation_tables, gates_table
from mimo.report.result import Rows
from mimo.sttc.catalogue import provenance_notes
from mimo.sttc.code import Code
from mimo.studies.framework.arguments import Count, Location, Many, Seed, as_list
from mimo.studies.framework.study import active_engine, study
from mimo.studies.microsim.baselines import simulate
from mimo.studies.microsim.gates import GateRequest
from mimo.studies.microsim.recipes import KINDS, GateOptions, Several
from mimo.studies.microsim.verdicts import Experiment, VerdictJob
from mimo.studies.sttc.code_lists import CodeLike, resolve_codes
from mimo.tables.microsim import EXAMPLES

CASES = tuple(PUBLISHED)
PLOTTED = ("hong-4", "[2 2 0 1; 0 0 2 2]")  # The pair in the paper's figures.


class Evaluated(Rows):
    """A row for each case and method. It prints as the paper's tables, with our controls.

    Attributes:
        evaluation: Those tables, as data.
    """

    def __init__(self, evaluation: Evaluation, notes: list[str]) -> None:
        super().__init__(evaluation.scores, notes=notes)
        self.evaluation = evaluation

    def __str__(self) -> str:
        tables = [*evaluation_tables(self.evaluation), gates_table(self.evaluation.gates)]
        return "\n\n".join(map(str, [self.evaluation.setting, *tables, *self.notes]))


@study
def microsim_evaluate(
    cases: Many[CodeLike] = CASES,
    *,
    gate: Many[Location] = KINDS,
    champions: Many[CodeLike] | None = None,
    pairs: Several = 100,
    trials: Several = 100,
    frames: Count = 1000,
    long_frames: Count = 10_000,
    seed: Seed = 0,
    **options: Unpack[GateOptions],
) -> Evaluated:
    """Measure the accuracy and time of each method, beside controls. Missing gates are fitted.

    Args:
        cases: Codes that each meet new random generators. By default, the five of the paper's
            seven cases whose generators we have. The case `random` is always added.
        gate: paper, symmetric, or a gate's file. Both kinds by default.
        champions: The codes that the gates are fitted on (default tarokh-4 and baro-4).
        pairs: Random opponents in each case.
        trials: The most channels that a gate may try for one pair.
        frames: Iterations of a simulation: the reference, the gates' labels and the control.
        long_frames: Iterations of the second reference, behind accuracy_long.
        seed: Decides every draw, those of the gates included.
    """
    names = [gate] if isinstance(gate, str | PathLike) else dict.fromkeys(gate or KINDS)
    requests = [GateRequest.named(name, champions, frames, seed, options) for name in names]
    scope = _shared_scope(requests)
    seen = {code for request in requests for code in request.recipe.codes}
    named = _cases(scope, cases, options.get("psk"))
    matches = {
        label: case_pairs(scope, code, pairs, seed, seen)
        for label, code in [*named.items(), (RANDOM, None)]
    }
    example, labels = _example(scope, matches)

    engine = active_engine()
    gates: dict[str, Gate] = {request.recipe.kind: request.obtain() for request in requests}
    experiment = Experiment(scope, gates, trials, frames, long_frames, seed)
    codes = sorted({code for case in matches.values() for pair in case for code in pair})
    reference = simulate(scope, [*codes, *example], frames, seed, "test")
    reference_long = simulate(scope, codes, long_frames, seed, "confirm")
    job = VerdictJob(experiment, matches, reference, reference_long)
    order = list(job.labels)
    verdicts = engine.rows(job, pairs).to_pylist()

    if not engine.folder.exists(f"{EXAMPLES.name}/{experiment.evaluation_id}.parquet"):
        with engine.working("Example competitions"):
            rows = experiment.examples(example, labels, reference)
        engine.put(EXAMPLES, experiment.evaluation_id, rows)

    verdicts.sort(key=lambda row: order.index(row["case_id"]))
    relabelled = [row | {"case": job.labels[row["case_id"]]} for row in verdicts]
    return Evaluated(summarise(relabelled, engine.folder), list(provenance_notes(named)))


def _shared_scope(requests: list[GateRequest]) -> Scope:
    first, *others = (request.recipe for request in requests)
    if len({request.recipe.kind for request in requests}) < len(requests):
        raise SpecError("--gate names two gates of one kind. Evaluate them one after the other.")
    for other in others:
        if other.scope != first.scope:
            raise SpecError(
                f"The {first.kind} gate knows {first.scope}, but the {other.kind} gate knows "
                f"{other.scope}. Evaluate them one after the other."
            )
    return first.scope


def _cases(scope: Scope, given: object, psk: int | None) -> dict[str, Code]:
    """Each case but `random`: its code by its label, without repeats."""
    if isinstance(given, str | list | tuple):
        given = [case for case in as_list(given) if not (isinstance(case, str) and case == RANDOM)]
        if not given:
            return {}
    codes = resolve_codes(given, psk)
    if RANDOM in codes:
        raise SpecError(f"The name {RANDOM!r} belongs to the control case. Rename that code.")
    labels: dict[Code, str] = {}
    for label, code in codes.items():
        labels.setdefault(scope.admit(code), label)
    return {label: code for code, label in labels.items()}


def _example(scope: Scope, matches: dict[str, list[Pair]]) -> tuple[Pair, tuple[str, str]]:
    """Choose the pair to plot: the paper's, unless the codes are of another size."""
    first, second = resolve_codes(PLOTTED).values()
    if Scope.around([first], scope.rx, scope.snr_db) == scope:
        return (first, second), PLOTTED
    label, (pair, *_) = next(iter(matches.items()))
    return pair, (str(pair[0]) if label == RANDOM else label, str(pair[1]))
