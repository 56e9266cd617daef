"""How the microsimulation study's tables are laid out, in a terminal and on the page."""

from collections.abc import Sequence

from mimo.batch.job import Row
from mimo.report.microsim import DEVIATION, MEAN, METHODS, RANDOM, Evaluation
from mimo.report.result import Rows
from mimo.report.table import Column

CASE, PAIRS = Column("case", "Case"), Column("pairs", "Pairs")
PAPER = "As published"
ROW_LOOKS = {MEAN: "strong", DEVIATION: "faint"}


def evaluation_tables(evaluation: Evaluation) -> list[Rows]:
    """The paper's tables III and IV, with our controls between them."""
    return [_accuracy(evaluation.accuracy), controls_table(evaluation), _times(evaluation.times)]


def controls_table(evaluation: Evaluation) -> Rows:
    """Each method's mean over the cases, and its figures on random pairs."""
    columns = [
        *(CASE, Column("method", "Judge"), PAIRS),
        Column("accuracy", "as given", ".3f", "Accuracy", "bar"),
        Column("accuracy_swapped", "codes swapped", ".3f", "Accuracy", "bar"),
        Column("accuracy_long", "long simulation", ".3f", "Accuracy", "bar"),
        Column("same_winner", "Same winner", ".3f"),
        Column("no_verdict", "No verdict", ".3f"),
        Column("trials", "Trials", ".1f"),
    ]
    rows = [row | {"look": "tinted" * (row["case"] == RANDOM)} for row in evaluation.controls]
    notes = [
        "A judge that has learned only which code comes first fails when the two are swapped, or "
        "random.",
        "Same winner is the share of pairs that it judges alike in both orders.",
    ]
    return Rows(rows, columns, "Controls", notes)


def gates_table(gates: Sequence[Row]) -> Rows:
    """The scores of some gates."""
    held_out = "Accuracy on 30% held out"
    columns = [
        *(Column("gate", "Gate"), Column("scope", "Fitted for"), Column("seed", "Seed", "d")),
        *(Column("rows", "Rows"), PAIRS, Column("agreement", "Right votes", ".3f")),
        Column("split_by_row", "of rows", ".3f", held_out),
        Column("split_by_pair", "of pairs", ".3f", held_out),
    ]
    note = "The paper reports 0.8982 on rows. A pair's rows are related, so pairs are stricter."
    return Rows(gates, columns, "Gates", [note])


def _accuracy(rows: Sequence[Row]) -> Rows:
    columns = [
        *(CASE, PAIRS, *(Column(method, method, ".3f", "Measured here") for method in METHODS)),
        *_improvements("Gain on microsim, %"),
        Column("published_microsim", "microsim", ".3f", PAPER),
        Column("published_gate", "with gate", ".3f", PAPER),
        Column("published_improvement", "gain, %", ".1f", PAPER),
    ]
    notes = [
        "The share of pairs on which a judge agrees with the simulation. No verdict counts as "
        "wrong.",
        "In each case one code meets random ones; in the case named random, both are random.",
    ]
    caveats = [
        "The generators of two of the paper's seven cases (Banerjee, Ilhan) are blank in our copy.",
        "Over all seven it reports 0.5914 without the MLP and 0.9386 with it.",
    ]
    return _by_case(rows, columns, "Accuracy", notes, caveats)


def _times(rows: Sequence[Row]) -> Rows:
    timed = [method for method in METHODS if method != "always-first"]
    columns = [
        *(CASE, *(Column(method, method, ".2f", "CPU ms a pair, here") for method in timed)),
        *_improvements("Time saved, %"),
        Column("published_simulation", "simulation, s", ".2f", PAPER),
        Column("published_gate", "with gate, s", ".2f", PAPER),
        Column("published_improvement", "saved, %", ".1f", PAPER),
    ]
    in_ms = [row | {method: row[method] and 1000 * row[method] for method in timed} for row in rows]
    caveat = "The published times are MATLAB's on a Core 2 Duo, and cannot be compared with ours."
    return _by_case(in_ms, columns, "Time", [], [caveat])


def _improvements(over: str) -> list[Column]:
    return [Column(f"{gate}_improvement", gate, ".1f", over) for gate in ("paper", "symmetric")]


def _by_case(
    rows: Sequence[Row], columns: list[Column], title: str, notes: list[str], caveats: list[str]
) -> Rows:
    """The `caveats` are about published figures, so they appear only beside some."""
    marked = [row | {"look": ROW_LOOKS.get(row["case"], "")} for row in rows]
    is_quoted = any(row["published_gate"] for row in rows)
    return Rows(marked, columns, title, notes + caveats * is_quoted)
