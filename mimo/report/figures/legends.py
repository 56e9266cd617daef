"""Placing a legend where it hides nothing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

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


def add_legend(figure: "Figure", entries: Entries, may_stretch: bool = False) -> None:
    """Put a legend in empty space inside a panel, or else below the panels.

    Args:
        figure: With all else drawn.
        entries: Each handle with its text, ready for matplotlib.
        may_stretch: Whether the vertical axes may be lengthened to make room.
    """
    for axes in figure.axes:
        axes.autoscale_view()
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    sizes = [_size(figure, entries, look) for look in LOOKS]
    drawn = {axes: _drawn(axes) for axes in figure.axes}
    for stretch in STRETCHES if may_stretch else STRETCHES[:1]:
        for look, size in zip(LOOKS, sizes, strict=True):
            for axes, (moving, fixed) in drawn.items():
                # A rate's axis grows downwards, and any other upwards.
                lift = stretch - 1 if axes.get_yscale() == "log" else 0
                taken = np.vstack([(moving + np.array([0, lift])) / [1, stretch], fixed])
                margin = MARGIN_POINTS * figure.dpi / 72 / np.array(axes.bbox.size)
                if corner := _empty_corner(taken, size / axes.bbox.size, margin):
                    for each in figure.axes if stretch > 1 else ():
                        ends = [(0, -lift), (0, stretch - lift)]
                        to_data = each.transAxes + each.transData.inverted()
                        each.set_ylim(*to_data.transform(ends)[:, 1])
                    _legend(axes, entries, loc=corner, **look).set_in_layout(False)
                    return
    columns = min(max(int(figure.bbox.width / (sizes[0][0] + 12)), 1), len(entries))
    legend = _legend(figure, entries, loc="outside lower center", ncols=columns, frameon=False)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _legend(owner: Any, entries: Entries, **placement: Any) -> Any:
    # Set afterwards, because matplotlib drops a label that starts with an underscore.
    legend = owner.legend([handle for handle, _ in entries], [" "] * len(entries), **placement)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)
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
