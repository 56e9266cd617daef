"""The names, scales and limits of a figure's axes."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mimo.errors import SpecError
from mimo.link.outer_code import rate_text
from mimo.report.curves import Rate
from mimo.report.descriptions import in_units
from mimo.report.figures import printing
from mimo.report.selection import value_text
from mimo.report.sweeps import TIME, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Axis = Literal["snr", "ebn0"]

RATE_NAMES = {"ber": "Bit error rate", "fer": "Frame error rate", "ser": "Symbol error rate"}
SNR_NAMES = {
    ("snr", "receive"): "SNR per receive antenna (dB)",
    ("snr", "transmit"): "Transmit SNR (dB)",
    ("snr", "detnet"): "SNR in the DetNet convention (dB)",
    ("ebn0", "receive"): "$E_b/N_0$ per receive antenna (dB)",
    ("ebn0", "transmit"): "Transmit $E_b/N_0$ (dB)",
    ("ebn0", "detnet"): "$E_b/N_0$ per receive antenna, in each draw (dB)",
}
MOST_TICKS = 9


def snr_name(axis: Axis, convention: str) -> str:
    own = f"{axis}_db, convention: {printing.literal(convention, 2)}"
    return SNR_NAMES.get((axis, convention), own)


def frame_snr(axes: "Axes", axis: Axis, convention: str) -> None:
    """Fit the horizontal axis to the SNRs that are drawn so far."""
    from matplotlib.ticker import MaxNLocator

    axes.margins(x=0.025)
    axes.set_xlim(axes.get_xlim())
    axes.xaxis.set_major_locator(MaxNLocator(9, steps=[1, 2, 4, 5, 10]))
    axes.set_xlabel(snr_name(axis, convention))


def frame_rate(
    axes: "Axes", rate: Rate, floor: float | None, bounds: Sequence[float], is_coded: bool
) -> None:
    """Fit the vertical axis to the points, or if there are none to their upper `bounds`.

    Bands and overlays may run off the edge.
    """
    lines = [line for line in axes.lines if line.get_transform() is not axes.get_xaxis_transform()]
    heights = np.concatenate([np.asarray(line.get_ydata(), float) for line in lines])
    heights = heights[heights > 0] if (heights > 0).any() else np.array(bounds or [1])
    if floor and floor >= heights.max():
        raise SpecError(
            f"--floor {floor:g} would hide every point: the highest {rate.upper()} is "
            f"{heights.max():.2g}. Lower it."
        )
    top = min(10.0 ** math.ceil(math.log10(heights.max() * 1.15)), 1.25)
    bottom = floor or 10.0 ** math.floor(math.log10(heights.min() / 1.25))
    axes.set_ylim(bottom, max(top, min(10 * bottom, 1.25)))
    axes.set_ylabel("Block error rate" if is_coded and rate == "fer" else RATE_NAMES[rate])


def frame_needed(axes: "Axes", sweep: Sweep, axis: Axis, is_coded: bool) -> None:
    """Fit the vertical axis to the SNRs that a target needs."""
    digits, _, power = f"{sweep.target:.3e}".partition("e")
    factor = "" if float(digits) == 1 else rf"{float(digits):g}\times"
    name = snr_name(axis, sweep.whole.traits["snr_convention"])
    rate = "BLER" if is_coded and sweep.rate == "fer" else sweep.rate.upper()
    axes.set_ylabel(f"{name}\nneeded for {rate} ${factor}10^{{{int(power)}}}$")
    axes.margins(y=0.07)
    axes.set_ylim(axes.get_ylim())


def positions(sweep: Sweep) -> dict[Any, float]:
    """Where each value of the setting lies. Values that are not numbers stand side by side."""
    return {
        value: at if is_categorical(sweep) else in_units(sweep.x, value)
        for at, value in enumerate(sweep.places)
    }


def is_categorical(sweep: Sweep) -> bool:
    return any(isinstance(value, str | bool) for value in sweep.places)


def frame_setting(axes: "Axes", sweep: Sweep) -> None:
    """Name the horizontal axis, and make it logarithmic where that spaces the values better."""
    at = np.array(list(positions(sweep).values()), float)
    if is_categorical(sweep):
        texts = [str(v).upper() if sweep.x == "modulation" else str(v) for v in sweep.places]
        _name_categories(axes, texts)
        axes.set_xlim(-0.5, len(at) - 0.5)
        axes.grid(axis="x", visible=False)
    else:
        if sweep.x == TIME or _is_geometric(at):
            if at[0] > 0:
                axes.set_xscale("log")
            else:
                axes.set_xscale("symlog", linthresh=at[1], linscale=0.6)
        if sweep.x == TIME:
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(_some_minor_ticks if at[-1] < 30 * at[0] else "")
        elif len(at) <= MOST_TICKS and _are_apart(axes, at):
            axes.set_xticks(at, [_tick_text(sweep.x, value) for value in at.tolist()])
            axes.set_xticks([], minor=True)
        axes.margins(x=0.09 if sweep.x == TIME else 0.04)
        axes.set_xlim(axes.get_xlim())
    axes.set_xlabel(printing.literal(sweep.words, 4))


def _tick_text(setting: str, value: float) -> str:
    return rate_text(value) if setting == "code_rate" else value_text(value)


def _name_categories(axes: "Axes", texts: Sequence[str]) -> None:
    """Side by side if each fits in two lines with its words whole, and otherwise slanted."""
    inches = axes.bbox.width / axes.figure.dpi / len(texts)
    wrapped = [printing.literal(text, max(inches, 0.2)) for text in texts]
    pairs = zip(wrapped, texts, strict=True)
    if all(lines.count("\n") < 2 and lines.split() == text.split() for lines, text in pairs):
        axes.set_xticks(range(len(texts)), wrapped)
    else:
        slanted = [printing.literal(text, 1.8) for text in texts]
        axes.set_xticks(range(len(texts)), slanted, rotation=40, ha="right", rotation_mode="anchor")


def make_room_for_names(axes: "Axes") -> None:
    """Lengthen the figure by what slanted names take, which would otherwise squash the axes."""
    figure: Any = axes.figure
    if slanted := [name for name in axes.get_xticklabels() if name.get_rotation()]:
        tallest = max(name.get_window_extent().height for name in slanted)
        figure.set_figheight(figure.get_figheight() + tallest / figure.dpi)


def _some_minor_ticks(value: float, _: float) -> str:
    return f"{value:g}" if f"{value:.0e}"[0] in "25" else ""


def _is_geometric(at: Any) -> bool:
    positive = at[at > 0]
    if at[0] < 0 or len(positive) < 3 or positive[-1] < 8 * positive[0]:
        return False
    even, geometric = (np.diff(each) for each in (positive, np.log(positive)))
    return bool(geometric.max() / geometric.min() < even.max() / even.min())


def _are_apart(axes: "Axes", at: Any) -> bool:
    """Whether each value has room for a tick's label of its own."""
    places = axes.xaxis.get_transform().transform(at)
    return len(at) < 2 or bool(np.diff(places).min() > np.ptp(places) / 14)
