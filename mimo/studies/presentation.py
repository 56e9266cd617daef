"""The commands that present stored results. They compute nothing, and are safe beside a run."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, Unpack

from pydantic import Field

from mimo.batch.storage.folder import Folder
from mimo.errors import SpecError
from mimo.link.snr import expand_snr
from mimo.report.analysis import ALWAYS
from mimo.report.curves import Curve, Rate, open_results
from mimo.report.descriptions import bounded_remark, caveats, legend_label
from mimo.report.exports import TABLE_KINDS, OutputFile
from mimo.report.figures import printing
from mimo.report.figures.axes import Axis
from mimo.report.figures.curves import Layout, draw_curves, require_one_figure
from mimo.report.figures.overlays import Theory, notebook_overlays, theory_overlays
from mimo.report.latex import to_latex
from mimo.report.listing import list_curves, list_points, list_sweep, list_targets, list_vectors
from mimo.report.means import average
from mimo.report.names import for_readers, tell_apart
from mimo.report.page.document import build_page
from mimo.report.page.runs import Run
from mimo.report.printed import printed_sweep, printed_tables
from mimo.report.result import Result, Rows
from mimo.report.selection import (
    at_snrs,
    column_name,
    require_one_convention,
    require_rates,
    select,
)
from mimo.report.sweeps import Sweep, sweep
from mimo.studies.framework.arguments import Fraction, Location, Many, Snr, as_list
from mimo.studies.framework.records import read_records
from mimo.studies.framework.study import EACH_TIME, checked, stop_if_dry_run
from mimo.studies.framework.study_steps import recorded_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Inches = Annotated[float, Field(ge=2, le=20)]
SNR_AXES: dict[str, Axis] = {"snr": "snr", "snr_db": "snr", "ebn0": "ebn0", "ebn0_db": "ebn0"}

log = logging.getLogger(__name__)


class Choice(TypedDict, total=False):
    """Which stored results are meant.

    Args:
        where: Keep the curves with this trait, such as rx=2 or estimator=fade. Repeat it to add
            conditions, or further values of one trait.
        snr: Keep only these SNRs, in dB: 10, 5,10,20, 8:13 or 0:2:24.
        x: Join the curves along a setting instead of the SNR: rx, rx_correlation, csi_error,
            pilots, doppler, rician_k, k, layers, passes, code_rate, ldpc_n or any other; or time,
            for the time a vector.
        mean_over: Replace curves that differ only in this column, such as training_seed, by
            their mean and range.
        all_versions: Keep the earlier versions of edited detectors too.
        out: The results folder, or s3://bucket/name. MIMO_OUT replaces the default.
    """

    where: Many[str]
    snr: Snr
    x: str
    mean_over: Many[str]
    all_versions: bool
    out: Location


@dataclass(frozen=True)
class Written(Result):
    """The path or URI of a file that was written."""

    file: str

    def __str__(self) -> str:
        return f"Wrote {self.file}"


@dataclass(frozen=True)
class Plot(Written):
    """A figure's file, the names in its legend, and the matplotlib figure for further changes."""

    curves: list[str]
    figure: "Figure" = field(repr=False)

    def to_json(self) -> Any:
        """The file and the names."""
        return {"file": self.file, "curves": self.curves}

    def _repr_svg_(self) -> str:
        """In Jupyter, show the figure."""
        with printing.styled():
            return printing.render(self.figure, "svg").decode()


@checked
def show(
    curves: Many[str] = (),
    *,
    brief: bool = False,
    target: Fraction | None = None,
    rate: Rate | None = None,
    **choice: Unpack[Choice],
) -> Rows:
    """Print stored error rates with their 95% intervals, or the SNR needed for a target.

    Args:
        curves: Labels (* stands for any text), generators, detectors or curve ids. By default, all.
        brief: List the curves without their points.
        target: Print the SNR at which each curve reaches this rate.
        rate: The rate that --target means (default: ber).
    """
    if brief and target:
        raise SpecError("--brief and --target print different tables. Drop one of them.")
    if brief and choice["x"]:
        raise SpecError("--brief and --x print different tables. Drop one of them.")
    if rate and not target:
        raise SpecError(f"--rate {rate} says what --target means. Add a --target, or drop it.")
    labels = _choose(curves, (), [rate or "ber"], choice)
    if swept := _sweep(labels, (), rate or "ber", target, choice):
        return list_sweep(swept)
    if target:
        return list_targets(labels, target, rate or "ber")
    return list_curves(labels) if brief else list_points(labels)


