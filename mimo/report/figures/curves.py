"""Error rates against the SNR or a setting, or the SNR needed against a setting, as a figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import bounded_remark, is_coded
from mimo.report.figures import axes as frames
from mimo.report.figures import printing
from mimo.report.figures.axes import Axis
from mimo.report.figures.overlays import Overlay
from mimo.report.figures.placement import add_legend, name_points
from mimo.report.names import point_names
from mimo.report.sweeps import TIME, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Values = NDArray[np.float64]

MOST_CURVES = 24
MOST_MARKERS = 25
LONGEST_BESIDE = 16
NO_ERRORS: dict[str, Any] = {"marker": "v", "linestyle": "", "markersize": 4.6, "mfc": "white"}
UNKNOWN: dict[str, Any] = {"marker": "$?$", "linestyle": "", "markersize": 5.5, "mew": 0.2}
HOLLOW: dict[str, Any] = {"linestyle": "", "mfc": "white"}
MARKS = {
    "no errors seen": NO_ERRORS,
    "rate unknown": UNKNOWN,
    "SNR not found": UNKNOWN,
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
        sweep: What the curves are the lines of, if the horizontal axis is not the SNR.
    """

    rates: Sequence[Rate]
    width: float
    height: float
    axis: Axis = "snr"
    title: str = ""
    floor: float | None = None
    intervals: bool = True
    sweep: Sweep | None = None

    @property
    def shows_rates(self) -> bool:
        return not (self.sweep and self.sweep.target)


def require_one_figure(curves: Sequence[Curve], sweep: Sweep | None = None) -> None:
    """Refuse more curves than a reader could tell apart."""
    if len(curves) > MOST_CURVES:
        by_snr = "There is one for each SNR, so give --snr or --target. "
        raise SpecError(
            f"That is {len(curves)} curves, and a figure holds {MOST_CURVES}. "
            f"{by_snr if sweep and not sweep.target else ''}Name the ones to draw, or narrow them "
            "with --where. `mimo show --brief` lists them."
        )


def draw_curves(
    names: Mapping[Curve, str], layout: Layout, overlays: Sequence[Overlay] = ()
) -> "Figure":
    """Draw curves of one SNR convention. Their names must be ready for matplotlib."""
    from matplotlib.lines import Line2D

    figure, panels = printing.new_figure(len(layout.rates), layout.width, layout.height)
    looks = _styles(names, layout.sweep)
    entries = [(Line2D([], [], **looks[c]), _with_remarks(names[c], c, layout)) for c in names]
    by_label = {overlay.label: overlay for overlay in overlays}  # One may be in several panels.
    styles = {label: _overlay_style(at, each) for at, (label, each) in enumerate(by_label.items())}
    entries += [(Line2D([], [], **style), label) for label, style in styles.items()]
    marks: set[str] = set()
    for axes, rate in zip(panels, layout.rates, strict=True):
        marks |= _draw_panel(axes, looks, rate, layout)
        for overlay in overlays:
            if overlay.rate == rate:
                style = styles[overlay.label]
                shift = overlay.ebn0_minus_snr_db if layout.axis == "ebn0" else 0
                axes.plot(overlay.snr_db + shift, overlay.values, scalex=False, **style)
    entries += [(Line2D([], [], color="black", **MARKS[m]), m) for m in MARKS if m in marks]
    if layout.title:
        figure.suptitle(layout.title, fontsize=9.5)
    frames.make_room_for_names(panels[0])
    add_legend(figure, entries, may_stretch=not layout.floor)
    return figure


def _styles(names: Mapping[Curve, str], sweep: Sweep | None) -> dict[Curve, dict[str, Any]]:
    subjects, _, variants = zip(*(name.partition(" (") for name in names.values()), strict=True)
    styles = dict(zip(names, printing.line_styles(subjects, variants), strict=True))
    for curve in styles if sweep else ():
        if _is_level(curve, sweep):
            styles[curve] |= {"marker": ""}
        elif sweep and (frames.is_categorical(sweep) or len(curve.points) == 1):
            # Only dashes would tell these apart, and there is no line.
            marker = printing.line_style(list(styles).index(curve))["marker"]
            styles[curve] |= {"linestyle": "", "marker": marker, "markersize": 4.6}
    return styles


def _is_level(curve: Curve, sweep: Sweep | None) -> bool:
    return sweep is not None and curve.points[0][sweep.x] is None


def _with_remarks(name: str, curve: Curve, layout: Layout) -> str:
    """A long name is already wrapped to the figure's width, so its remark goes below it."""
    remark = bounded_remark(curve)
    if "mean_of" in curve.settings:
        count = f" of {curve.settings['mean_of']}" if curve.settings["mean_of"] else ""
        remark += f" (mean{' and range' * layout.intervals}{count})"
    return f"{name}\n{remark.strip()}" if remark and len(name) > LONGEST_BESIDE else name + remark


