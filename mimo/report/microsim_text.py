"""The microsimulation study's tables, for a terminal."""

from collections.abc import Mapping, Sequence

from mimo.batch.job import Row
from mimo.report.microsim import CAVEAT, METHODS, PUBLISHED_SPLIT_BY_ROW, Evaluation
from mimo.report.result import text_table

_GAINS = {"paper_improvement": "paper %", "symmetric_improvement": "symmetric %"}


def evaluation_text(evaluation: Evaluation) -> str:
    """Write all tables of an evaluation."""
    published = any(row["published_gate"] for row in evaluation.accuracy)
    methods = {method: method for method in METHODS}
    timed = {method: f"{method} ms" for method in METHODS if method != "always-first"}
    milliseconds = [
        row | {method: row[method] and 1000 * row[method] for method in timed}
        for row in evaluation.times
    ]
    accuracy = methods | _GAINS | {"published_microsim": "microsim*", "published_gate": "+MLP*"}
    times = timed | _GAINS | {"published_simulation": "simulation s*", "published_gate": "+MLP s*"}
    published_gain = {"published_improvement": "+MLP %*"}
    sections = [
        evaluation.setting,
        "Agreement with the simulation (%: improvement over microsim)\n"
        + _table(evaluation.accuracy, {"case": "case"} | accuracy | published_gain),
        controls_text(evaluation),
        "CPU time to judge one pair (%: saved of simulation)\n"
        + _table(milliseconds, {"case": "case"} | times | published_gain),
        gates_text(evaluation.gates),
    ]
    if published:
        sections.append(
            f"* As published; times are MATLAB's on a Core 2 Duo. Its gate scored "
            f"{PUBLISHED_SPLIT_BY_ROW} on the split by row.\n" + CAVEAT.replace(" so ", "\nso ")
        )
    return "\n\n".join(sections)


def controls_text(evaluation: Evaluation) -> str:
    """Write each method's mean over the cases, and its figures on random pairs."""
    measures = ["accuracy", "accuracy_swapped", "accuracy_long", "same_winner", "no_verdict"]
    columns = {name: name for name in ["case", "method", "pairs", *measures, "trials"]}
    title = "Agreement with the simulation, with the codes swapped, and with the long simulation"
    return f"{title}\n{_table(evaluation.controls, columns)}"


def gates_text(gates: Sequence[Row]) -> str:
    """Write the scores of some gates."""
    columns = ["gate", "rows", "pairs", "agreement", "split_by_row", "split_by_pair", "iterations"]
    return (
        _table(gates, {name: name for name in columns})
        + "\nagreement: share of right votes. split: accuracy on 30% of rows, or pairs, held out."
    )


def _table(rows: Sequence[Row], headings: Mapping[str, str]) -> str:
    """Lay out the columns that hold anything, each with one number of decimals."""
    shown = {
        name: text for name, text in headings.items() if any(r[name] is not None for r in rows)
    }
    cells = [{text: row[name] for name, text in shown.items()} for row in rows]
    for heading in shown.values():
        if any(isinstance(row[heading], float) for row in cells):
            decimals = (
                1 if "%" in heading else 2 if heading.endswith((" ms", " s*", "trials")) else 3
            )
            texts = [
                "-" if row[heading] is None else f"{row[heading]:.{decimals}f}" for row in cells
            ]
            width = max(map(len, [heading, *texts]))
            for row, text in zip(cells, texts, strict=True):
                row[heading] = text.rjust(width)
    return text_table(cells, list(shown.values()))
