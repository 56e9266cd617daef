"""The report's section on the microsimulation study."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder
from mimo.report.figures import printing
from mimo.report.microsim import (
    CAVEAT,
    DEVIATION,
    MEAN,
    METHODS,
    PUBLISHED_SPLIT_BY_ROW,
    RANDOM,
    Evaluation,
    read_evaluations,
    read_gates,
)
from mimo.report.page.markup import Column, Headline, Section, bar, notes, picture, table, tag

MOST_FIGURES = 4
INTRODUCTION = (
    'The method is from Ungku Chulan, Islam and Misran, "Microsimulation of Space Time Trellis '
    'Code". It names the better of two codes from a vote of three short competitions on one '
    "channel, in place of a full simulation. A small neural network, the gate, rejects channels "
    "until it trusts a vote."
)
JUDGES = {
    "microsim": "the vote on one random channel, with no gate",
    "paper": "the vote with the paper's gate",
    "symmetric": "the vote with our own gate, which also sees the codes' distance spectra",
    "always-first": "a control that picks the first code without looking",
    "simulation": "a control that simulates again on other draws",
}
PAPER = "As published"
ROW_KINDS = {MEAN: "strong", DEVIATION: "faint"}


def microsimulation_section(folder: Folder) -> Section:
    """Show each stored evaluation beside the paper's figures, and each gate's scores."""
    section = Section("Microsimulation")
    evaluations, gates = read_evaluations(folder), read_gates(folder)
    if evaluations or gates:
        section.content.append(tag("p", INTRODUCTION))
    if evaluations:
        judges = (tag("li", tag("b", name), f": {text}.") for name, text in JUDGES.items())
        section.content.append(tag("ul", *judges))
        section.headlines += _headlines(max(evaluations, key=_pairs_judged))
    for number, evaluation in enumerate(evaluations):
        section.content.append(tag("p", tag("b", "Setting: "), f"{evaluation.setting}."))
        if evaluation.examples and number < MOST_FIGURES:
            section.content += [tag("h3", "One competition"), _examples(evaluation.examples)]
        section.content += [*_accuracy(evaluation), *_controls(evaluation), *_times(evaluation)]
    if gates:
        section.content += _gates(gates)
    return section


def _pairs_judged(evaluation: Evaluation) -> int:
    return sum(score["pairs"] for score in evaluation.scores)


def _headlines(evaluation: Evaluation) -> Iterator[Headline]:
    means = {row["method"]: row for row in evaluation.controls if row["case"] == MEAN}
    control = means.get("always-first")
    published = next(
        (row["published_gate"] for row in evaluation.accuracy if row["case"] == MEAN), 0
    )
    for method, gate in (("paper", "the paper's gate"), ("symmetric", "our symmetric gate")):
        if score := means.get(method):
            context = f"{score['pairs']:,} pairs. Codes swapped: {score['accuracy_swapped']:.3f}."
            if control:
                context += f" Always picking the first: {control['accuracy']:.3f}."
            if method == "paper" and published:
                context += f" As published: {published:.3f}."
            yield Headline(f"Accuracy of {gate}", f"{score['accuracy']:.3f}", context)


def _examples(examples: Sequence[Row]) -> str:
    figure, panels = printing.new_figure(len(examples), printing.PAGE_INCHES, 2.4)
    outcomes = []
    for axes, example in zip(panels, examples, strict=True):
        for number, code in enumerate(("first", "second")):
            style = printing.line_style(number)
            axes.plot(example["snr_db"], example[f"{code}_ber"], clip_on=False, zorder=3, **style)
        channel = example["channel"]
        title = "Random channel" if channel == RANDOM else f"Accepted by the {channel} gate"
        axes.set(title=title, xlabel="SNR per receive antenna (dB)")
        axes.sharey(panels[0])
        trial = "" if channel == RANDOM else f" at trial {example['trials']}"
        outcomes.append(f"{title}{trial}: the vote goes to {example[example['vote']]}.")
    panels[0].set_ylabel("Bit error rate")
    panels[0].set_ylim(bottom=0)
    pair = examples[0]
    names = [printing.literal(pair[code], 3) for code in ("first", "second")]
    printing.add_legend(figure, list(zip(panels[0].lines, names, strict=True)))
    caption = (
        "Each panel is one of a vote's three competitions, with one short frame at each SNR. The "
        "code that first has no errors wins it; mean and then least BER break ties. "
        f"{' '.join(outcomes)} The simulation picks {pair[pair['reference']]}."
    )
    return picture(figure, "BER against SNR in one competition on each channel", caption)


def _accuracy(evaluation: Evaluation) -> Iterator[str]:
    gain = "Gain over microsim, %"
    columns = [
        *(Column("case", "Case"), Column("pairs", "Pairs")),
        *(Column(method, method, ".3f", "Measured here") for method in METHODS),
        Column("paper_improvement", "paper", ".1f", gain),
        Column("symmetric_improvement", "symmetric", ".1f", gain),
        Column("published_microsim", "microsim", ".3f", PAPER),
        Column("published_gate", "with gate", ".3f", PAPER),
        Column("published_improvement", "gain, %", ".1f", PAPER),
    ]
    yield tag("h3", "Accuracy")
    yield tag(
        "p",
        "The share of pairs on which a judge agrees with the simulation. In each case one code "
        "meets random ones; in the case named random, both are random. No verdict counts as a "
        "wrong one.",
    )
    yield table(evaluation.accuracy, columns, _row_kind)
    if any(row["published_gate"] for row in evaluation.accuracy):
        yield from notes([CAVEAT])


def _controls(evaluation: Evaluation) -> Iterator[str]:
    columns = [
        *(Column("case", "Case"), Column("method", "Judge"), Column("pairs", "Pairs")),
        Column("accuracy", "as above", bar, "Accuracy"),
        Column("accuracy_swapped", "codes swapped", bar, "Accuracy"),
        Column("accuracy_long", "long simulation", bar, "Accuracy"),
        Column("same_winner", "Same winner in both orders", ".3f"),
        Column("no_verdict", "No verdict", ".3f"),
        Column("trials", "Mean trials", ".1f"),
    ]
    yield tag("h3", "Controls")
    yield tag(
        "p",
        "A judge that has learned only which code usually comes first loses its accuracy when the "
        "two are swapped, or when both are random.",
    )
    yield table(evaluation.controls, columns, lambda row: "tinted" * (row["case"] == RANDOM))


def _times(evaluation: Evaluation) -> Iterator[str]:
    def milliseconds(seconds: float) -> str:
        return f"{1000 * seconds:.2f}"

    here, saved = "Measured here, CPU ms a pair", "Saved of simulation, %"
    columns = [
        Column("case", "Case"),
        *(Column(each, each, milliseconds, here) for each in METHODS if each != "always-first"),
        Column("paper_improvement", "paper", ".1f", saved),
        Column("symmetric_improvement", "symmetric", ".1f", saved),
        Column("published_simulation", "simulation, s", ".2f", PAPER),
        Column("published_gate", "with gate, s", ".2f", PAPER),
        Column("published_improvement", "saved, %", ".1f", PAPER),
    ]
    yield tag("h3", "Time")
    yield table(evaluation.times, columns, _row_kind)
    if any(row["published_gate"] for row in evaluation.times):
        yield from notes(
            ["The published times are MATLAB's on a Core 2 Duo, and cannot be compared with ours."]
        )


def _gates(gates: Sequence[Row]) -> Iterator[str]:
    held_out = "Accuracy on 30% held out"
    columns = [
        *(Column("gate", "Gate"), Column("scope", "Fitted for"), Column("seed", "Seed", "d")),
        *(Column("rows", "Rows"), Column("pairs", "Pairs")),
        Column("agreement", "Right votes", ".3f"),
        Column("split_by_row", "of rows", ".3f", held_out),
        Column("split_by_pair", "of pairs", ".3f", held_out),
    ]
    yield tag("h3", "The gates")
    yield table(gates, columns)
    yield from notes(
        [
            f"The paper's gate scored {PUBLISHED_SPLIT_BY_ROW} on its split by row. Rows of one "
            "pair are related, so the split by pair is the stricter test."
        ]
    )


def _row_kind(row: Mapping[str, Any]) -> str:
    return ROW_KINDS.get(row["case"], "")
