"""The report's sections from run records: comparisons, searches, and the runs themselves."""

from collections.abc import Sequence
from typing import NamedTuple

from mimo.batch.job import Row
from mimo.report.comparison import SNR_MEANING
from mimo.report.page.markup import Section, folded, notes, tag, to_html
from mimo.report.result import Rows
from mimo.report.table import Column

MOST_UNFOLDED = 12
COMMANDS = ("sttc compare", "sttc search", "compare")
GAIN = "Gain of the first, dB"
GAINS = (
    Column("gain_db", "estimate", "+.2f", GAIN),
    Column("gain_low", "low", "+.2f", GAIN),
    Column("gain_high", "high", "+.2f", GAIN),
)
COMPARISON_COLUMNS = (
    *(Column("first", "First"), Column("second", "Second"), Column("measure", "Measure")),
    Column("winner", "Winner"),
    *GAINS,
    *(Column("confidence", "Confidence", ".4g"), Column("frames", "Frames")),
)
RANKING_COLUMNS = (
    *(Column("code", "Code"), Column("generator", "Generator")),
    *(Column("snr_db", "SNR needed, dB", ".2f"), Column("rival", "Second")),
    Column("winner", "Winner"),
    *GAINS,
    *(Column("provenance", "Provenance"), Column("rival_provenance", "Provenance of the second")),
)
RUN_COLUMNS = (
    Column("line", "Command", look="code"),
    *(Column("state", "State"), Column("started", "Started, UTC")),
    *(Column("seconds", "Seconds", ",.1f"), Column("backend", "Backend")),
)


class Run(NamedTuple):
    """The record of one run, with its command's name and its whole command line."""

    command: str
    line: str
    record: Row


def design_section(runs: Sequence[Run]) -> Section:
    """Show the results of finished comparisons and searches."""
    section = Section("Comparisons and searches")
    finished = [
        run for run in runs if run.command in COMMANDS and run.record["state"] == "finished"
    ]
    results = [(run, run.record["result"]) for run in finished if not _is_unbounded(run)]
    section.content += notes(
        f"The result of `{run.line}` is unknown. Release 0.1.0 could miss rare errors, so run it "
        "again."
        for run in filter(_is_unbounded, finished)
    )
    if any(run.command != "compare" for run, _ in results):  # That has its own among its notes.
        section.content += notes([SNR_MEANING])
    if pairs := [result for _, result in results if isinstance(result, dict)]:
        remarks = list(dict.fromkeys(note for pair in pairs for note in pair["notes"]))
        section.content.append(to_html(Rows(pairs, COMPARISON_COLUMNS, "Pairs", remarks)))
    for run, result in results:
        if isinstance(result, list):
            roles = (
                "In each row the first code is the one found, and the second a published one."
                if run.command == "sttc search"
                else "In each row the first code is yours, and the second that of the row."
            )
            ranking = to_html(Rows(result, RANKING_COLUMNS, notes=[roles]))
            section.content += [tag("h3", tag("code", run.line)), ranking]
    return section


def _is_unbounded(run: Run) -> bool:
    """Whether its gains come from the estimator that drew the channel's direction uniformly."""
    return run.record["versions"]["mimo"] == "0.1.0" and "--rule paper" not in run.line


def runs_section(runs: Sequence[Run]) -> Section:
    """List the commands that filled the folder, and what they ran on."""
    if not runs:
        return Section("Runs")
    rows = [
        {**run.record, **run.record["placement"], "line": run.line}
        | {"started": run.record["started"][:19].replace("T", " ")}
        for run in runs
    ]
    listed = to_html(Rows(rows, RUN_COLUMNS))
    machines = dict.fromkeys(
        "Driver: {system} on {machine}, {cores} cores.".format_map(row["hardware"]) for row in rows
    )
    versions = sorted({" ".join(pair) for row in rows for pair in row["versions"].items()})
    return Section(
        "Runs",
        [
            listed if len(rows) <= MOST_UNFOLDED else folded(f"All {len(rows):,} runs", listed),
            *notes([" ".join([*machines, f"Versions: {', '.join(versions)}."])]),
        ],
    )
