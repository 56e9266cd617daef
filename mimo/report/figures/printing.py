"""What all figures share: a style for print, users' text, and repeatable files."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mimo.errors import SpecError
from mimo.report.table import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMN_INCHES, PAGE_INCHES = 3.5, 7.16  # Of an IEEE paper.
CHARACTERS_PER_INCH = 16

# Safe for colour-blind readers, and dark and light in turn. In greyscale the marker and the dash
# tell curves apart: their cycles have coprime lengths, so no pair repeats.
COLOURS = ("#004488", "#e06c00", "#00684a", "#cc79a7", "#882255", "#3d9fd6", "#3b3b3b", "#b89b00")
MARKERS = "os^DPX<>*hp"  # The downward triangle is kept for points with no errors.
DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)))

STYLE: dict[Any, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "mathtext.fontset": "stix",
    "text.usetex": False,
    "text.parse_math": True,
    "axes.titlesize": 9.5,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#d6d6d6",
    "grid.linewidth": 0.45,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "lines.markeredgewidth": 0.7,
    "legend.fontsize": 8,
    "legend.borderaxespad": 0.8,
    "legend.handlelength": 3,
    "legend.labelspacing": 0.3,
    "legend.edgecolor": "#d6d6d6",
    "legend.fancybox": False,
    "legend.framealpha": 1,
    "patch.linewidth": 0.5,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "mimo",
}
WITHOUT_DATE: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}

log = logging.getLogger(__name__)


@contextmanager
def styled() -> Iterator[None]:
    """Draw and render within this. The user's own matplotlib settings come back afterwards."""
    import matplotlib

    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        yield
    no_glyph = "The figure's fonts lack some letters of a label. Give another with --label."
    texts = (str(warning.message) for warning in caught)
    for text in dict.fromkeys(no_glyph if text.startswith("Glyph") else text for text in texts):
        log.warning("%s", text)


def new_figure(panels: int, width: float, height: float) -> tuple["Figure", list["Axes"]]:
    """Panels side by side, in inches. It is made without pyplot, so it needs no display."""
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def line_style(number: int) -> dict[str, Any]:
    """The colour, marker and dash of a figure's curve."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number % len(DASHES)],
    }


def line_styles(subjects: Sequence[str], variants: Sequence[str]) -> list[dict[str, Any]]:
    """Styles for curves. Where they can, colour and marker show the subject and dashes the rest."""
    kinds, others = (list(dict.fromkeys(each)) for each in (subjects, variants))
    pairs = list(zip(subjects, variants, strict=True))
    is_grid = 1 < len(kinds) < len(pairs) == len(set(pairs))
    if not is_grid or len(kinds) > len(COLOURS) or len(others) > len(DASHES):
        return list(map(line_style, range(len(pairs))))
    return [line_style(kinds.index(a)) | {"linestyle": DASHES[others.index(b)]} for a, b in pairs]


def use_rate_axis(axes: "Axes") -> None:
    """Make the vertical axis logarithmic, with faint lines within each decade."""
    from matplotlib.ticker import LogLocator

    axes.set_yscale("log", nonpositive="clip")
    axes.yaxis.set_major_locator(LogLocator(numticks=13))
    axes.yaxis.set_minor_locator(LogLocator(subs="auto", numticks=13))
    axes.tick_params(which="minor", labelleft=False)
    axes.grid(which="minor", axis="y", color="#efefef", linewidth=0.35)


def literal(text: str, inches: float) -> str:
    """Users' text as matplotlib must get it to draw it unchanged, wrapped to a width.

    Example:
        >>> print(literal("costs $5 or $6", 3))
        costs \\$5 or \\$6
    """
    width = int(inches * CHARACTERS_PER_INCH)
    lines = textwrap.wrap(format_value("", text), width, max_lines=4, placeholder=" ...")
    return "\n".join(lines).replace("$", r"\$")


def formula(text: str, inches: float) -> str:
    """Like `literal`, for text whose dollar signs enclose mathematics, which cannot be wrapped."""
    from matplotlib.mathtext import MathTextParser

    if "$" not in text:
        return literal(text, inches)
    try:
        MathTextParser("path").parse(text)
    except ValueError as error:
        reason = str(error).strip().splitlines()[-1]
        raise SpecError(f"Cannot typeset {text!r}: {reason}. Correct it, or drop --math.") from None
    return text


def render(figure: "Figure", kind: str) -> bytes:
    """A figure as "pdf", "svg" or "png". Equal figures give equal bytes."""
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata=WITHOUT_DATE[kind])
    return content.getvalue()
