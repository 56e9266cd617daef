"""The microsimulation study's tables, as plain data, from stored results alone."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table
from mimo.report.selection import group
from mimo.sttc.catalogue import CATALOGUE
from mimo.tables.microsim import EXAMPLES, GATES, VERDICTS

METHODS = ("microsim", "paper", "symmetric", "always-first", "simulation")
RANDOM = "random"
MEAN, DEVIATION = "mean", "std dev"

# The paper's tables III and IV: the accuracy without and with the MLP, and the seconds of a
# simulation and of microsimulation with the MLP.
PUBLISHED = {
    "chen-4": {"accuracy": (0.49, 0.96), "seconds": (81.7811, 2.5734)},
    "inoue-4": {"accuracy": (0.66, 0.95), "seconds": (81.9344, 1.8822)},
    "blum-4": {"accuracy": (0.52, 0.88), "seconds": (82.1167, 0.6907)},
    "liao-4": {"accuracy": (0.74, 0.90), "seconds": (82.2535, 0.3259)},
    "hong-4": {"accuracy": (0.50, 0.94), "seconds": (82.0258, 2.2226)},
}
_NAMES = {str(CATALOGUE[name].code): name for name in PUBLISHED}
_MEASURES = ("accuracy", "accuracy_swapped", "accuracy_long", "same_winner", "no_verdict", "trials")


@dataclass(frozen=True)
class Evaluation:
    """One experiment, as far as it is stored. A figure that is missing is None.

    Attributes:
        evaluation_id: Its name in the tables.
        setting: The codes, link, budgets and seed, in words.
        scores: A row per case and method: `case method pairs`; `accuracy` and `accuracy_swapped`
            against the reference simulation; `accuracy_long`; the shares of pairs with the
            `same_winner` in both orders and with `no_verdict`; mean `trials` and `seconds`.
        controls: The same for each method's `MEAN` over the cases, and for `RANDOM`.
        accuracy: A row per case, then `MEAN`, `DEVIATION` and `RANDOM`: `case pairs`, each of
            `METHODS`, `paper_improvement` and `symmetric_improvement` (percent over `microsim`),
            and the paper's `published_microsim published_gate published_improvement`.
        times: The same rows, in seconds a pair, with improvements in percent saved of
            `simulation`, and `published_simulation published_gate published_improvement`.
        gates: The rows of the gates' table that it used.
        examples: Its rows of the examples' table: the random channel, then each gate's.
    """

    evaluation_id: str
    setting: str
    scores: list[Row]
    controls: list[Row]
    accuracy: list[Row]
    times: list[Row]
    gates: list[Row]
    examples: list[Row]


def read_evaluations(folder: Folder) -> list[Evaluation]:
    """Every evaluation that has verdicts in a folder, finished or not, oldest first."""
    verdicts = read_table(folder, VERDICTS).to_pylist()
    places = {name: place for place, name in enumerate(PUBLISHED)}

    def papers_order(row: Row) -> tuple[int, str]:  # Stored order depends on which task was first.
        return places.get(row["case"], len(places)), row["case"]

    evaluations = _grouped(verdicts, "evaluation_id")
    return [summarise(sorted(rows, key=papers_order), folder) for rows in evaluations]


def read_gates(folder: Folder) -> list[Row]:
    """The scores of every gate in a folder, evaluated or not."""
    rows = read_table(folder, GATES).to_pylist()
    return sorted(rows, key=lambda row: (row["scope"], row["seed"], row["gate"], row["rows"]))


def summarise(verdicts: Sequence[Row], folder: Folder) -> Evaluation:
    """Make the tables of one evaluation from its verdicts. Cases keep their order."""
    first = verdicts[0]
    on_papers_link = (first["rx"], first["snr"]) == (1, "0:2:24")
    scores, accuracy, times = [], [], []
    for rows in sorted(_grouped(verdicts, "case_id"), key=lambda rows: rows[0]["case"] == RANDOM):
        label = rows[0]["case"]
        by_method = [_score(label, judged) for judged in _grouped(rows, "method")]
        scores += sorted(by_method, key=lambda score: METHODS.index(score["method"]))
        name = _NAMES.get(rows[0]["first"]) if on_papers_link and label != RANDOM else None
        accuracy.append(_across_methods(by_method, "accuracy", name))
        times.append(_across_methods(by_method, "seconds", name))

    gate_ids = {row["gate_id"] for row in verdicts}
    examples = read_table(folder, EXAMPLES).to_pylist()
    return Evaluation(
        evaluation_id=first["evaluation_id"],
        setting=(
            f"{first['scope']}; simulations of {first['reference_frames']:,} iterations "
            f"({first['long_frames']:,} for the long one), at most {first['max_trials']:,} trials, "
            f"seed {first['seed']}"
        ),
        scores=scores,
        controls=_controls(scores),
        accuracy=_with_statistics(accuracy),
        times=_with_statistics(times),
        gates=[row for row in read_gates(folder) if row["gate_id"] in gate_ids],
        examples=[row for row in examples if row["evaluation_id"] == first["evaluation_id"]],
    )


def _grouped(rows: Iterable[Row], column: str) -> list[list[Row]]:
    return list(group(rows, itemgetter(column)).values())


def _score(case: str, rows: Sequence[Row]) -> Row:
    def matching(one: str, other: str) -> float:
        return statistics.fmean(row[one] == row[other] for row in rows)

    return {
        "case": case,
        "method": rows[0]["method"],
        "pairs": len(rows),
        "accuracy": matching("verdict", "reference"),
        "accuracy_swapped": matching("verdict_swapped", "reference"),
        "accuracy_long": matching("verdict", "reference_long"),
        "same_winner": matching("verdict", "verdict_swapped"),
        "no_verdict": statistics.fmean(row["verdict"] is None for row in rows),
        "trials": statistics.fmean(row["trials"] for row in rows),
        "seconds": statistics.fmean(row["seconds"] for row in rows),
    }


def _controls(scores: Sequence[Row]) -> list[Row]:
    means = [
        {"case": MEAN, "method": rows[0]["method"], "pairs": sum(row["pairs"] for row in rows)}
        | {name: statistics.fmean(row[name] for row in rows) for name in (*_MEASURES, "seconds")}
        for rows in _grouped((row for row in scores if row["case"] != RANDOM), "method")
    ]
    return means + [row for row in scores if row["case"] == RANDOM]


def _across_methods(scores: Sequence[Row], measure: str, published: str | None) -> Row:
    """One case's accuracy or seconds by each method, with the paper's figures and improvements."""
    baseline, sign = ("microsim", 1) if measure == "accuracy" else ("simulation", -1)
    row = {"case": scores[0]["case"], "pairs": min(score["pairs"] for score in scores)}
    row |= dict.fromkeys(METHODS) | {score["method"]: score[measure] for score in scores}
    quoted = PUBLISHED[published][measure] if published else (None, None)
    row[f"published_{baseline}"], row["published_gate"] = quoted
    changes = {gate: (row[baseline], row[gate]) for gate in ("paper", "symmetric")}
    for name, (old, new) in (changes | {"published": quoted}).items():
        percent = sign * 100 * (new / old - 1) if old and new is not None else None
        row[f"{name}_improvement"] = percent
    return row


def _with_statistics(rows: Sequence[Row]) -> list[Row]:
    """Put the mean and sample deviation of each full column between the cases and `RANDOM`."""
    cases = [row for row in rows if row["case"] != RANDOM]
    if len(cases) < 2:
        return list(rows)
    columns = {name: [row[name] for row in cases] for name in cases[0] if name != "case"}
    pairs = sum(columns.pop("pairs"))
    summaries = [
        {"case": label, "pairs": pairs}
        | {name: None if None in values else statistic(values) for name, values in columns.items()}
        for label, statistic in ((MEAN, statistics.fmean), (DEVIATION, statistics.stdev))
    ]
    return [*cases, *summaries, *rows[len(cases) :]]
