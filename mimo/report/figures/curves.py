"""Error rates against SNR, as a figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mimo.errors import SpecError
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import bounded_remark
from mimo.report.figures import printing
from mimo.report.figures.overlays import Overlay
from mimo.report.selection import group, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Axis = Literal["snr", "ebn0"]

MOST_CURVES = 24
MOST_MARKERS = 25
LONGEST_BESIDE = 16
RATE_NAMES = {"ber": "Bit error rate", "fer": "Frame error rate", "ser": "Symbol error rate"}
AXIS_NAMES = {
    ("snr", "receive"): "SNR per receive antenna (dB)",
    ("snr", "transmit"): "Transmit SNR (dB)",
    ("snr", "detnet"): "SNR in the DetNet convention (dB)",
    ("ebn0", "receive"): "$E_b/N_0$ per receive antenna (dB)",
    ("ebn0", "transmit"): "Transmit $E_b/N_0$ (dB)",
    ("ebn0", "detnet"): "$E_b/N_0$ per receive antenna, in each draw (dB)",
}
UPPER_BOUND: dict[str, Any] = {"marker": "v", "linestyle": "", "markersize": 4.6, "mfc": "none"}
UNKNOWN: dict[str, Any] = {"marker": "$?$", "linestyle": "", "markersize": 5.5, "mew": 0.2}
HOLLOW: dict[str, Any] = {"linestyle": "", "mfc": "white"}
MARKS = {
    "no errors: upper bound": UPPER_BOUND,
    "rate unknown": UNKNOWN,
    "hollow: the search ran out of nodes": HOLLOW | {"marker": "o"},
}
OVERLAY_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (6, 2, 1, 2, 1, 2)))


@dataclass(frozen=True)
class Layout:
    """How curves are drawn.

    Attributes:
        rates: A panel for each.
        title: Text above the panels, ready for matplotlib.
        width: In inches, as is the height.
        floor: The lowest rate shown. By default, the decade below the lowest point.
    """

    rates: Sequence[Rate]
    width: float
    height: float
    axis: Axis = "snr"
    title: str = ""
    floor: float | None = None
    intervals: bool = True


def require_one_figure(curves: Sequence[Curve]) -> None:
    """Refuse curves that one pair of axes cannot show truthfully."""
    conventions = group(curves, lambda curve: curve.traits["snr_convention"])
    if len(conventions) > 1:
        sides = "; ".join(
            f"{name!r} for {listing(curve.label for curve in same)}"
            for name, same in conventions.items()
        )
        raise SpecError(
            f"These curves measure SNR in different ways, so they cannot share an axis: {sides}. "
            f"Name the curves to draw, or add --where snr_convention={next(iter(conventions))}."
        )
    if len(curves) > MOST_CURVES:
        raise SpecError(
            f"That is {len(curves)} curves, and a figure holds {MOST_CURVES}. Name the ones to "
            "draw, or narrow them with --where. `mimo show --brief` lists them."
        )


def draw_curves(
    names: Mapping[Curve, str], layout: Layout, overlays: Sequence[Overlay] = ()
) -> "Figure":
    """Draw curves of one SNR convention. Their names must be ready for matplotlib."""
    from matplotlib.lines import Line2D

    figure, panels = printing.new_figure(len(layout.rates), layout.width, layout.height)
    entries = [
        (Line2D([], [], **printing.line_style(number)), _with_remark(name, curve))
        for number, (curve, name) in enumerate(names.items())
    ]
    by_label = {overlay.label: overlay for overlay in overlays}  # One may be in several panels.
    styles = {label: _overlay_style(at, each) for at, (label, each) in enumerate(by_label.items())}
    entries += [(Line2D([], [], **style), label) for label, style in styles.items()]
    marks: set[str] = set()
    for axes, rate in zip(panels, layout.rates, strict=True):
        printing.use_rate_axis(axes)
        for number, curve in enumerate(names):
            marks |= _draw_curve(axes, curve, rate, layout, number)
        _frame(axes, rate, layout, next(iter(names)).traits["snr_convention"])
        for overlay in overlays:
            if overlay.rate == rate:
                style = styles[overlay.label]
                shift = overlay.ebn0_minus_snr_db if layout.axis == "ebn0" else 0
                axes.plot(overlay.snr_db + shift, overlay.values, scalex=False, **style)
    entries += [(Line2D([], [], color="black", **MARKS[m]), m) for m in MARKS if m in marks]
    if layout.title:
        figure.suptitle(layout.title, fontsize=9.5)
    printing.add_legend(figure, entries)
    return figure


def _with_remark(name: str, curve: Curve) -> str:
    """A long name is already wrapped to the figure's width, so its remark goes below it."""
    remark = bounded_remark(curve)
    return f"{name}\n{remark.strip()}" if remark and len(name) > LONGEST_BESIDE else name + remark


