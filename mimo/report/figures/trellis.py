"""A picture of one step of a trellis, drawn as the literature draws it."""

from pathlib import Path

from mimo.errors import SpecError
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.trellis import printed_trellis

FORMATS = ".pdf", ".png", ".svg"

_INCHES_A_STATE = 0.3


def draw_trellis(code: Code, path: Path) -> None:
    """Save the picture. Beside each state stands what the antennas send for input 0, 1, 2..."""
    if path.suffix.lower() not in FORMATS:
        raise SpecError(f"Cannot tell the format of {path}. End it in {', '.join(FORMATS)}.")
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    trellis, states = printed_trellis(code), range(code.states)
    labels = ["  ".join("".join(map(str, sent)) for sent in row) for row in trellis.output]
    height = max(_INCHES_A_STATE * code.states, 2.0)
    width = min(max(height / 2, 2.5), 8.0)
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.03, 1.03), ylim=(code.states - 0.7, -0.3))
    axes.set_axis_off()

    for symbol in range(code.psk):
        branches = [[(0, state), (1, trellis.next_state[state, symbol])] for state in states]
        colour = colormaps["tab10"](symbol)
        axes.add_collection(
            LineCollection(branches, color=colour, linewidth=0.9, label=str(symbol))
        )
    for state in states:
        axes.text(-0.06, state, labels[state], ha="right", va="center", family="monospace")
        axes.text(1.06, state, str(state), va="center")
    axes.plot([0, 1] * code.states, sorted([*states, *states]), "o", color="black", markersize=4)

    for heading, x, side in ("sent, by input", -0.06, "right"), ("state", 1.06, "left"):
        axes.annotate(
            heading,
            (x, 1),
            (0, 4),
            ("data", "axes fraction"),
            "offset points",
            ha=side,
            color="0.4",
        )
    axes.set_title(f"{code}, {PSK_NAMES[code.psk]}", pad=24, fontsize=11)
    axes.legend(title="input", ncols=4, frameon=False, loc="upper center", bbox_to_anchor=(0.5, 0))
    try:
        figure.savefig(path, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise SpecError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
