"""The report's section on the microsimulation study."""

from collections.abc import Iterator, Sequence

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder
from mimo.report.figures import printing
from mimo.report.figures.placement import add_legend
from mimo.report.microsim import MEAN, RANDOM, Evaluation, read_evaluations, read_gates
from mimo.report.microsim_tables import evaluation_tables, gates_table
from mimo.report.page.markup import Headline, Section, picture, tag, to_html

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
        section.content += map(to_html, evaluation_tables(evaluation))
    if gates:
        section.content.append(to_html(gates_table(gates)))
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
    add_legend(figure, list(zip(panels[0].lines, names, strict=True)))
    caption = (
        "Each panel is one of a vote's three competitions, with one short frame at each SNR. The "
        "code that first has no errors wins it; mean and then least BER break ties. "
        f"{' '.join(outcomes)} The simulation picks {pair[pair['reference']]}."
    )
    return picture(figure, "BER against SNR in one competition on each channel", caption)
