"""Tables of results in LaTeX. They need the booktabs package, and go inside a table float."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from mimo.batch.job import Row
from mimo.report.analysis import reach
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import caveats, heading
from mimo.report.result import format_value
from mimo.report.selection import group, tell_apart

CURVES_ACROSS = 4  # As many as fit the width of a page.
SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*`"},  # After \\ or in ligatures, they act.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def escape(text: str) -> str:
    r"""Users' text as LaTeX must get it to print it unchanged.

    Example:
        >>> print(escape("my_code --50% [a]"))
        my\_code -{}-50\% {[}a{]}
    """
    escaped = "".join(SPECIAL.get(letter, letter) for letter in format_value("", text))
    return re.sub(r"-(?=-)", "-{}", escaped)


def to_latex(labels: Mapping[Curve, str], rate: Rate, target: float | None) -> bytes:
    """For each link, one rate by SNR and curve, or the SNR that each curve needs for a target."""
    parts = ["% Written by mimo export. Needs \\usepackage{booktabs}."]
    for title, curves in group(labels, heading).items():
        names = tell_apart({curve: labels[curve] for curve in curves})
        if target is None:
            tables = list(_rate_tables(names, rate))
            meaning = (
                f"{rate.upper()} with the ends of its 95\\% interval; "
                "$<$ marks an upper bound, where no error was seen."
            )
        else:
            tables = [_target_table(names, rate, target)]
            meaning = "Intervals are at 95\\%; a dash marks what the points do not show."
        notes = " ".join([escape(title), meaning, *map(escape, caveats(curves))])
        parts += [*tables, f"\\smallskip{{\\noindent\\footnotesize {notes}\\par}}\\medskip"]
    return ("\n\n".join(parts) + "\n").encode()


def _rate_tables(names: Mapping[Curve, str], rate: Rate) -> Iterator[str]:
    curves = list(names)
    for first in range(0, len(curves), CURVES_ACROSS):
        some = curves[first : first + CURVES_ACROSS]
        cells = [{point["snr_db"]: _rate(point, rate) for point in each.points} for each in some]
        rows = [
            [f"${snr_db:g}$", *(column.get(snr_db, "--") for column in cells)]
            for snr_db in sorted(set().union(*cells))
        ]
        yield _tabular("r", ["SNR (dB)", *(escape(names[each]) for each in some)], rows)


def _target_table(names: Mapping[Curve, str], rate: Rate, target: float) -> str:
    rows = []
    for curve, name in names.items():
        found = reach(curve.points, target, rate)
        middle, low, high = (
            "--" if math.isnan(found[key]) else f"${found[key]:.2f}$"
            for key in ("snr_db", "snr_db_low", "snr_db_high")
        )
        rows.append([escape(name), middle, low, high])
    scale, power = _power_of_ten(target)
    factor = "" if math.isclose(target, scale) else f"{target / scale:g}\\times"
    head = ["Curve", f"SNR (dB) for {rate.upper()} ${factor}{power}$", "Low", "High"]
    return _tabular("l", head, rows)


def _rate(point: Row, rate: Rate) -> str:
    value, low, high = point[rate], point[f"{rate}_low"], point[f"{rate}_high"]
    if not value and high is None:
        return "--"
    scale, power = _power_of_ten(value or high)
    if not value:
        return f"${{<}}{math.ceil(10 * high / scale) / 10}\\times{power}$"
    ends = ""
    if high is not None:
        ends = f"^{{+{(high - value) / scale:.2f}}}_{{-{(value - low) / scale:.2f}}}"
    return f"${value / scale:.2f}{ends}\\times{power}$"


def _power_of_ten(value: float) -> tuple[float, str]:
    exponent = int(f"{value:.2e}".partition("e")[2])
    return 10.0**exponent, f"10^{{{exponent}}}"


def _tabular(first_column: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head_line, *lines = (" & ".join(row) + r" \\" for row in [head, *rows])
    return "\n".join(
        [
            r"\noindent{\renewcommand{\arraystretch}{1.25}%",
            f"\\begin{{tabular}}{{{first_column}{'c' * (len(head) - 1)}}}",
            *[r"\toprule", head_line, r"\midrule", *lines, r"\bottomrule"],
            r"\end{tabular}}",
        ]
    )