@checked
def plot(
    curves: Many[str] = (),
    *,
    file: Location | None = None,
    rate: Many[Rate] = "ber",
    target: Fraction | None = None,
    axis: Axis = "snr",
    label: Many[str] = (),
    title: str = "",
    math: bool = False,
    theory: Many[Theory] = (),
    notebook: bool = False,
    intervals: bool = True,
    floor: Fraction | None = None,
    width: Inches | None = None,
    height: Inches = 2.8,
    **choice: Unpack[Choice],
) -> Plot:
    """Draw stored curves for a paper, with their 95% intervals.

    Args:
        curves: Labels (* stands for any text), generators, detectors or curve ids. By default, all.
        file: A .pdf, .svg or .png file (default: curves.pdf in the results folder).
        rate: The rate to draw. Repeat it for panels side by side.
        target: With --x, draw the SNR at which each curve reaches this rate.
        axis: The SNR, or Eb/N0.
        label: The text in the legend: one for each named curve, in the same order.
        title: Text above the figure.
        math: Typeset what stands between dollar signs in --label and --title.
        theory: Add the outage probability (FER), or the closed-form BER of maximum-ratio
            combining, zero forcing or Alamouti's code, on the links of the curves; or each
            trellis code's union bound.
        notebook: Add the BER that the KIT lecture notebook prints for DetNet and zero forcing.
        intervals: Shade the intervals.
        floor: The lowest rate on the axis.
        width: In inches (default: 3.5, one column of a paper; 7.16 for several panels).
        height: In inches, without slanted names or a legend that has to go below.
    """
    written = _output(file, choice["out"], "curves.pdf", printing.WITHOUT_DATE)
    rates = [rate] if isinstance(rate, str) else list(dict.fromkeys(rate))
    x = column_name(choice["x"] or "snr_db")
    axis, is_swept = SNR_AXES.get(x, axis) if choice["x"] else axis, x not in SNR_AXES
    for is_wrong, problem in (
        (not rates, "The list of rates is empty. Use ber, fer or ser."),
        (
            target and not is_swept,
            "--target needs a setting to draw against. Add one, as in --x rx.",
        ),
        (target and len(rates) > 1, "--target means one rate. Give --rate once."),
        (target and floor, "--floor is a rate, but --target draws SNRs. Drop one of them."),
        (
            is_swept and (theory or notebook),
            "--theory and --notebook are drawn against the SNR. Drop them, or --x.",
        ),
        (
            is_swept and axis != "snr" and not target,
            "With --x and no --target, no axis shows Eb/N0. Drop --axis.",
        ),
    ):
        if is_wrong:
            raise SpecError(problem)
    labels = _choose(curves, label, rates, choice, legend=True)
    if not labels:
        raise SpecError(
            f"{choice['out']} holds no curves yet. Run `mimo sttc simulate` or `detect`."
        )
    chosen = list(labels)
    require_one_convention(chosen)
    swept = _sweep(labels, label, rates[0], target, choice)
    if swept:
        names = swept.names(own_labels=bool(label))
    else:
        names = tell_apart(labels) if label else for_readers(labels)
    require_one_figure(list(names), swept)
    theories = [theory] if isinstance(theory, str) else dict.fromkeys(theory)
    overlays = [line for name in theories for line in theory_overlays(name, chosen, rates)]
    overlays += notebook_overlays(chosen, rates) if notebook else []

    width = width or (printing.COLUMN_INCHES if len(rates) == 1 else printing.PAGE_INCHES)
    with printing.styled():
        spell_title = printing.formula if math else printing.literal
        spell_name = spell_title if label else printing.literal
        layout = Layout(
            rates, width, height, axis, spell_title(title, width), floor, intervals, swept
        )
        legend = {curve: spell_name(name, width - 0.6) for curve, name in names.items()}
        figure = draw_curves(legend, layout, overlays)
        content = printing.render(figure, written.kind)
    for caveat in [*caveats(chosen), *(swept.gaps() if swept else ())]:
        log.info("%s", caveat)
    shown = [name + bounded_remark(curve) for curve, name in names.items()]
    return Plot(written.write(content), shown, figure)


