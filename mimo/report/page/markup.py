"""HTML in which text stays text: only what these functions return is left unescaped."""

import base64
import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from mimo.report.figures import printing
from mimo.report.result import Rows
from mimo.report.table import EXPONENT, MISSING, Column, format_value, spans

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_UNWRAPPED = 36


class Markup(str):
    """Text that is already HTML."""


class Headline(NamedTuple):
    """One figure for the top of the page: what it is, its value, and what to hold it against."""

    subject: str
    value: str
    context: str


@dataclass
class Section:
    """A part of the page. One without content is left out."""

    title: str
    content: list[str] = field(default_factory=list)
    headlines: list[Headline] = field(default_factory=list)


def join(*parts: str) -> Markup:
    """Run text and markup together."""
    return Markup(
        "".join(part if isinstance(part, Markup) else html.escape(part) for part in parts)
    )


def tag(name: str, /, *children: str, **attributes: str) -> Markup:
    """An element.

    Example:
        >>> tag("p", "1 < 2", tag("b", "!"), class_="note")
        '<p class="note">1 &lt; 2<b>!</b></p>'
    """
    opening = "".join(
        f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items() if value
    )
    closing = "" if name in ("img", "meta") else f"{join(*children)}</{name}>"
    return Markup(f"<{name}{opening}>{closing}" + ("\n" if name in ("tr", "section") else ""))


def notes(lines: Iterable[str]) -> list[str]:
    """Small print."""
    return [tag("p", line, class_="note") for line in lines]


def folded(summary: str, *content: str) -> Markup:
    """Content that opens on a click."""
    return tag("details", tag("summary", summary), *content)


def picture(figure: "Figure", description: str, *caption: str) -> Markup:
    """A figure, held in the page as an SVG image."""
    source = (
        "data:image/svg+xml;base64," + base64.b64encode(printing.render(figure, "svg")).decode()
    )
    return tag("figure", tag("img", src=source, alt=description), tag("figcaption", *caption))


def number(value: Any) -> Markup:
    """An error rate, or a number already written out, with its power of ten raised."""
    raised = EXPONENT.sub(
        lambda found: f"{found[1]}\N{MULTIPLICATION SIGN}10<sup>{int(found[2])}</sup>",
        html.escape(format_value("ber", value)),
    )
    return Markup(raised.replace("-", "\N{MINUS SIGN}"))


def to_html(table: Rows) -> Markup:
    """A table between its title and its notes. The key `look` of a row is its CSS class."""
    columns = table.layout
    upper = spans(columns)
    starts = {places[0] for _, places in upper[1:]}
    styled = [
        (column, (_text_class(column, table) + " apart" * (at in starts)).strip())
        for at, column in enumerate(columns)
    ]
    overs = (tag("th", text, colspan=str(len(at)), class_=text and "over") for text, at in upper)
    head = [
        tag("tr", *overs) if upper else "",
        tag("tr", *(tag("th", column.heading, class_=kind) for column, kind in styled)),
    ]
    body = [
        tag(
            "tr",
            *(tag("td", _cell(column, row), class_=kind) for column, kind in styled),
            class_=row.get("look", ""),
        )
        for row in table
    ]
    grid = tag("div", tag("table", tag("thead", *head), tag("tbody", *body)), class_="scroll")
    return join(table.title and tag("h3", table.title), grid, *notes(table.notes))


def _text_class(column: Column, table: Rows) -> str:
    if not column.holds_text(table):
        return ""
    return "text long" if max(map(len, map(column.text, table))) > LONGEST_UNWRAPPED else "text"


def _cell(column: Column, row: Mapping[str, Any]) -> str:
    value, text = row.get(column.key), column.text(row)
    if isinstance(value, str):
        return tag("code", text) if column.look == "code" else text
    if text == MISSING:
        return "\N{EN DASH}"
    if column.look == "bar":
        return tag("span", text, class_="bar", style=f"--share:{value:.1%}")
    return number(text)
