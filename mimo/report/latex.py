"""Tables in LaTeX. They need the booktabs package, and go inside a table float.

A table that is wider than the line shrinks to fit, if the document has loaded graphicx.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from mimo.report.result import Rows
from mimo.report.table import EXPONENT, MISSING, Column, Decibels, Estimate, format_value, spans

SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*`"},  # After \\ or in ligatures, they act.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{MICRO SIGN}": r"$\mu$",
}


def escape(text: str) -> str:
    r"""Users' text as LaTeX must get it to print it unchanged.

    Example:
        >>> print(escape("my_code --50% [a]"))
        my\_code -{}-50\% {[}a{]}
    """
    escaped = "".join(SPECIAL.get(letter, letter) for letter in format_value("", text))
    return re.sub(r"-(?=-)", "-{}", escaped)


def to_latex(*tables: Rows) -> bytes:
    """A file of tables, each with its title and notes below it in small print."""
    parts = [
        "% Written by mimo. Needs \\usepackage{booktabs}, and graphicx to shrink a wide table."
    ]
    for table in tables:
        parts.append(_tabular(table))
        if notes := escape(" ".join([table.title, *table.notes]).strip()):
            parts.append(f"\\smallskip{{\\noindent\\footnotesize {notes}\\par}}\\medskip")
    return ("\n\n".join(parts) + "\n").encode()


def _tabular(table: Rows) -> str:
    columns = table.layout
    alignment = "".join("l" if column.holds_text(table) else "r" for column in columns)
    upper = [
        rf"\multicolumn{{{len(places)}}}{{c}}{{{_powers(escape(over), '$')}}}"
        for over, places in spans(columns)
    ]
    head = filter(None, [upper, [escape(column.heading) for column in columns]])
    body = ([_cell(column, row) for column in columns] for row in table)
    return "\n".join(
        [
            r"\noindent{\renewcommand{\arraystretch}{1.25}\setlength{\tabcolsep}{4pt}\sbox0{%",
            f"\\begin{{tabular}}{{{alignment}}}",
            *[r"\toprule", *(" & ".join(cells) + r" \\" for cells in head)],
            *[r"\midrule", *(" & ".join(cells) + r" \\" for cells in body)],
            r"\bottomrule",
            r"\end{tabular}}%",
            r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\box0}}%",
            r"\fi\fi\usebox0}",
        ]
    )


def _cell(column: Column, row: Mapping[str, Any]) -> str:
    value, text = row.get(column.key), column.text(row)
    if text == MISSING and value != MISSING:
        return "--"
    if isinstance(value, Estimate) and value.value is not None:
        return _estimate(value.value, value.low, value.high)
    if isinstance(value, Decibels):
        above, below = value.high - value.value, value.value - value.low
        ends = "" if math.isnan(above + below) else f"^{{+{above:.2f}}}_{{-{below:.2f}}}"
        return f"${text}{ends}$"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "$" + _powers(text).replace(",", "{,}").replace("inf", r"\infty") + "$"
    return escape(text)


def _estimate(value: float, low: float | None, high: float | None) -> str:
    if not value and high is None:
        return "$0$"
    exponent = int(f"{value or high or 0:.2e}".partition("e")[2])
    scale, power, ends = 10.0**exponent, rf"\times10^{{{exponent}}}", ""
    if low is not None and high is not None:
        if not value:
            return rf"$0\;({{<}}{math.ceil(10 * high / scale) / 10}{power})$"
        ends = f"^{{+{(high - value) / scale:.2f}}}_{{-{(value - low) / scale:.2f}}}"
    return f"${value / scale:.2f}{ends}{power}$"


def _powers(text: str, fence: str = "") -> str:
    return EXPONENT.sub(lambda m: rf"{fence}{m[1]}\times10^{{{int(m[2])}}}{fence}", text)