def _draw_curve(axes: "Axes", curve: Curve, rate: Rate, layout: Layout, number: int) -> set[str]:
    """Draw one curve, and return which `MARKS` it needed."""
    x, value, low, high = (
        np.array(curve.column(name))
        for name in (f"{layout.axis}_db", rate, f"{rate}_low", f"{rate}_high")
    )
    seen, bound, unknown = value > 0, (value == 0) & np.isfinite(high), np.isnan(value)
    bounded = seen & np.array([bool(point.get("bounded_frames")) for point in curve.points])
    is_marked = np.arange(len(x)) % math.ceil(len(x) / MOST_MARKERS) == 0
    style = printing.line_style(number)
    colour = style["color"]

    axes.plot(x, np.where(seen, value, np.nan), markevery=list(seen & is_marked), **style)
    axes.plot(x[bounded], value[bounded], **style | HOLLOW)
    axes.plot(x[bound], high[bound], color=colour, **UPPER_BOUND)
    if unknown.any():  # Along the foot of the axes, where a mark's height says nothing.
        foot = np.full(unknown.sum(), 0.03 + 0.04 * (number % 4))
        axes.plot(x[unknown], foot, color=colour, transform=axes.get_xaxis_transform(), **UNKNOWN)
    if layout.intervals:
        axes.fill_between(x, low, high, where=list(seen), color=colour, alpha=0.16, linewidth=0)
        # A band needs two neighbours, so a point on its own gets a bar.
        alone = seen & ~np.r_[False, seen[:-1]] & ~np.r_[seen[1:], False]
        axes.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.4, linewidth=2)
    return {mark for mark, at in zip(MARKS, (bound, unknown, bounded), strict=True) if at.any()}


def _frame(axes: "Axes", rate: Rate, layout: Layout, convention: str) -> None:
    """Label the axes, and fit them to the points: bands and overlays may run off the edge."""
    from matplotlib.ticker import MaxNLocator

    lines = [line for line in axes.lines if line.get_transform() is axes.transData]
    heights = np.concatenate([np.asarray(line.get_ydata(), float) for line in lines])
    heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
    if layout.floor and layout.floor >= heights.max():
        raise SpecError(
            f"--floor {layout.floor:g} would hide every point: the highest {rate.upper()} is "
            f"{heights.max():.2g}. Lower it."
        )
    top = min(10.0 ** math.ceil(math.log10(heights.max() * 1.05)), 1.25)
    bottom = layout.floor or 10.0 ** math.floor(math.log10(heights.min() / 1.05))
    axes.set_ylim(bottom, max(top, min(10 * bottom, 1.25)))
    axes.margins(x=0.025)
    axes.set_xlim(axes.get_xlim())
    axes.xaxis.set_major_locator(MaxNLocator(9, steps=[1, 2, 4, 5, 10]))
    axes.set_ylabel(RATE_NAMES[rate])
    own = f"{layout.axis}_db, convention: {printing.literal(convention, 2)}"
    axes.set_xlabel(AXIS_NAMES.get((layout.axis, convention), own))


def _overlay_style(number: int, overlay: Overlay) -> dict[str, Any]:
    if overlay.is_measured:
        marker = "+x12"[number % 4]
        line = {"color": "black", "linestyle": ":", "linewidth": 0.6, "zorder": 3}
        return line | {"marker": marker, "markersize": 6.5}
    dash = OVERLAY_DASHES[number % len(OVERLAY_DASHES)]
    return {"color": "black", "linewidth": 0.7, "linestyle": dash, "zorder": 3}