def _draw_panel(
    axes: "Axes", styles: Mapping[Curve, dict[str, Any]], rate: Rate, layout: Layout
) -> set[str]:
    """Draw the curves and frame them, and return which `MARKS` they needed."""
    sweep, marks, bounds = layout.sweep, set[str](), list[float]()
    if layout.shows_rates:
        printing.use_rate_axis(axes)
    feet: dict[float, list[dict[str, Any]]] = {}
    named: list[tuple[str, tuple[float, float], str]] = []
    for number, (curve, style) in enumerate(styles.items()):
        x, value, low, high = _coordinates(curve, rate, layout, number / len(styles))
        seen = value > 0 if layout.shows_rates else np.isfinite(value)
        clear, unknown = ~seen & (value == 0), np.isnan(value)
        bounded = seen & np.array([bool(point.get("bounded_frames")) for point in curve.points])
        _draw_line(axes, x, np.where(seen, value, np.nan), bounded, style)
        if layout.intervals:
            _draw_intervals(axes, x, low, high, seen & np.isfinite(low + high), style)
        if sweep and sweep.x == TIME:
            points = zip(point_names(curve), x, value, seen, strict=True)
            named += [(text, (at, y), style["color"]) for text, at, y, on in points if text and on]
        for at in x[clear]:
            feet.setdefault(at, []).append({"color": style["color"], **NO_ERRORS})
        if unknown.any():  # Along the foot of the axes, where a mark's height says nothing.
            foot = np.full(unknown.sum(), 0.04 + 0.04 * (number % 4))
            look = {"color": style["color"], "transform": axes.get_xaxis_transform(), **UNKNOWN}
            axes.plot(x[unknown], foot, **look)
        bounds += high[clear & np.isfinite(high)].tolist()
        needed = (clear, unknown & layout.shows_rates, unknown & (not layout.shows_rates), bounded)
        marks |= {mark for mark, at in zip(MARKS, needed, strict=True) if at.any()}
    _mark_no_errors(axes, feet)

    if sweep:
        frames.frame_setting(axes, sweep)
    else:
        frames.frame_snr(axes, layout.axis, next(iter(styles)).traits["snr_convention"])
    are_coded = all(map(is_coded, styles))
    if sweep and sweep.target:
        frames.frame_needed(axes, sweep, layout.axis, are_coded)
    else:
        frames.frame_rate(axes, rate, layout.floor, bounds, are_coded)
    if sweep and (snr_db := sweep.whole.settings.get("snr_db")) is not None:
        axes.set_ylabel(f"{axes.get_ylabel()} at an SNR of {snr_db:g} dB")
    name_points(axes, named)
    return marks


def _coordinates(curve: Curve, rate: Rate, layout: Layout, share: float) -> Sequence[Values]:
    """Each point's x and y, and the ends of its interval. `share` is the curve's place in all."""
    sweep, decibels = layout.sweep, f"{layout.axis}_db"
    y = rate if layout.shows_rates else "snr_db"
    heights = np.array([curve.column(y + end) for end in ("", "_low", "_high")])
    if not sweep:
        return np.array(curve.column(decibels)), *heights
    if sweep.target:
        heights += np.array(curve.column(decibels)) - heights[0]
    places = frames.positions(sweep)
    if _is_level(curve, sweep):
        beyond = 0.4 * frames.is_categorical(sweep)
        ends = [min(places.values()) - beyond, max(places.values()) + beyond]
        return np.array(ends), *heights.repeat(2, 1)
    aside = 0.5 * (share + 0.5 / len(sweep.lines) - 0.5) if frames.is_categorical(sweep) else 0
    return np.array([places[point[sweep.x]] + aside for point in curve.points]), *heights


def _draw_line(axes: "Axes", x: Values, y: Values, bounded: Any, style: dict[str, Any]) -> None:
    is_marked = np.arange(len(x)) % math.ceil(len(x) / MOST_MARKERS) == 0
    axes.plot(x, y, markevery=list(np.isfinite(y) & is_marked), **style)
    axes.plot(x[bounded], y[bounded], **style | HOLLOW)


def _draw_intervals(
    axes: "Axes", x: Values, low: Values, high: Values, known: Any, style: dict[str, Any]
) -> None:
    colour, banded = style["color"], known & bool(style["linestyle"])
    axes.fill_between(x, low, high, where=list(banded), color=colour, alpha=0.16, linewidth=0)
    # A band needs two neighbours, so a point on its own gets a bar.
    alone = known & ~np.r_[False, banded[:-1]] & ~np.r_[banded[1:], False]
    axes.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.4, linewidth=2)


def _mark_no_errors(axes: "Axes", feet: Mapping[float, Sequence[dict[str, Any]]]) -> None:
    """On the horizontal axis itself, so that no measured rate lies below such a mark."""
    from matplotlib.markers import MarkerStyle
    from matplotlib.transforms import Affine2D

    for x, looks in feet.items():
        for number, look in enumerate(looks):
            aside = Affine2D().translate(0.7 * (number - (len(looks) - 1) / 2), 0)
            look = look | {"marker": MarkerStyle(look["marker"], transform=aside), "zorder": 4}
            axes.plot([x], [0], transform=axes.get_xaxis_transform(), clip_on=False, **look)


def _overlay_style(number: int, overlay: Overlay) -> dict[str, Any]:
    if overlay.is_measured:
        marker = "+x12"[number % 4]
        line = {"color": "black", "linestyle": ":", "linewidth": 0.6, "zorder": 3}
        return line | {"marker": marker, "markersize": 6.5}
    dash = OVERLAY_DASHES[number % len(OVERLAY_DASHES)]
    return {"color": "black", "linewidth": 0.7, "linestyle": dash, "zorder": 3}
