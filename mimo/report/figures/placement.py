"""Placing a legend, and the names of points, where they hide nothing."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.report.figures import printing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Entries = Sequence[tuple[Any, str]]
Places = NDArray[np.float64]  # Shape (count, 2), as shares of a panel's width and height.

COMPACT = {"fontsize": 7, "handlelength": 2.6, "handletextpad": 0.5, "columnspacing": 1}
COMPACT |= {"labelspacing": 0.2, "borderpad": 0.3}
LOOKS: tuple[dict[str, Any], ...] = ({}, COMPACT, COMPACT | {"ncols": 2}, COMPACT | {"ncols": 3})
MARGIN_POINTS = 4.5  # Clears a marker, and the ticks.
STRETCHES = (1, 1.12, 1.25, 1.4)
STEPS = 21
LINE_SPACING = 1.08  # The font's own leaves half a line empty.
# Where a name may stand beside its point, best first.
SIDES = ((1, 1), (-1, -1), (1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1))


def add_legend(figure: "Figure", entries: Entries, may_stretch: bool = False) -> None:
    """Put a legend in empty space: inside one panel, or spread over all, or else below them.

    Args:
        figure: With all else drawn.
        entries: Each handle with its text, ready for matplotlib.
        may_stretch: Whether the vertical axes may be lengthened to make room.
    """
    _lay_out(figure)
    panels, each = figure.axes, math.ceil(len(entries) / len(figure.axes))
    plans = [{axes: range(len(entries))} for axes in panels]
    starts = zip(panels, range(0, len(entries), each), strict=False)
    plans.append({axes: range(len(entries))[start : start + each] for axes, start in starts})
    drawn = {axes: _drawn(axes) for axes in panels}

    @cache
    def size(part: range, look: int) -> Places:
        return _size(figure, entries[part.start : part.stop], LOOKS[look])

    for stretch, look, plan in product(
        STRETCHES if may_stretch else STRETCHES[:1], range(len(LOOKS)), plans
    ):
        corners = [
            _room(axes, drawn[axes], size(part, look), stretch) for axes, part in plan.items()
        ]
        if all(corners):
            for axes in panels if stretch > 1 else ():
                lift, to_data = _lift(axes, stretch), axes.transAxes + axes.transData.inverted()
                axes.set_ylim(*to_data.transform([(0, -lift), (0, stretch - lift)])[:, 1])
            for (axes, part), corner in zip(plan.items(), corners, strict=True):
                own = entries[part.start : part.stop]
                _legend(axes, own, loc=corner, **LOOKS[look]).set_in_layout(False)
            return
    width = size(range(len(entries)), 0)[0]
    columns = min(max(int(figure.bbox.width / (width + 12)), 1), len(entries))
    legend = _legend(figure, entries, loc="outside lower center", ncols=columns, frameon=False)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def name_points(axes: "Axes", named: Sequence[tuple[str, tuple[float, float], str]]) -> None:
    """Write each text in its colour, on the side of its point where it hides least."""
    if named:
        _lay_out(axes.figure)
    for text, place, colour in named:
        taken = np.vstack(_drawn(axes))
        look: dict[str, Any] = {"textcoords": "offset points", "fontsize": 7, "color": colour}
        name = axes.annotate(printing.literal(text, 2), place, (0, 0), in_layout=False, **look)
        _move(name, min(SIDES, key=partial(_hidden, axes, taken, name)))


def _move(name: Any, side: tuple[int, int]) -> None:
    across, up = side
    name.set(ha=("center", "left", "right")[across], va=("center", "bottom", "top")[up])
    name.xyann = np.array(side) * (2.5 if across and up else 4.5)


def _hidden(axes: "Axes", taken: Places, name: Any, side: tuple[int, int]) -> float:
    _move(name, side)
    low, high = axes.transAxes.inverted().transform(name.get_window_extent().padded(1))
    is_inside = low.min() >= 0 and high.max() <= 1
    return float(((low <= taken) & (taken <= high)).all(1).sum()) if is_inside else math.inf


def _close_lines(artist: Any) -> None:
    from matplotlib.text import Text

    for text in artist.findobj(Text):
        if "\n" in text.get_text():
            text.set_linespacing(LINE_SPACING)


def _lay_out(figure: Any) -> None:
    _close_lines(figure)
    for axes in figure.axes:
        axes.autoscale_view()
    figure.get_layout_engine().execute(figure)


def _lift(axes: "Axes", stretch: float) -> float:
    """A rate's axis grows downwards, and any other upwards."""
    return stretch - 1 if axes.get_yscale() == "log" else 0


def _room(
    axes: "Axes", drawn: tuple[Places, Places], size: Places, stretch: float
) -> tuple[float, float] | None:
    moving, fixed = drawn
    taken = np.vstack([(moving + np.array([0, _lift(axes, stretch)])) / [1, stretch], fixed])
    margin = MARGIN_POINTS * axes.figure.dpi / 72 / np.array(axes.bbox.size)
    return _empty_corner(taken, size / axes.bbox.size, margin)


def _legend(owner: Any, entries: Entries, **placement: Any) -> Any:
    # Set afterwards, because matplotlib drops a label that starts with an underscore.
    legend = owner.legend([handle for handle, _ in entries], [" "] * len(entries), **placement)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)
    _close_lines(legend)
    return legend


def _size(figure: "Figure", entries: Entries, look: Any) -> NDArray[np.float64]:
    legend = _legend(figure, entries, **look)
    size = np.array(legend.get_window_extent().size)
    legend.remove()
    return size


def _drawn(axes: "Axes") -> tuple[Places, Places]:
    """Points along all that a panel shows: what moves with its vertical axis, and what does not."""
    found: dict[bool, list[Places]] = {True: [np.empty((0, 2))], False: [np.empty((0, 2))]}
    to_shares = axes.transAxes.inverted()
    for line in axes.lines:
        corners = (line.get_transform() + to_shares).transform(line.get_xydata())
        is_fixed = line.get_transform() is axes.get_xaxis_transform()
        found[is_fixed] += [corners, *(_along(corners) if line.get_linestyle() != "None" else ())]
    for band in axes.collections:
        for path in band.get_paths():
            found[False] += _along((band.get_transform() + to_shares).transform(path.vertices))
    for text in axes.texts:
        found[False] += _along(to_shares.transform(text.get_window_extent().corners()))
    return np.vstack(found[False]), np.vstack(found[True])


def _along(corners: Places) -> Iterator[Places]:
    # A band that reaches zero runs far below the axes.
    for start, end in pairwise(corners.clip(-3, 3)):
        if np.isfinite(length := np.hypot(*(end - start))):
            yield np.linspace(start, end, 2 + int(100 * length))


def _empty_corner(taken: Places, size: Places, margin: Places) -> tuple[float, float] | None:
    """The lower left corner of an empty box, as near to a corner of the panel as can be."""
    if (room := 1 - size - 2 * margin).min() < 0:
        return None
    steps = np.linspace(0, 1, STEPS)
    starts = steps[:, None, None] * room
    is_within = (starts <= taken) & (taken <= starts + size + 2 * margin)
    hidden = is_within[..., 0].astype(float) @ is_within[..., 1].T
    from_edge = np.minimum(steps, 1 - steps)
    cost = np.where(hidden, np.inf, from_edge[:, None] + from_edge).round(6)
    across, up = np.unravel_index(cost.argmin(), cost.shape)
    if hidden[across, up]:
        return None
    left, bottom = margin + room * steps[[across, up]]
    return float(left), float(bottom)