@checked
def export(
    curves: Many[str] = (),
    *,
    file: Location | None = None,
    label: Many[str] = (),
    target: Fraction | None = None,
    rate: Rate | None = None,
    intervals: bool = True,
    **choice: Unpack[Choice],
) -> Written:
    """Write stored rates, or the SNR needed for a target, as CSV, for MATLAB, or as a LaTeX table.

    Args:
        curves: Labels (* stands for any text), generators, detectors or curve ids. By default, all.
        file: A .csv, .mat or .tex file (default: curves.csv in the results folder).
        label: The name to write: one for each named curve, in the same order.
        target: Write the SNR at which each curve reaches this rate.
        rate: The rate of a LaTeX table or of --target (default: ber).
        intervals: Give the intervals in a LaTeX table.
    """
    written = _output(file, choice["out"], "curves.csv", TABLE_KINDS)
    if rate and not target and written.kind != "tex":
        raise SpecError(f"A .{written.kind} file holds every rate. Drop --rate, or add a --target.")
    if not intervals and written.kind != "tex":
        raise SpecError(f"A .{written.kind} file holds every column. Drop --no-intervals.")
    rate = rate or "ber"
    labels = _choose(curves, label, [rate], choice)
    if not labels:
        log.warning("%s holds no curves yet, so the table is empty.", choice["out"])
    swept = _sweep(labels, label, rate, target, choice)
    if written.kind == "tex" and swept:
        return Written(written.write(to_latex(printed_sweep(swept, bool(label), intervals))))
    if written.kind == "tex":
        return Written(written.write(to_latex(*printed_tables(labels, rate, target, intervals))))
    for caveat in caveats(labels):
        log.info("%s", caveat)
    if swept:
        rows = list_sweep(swept) if written.kind == "csv" else list_vectors(swept.names())
    elif target:
        rows = list_targets(labels, target, rate)
    else:
        rows = list_points(labels) if written.kind == "csv" else list_vectors(labels)
    return Written(written.write_table(rows or Rows([], ALWAYS), "curves"))


@checked
def write_report(*, file: Location | None = None, out: Location = "results") -> Written:
    """Write one self-contained HTML page of all that a results folder holds, finished or not.

    Args:
        file: An .html file (default: report.html in the results folder).
        out: The results folder, or s3://bucket/name. MIMO_OUT replaces the default.
    """
    target = _output(file, out, "report.html", ("html", "htm"))
    stop_if_dry_run(EACH_TIME)
    folder = open_results(out)
    runs = [
        Run(step["command"], recorded_line(step, record), record)
        for _, step, record in read_records(folder)
    ]
    runs.sort(key=lambda run: run.record["started"])
    return Written(target.write(build_page(folder, runs).encode()))


def _choose(
    curves: Many[str], labels: Many[str], rates: list[Rate], choice: Choice, legend: bool = False
) -> dict[Curve, str]:
    """The curves and means that are asked for, with their labels or those for a `legend`."""
    stop_if_dry_run(EACH_TIME)
    over: list[str] = as_list(choice["mean_over"] or ())
    chosen = select(
        open_results(choice["out"]),
        as_list(curves),
        as_list(choice["where"] or ()),
        as_list(labels),
        bool(choice["all_versions"]),
        [column_name(name) for name in (*over, choice["x"] or "")],
    )
    require_rates(chosen, rates)
    if legend and not labels:
        chosen = {curve: legend_label(curve) for curve in chosen}
    if choice["snr"] is not None:
        chosen = at_snrs(chosen, expand_snr(choice["snr"]))
    return average(chosen, over, bool(labels)) if over and chosen else chosen


def _sweep(
    labels: Mapping[Curve, str], own: Many[str], rate: Rate, target: float | None, choice: Choice
) -> Sweep | None:
    if not labels or column_name(choice["x"] or "snr_db") in SNR_AXES:
        return None
    require_one_convention(labels)
    return sweep(labels, choice["x"], rate, target, bool(own))


def _output(file: Location | None, out: Location, name: str, kinds: Collection[str]) -> OutputFile:
    return OutputFile(Folder(out).uri(name) if file is None else file, kinds)
