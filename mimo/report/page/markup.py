"""HTML in which text stays text: only what these functions return is left unescaped."""

import base64
import html
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from mimo.report.figures import printing
from mimo.report.result import format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MISSING = "\N{EN DASH}"
LONGEST_UNWRAPPED = 36


class Markup(str):
    """Text that is already HTML."""


class Column(NamedTuple):
    """A column of a table.

    Attributes:
        key: Its name in the rows.
        spell: A format such as ".2f", or a function of the value. By default, as in a terminal.
        over: A heading that it shares with its neighbours.
    """

    key: str
    heading: str
    spell: str | Callable[[Any], str] = ""
    over: str = ""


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


def rate(value: float) -> Markup:
    """An error rate, with its power of ten raised."""
    mantissa, _, exponent = f"{value:.2e}".partition("e")
    power = tag("sup", str(int(exponent)).replace("-", "\N{MINUS SIGN}"))
    return join(mantissa, "\N{MULTIPLICATION SIGN}10", power) if value else join("0")


def bar(share: float) -> Markup:
    """A number from 0 to 1, over a bar of that length."""
    return tag("span", f"{share:.3f}", class_="bar", style=f"--share:{share:.1%}")


def table(
    rows: Sequence[Mapping[str, Any]],
    columns: Sequence[Column],
    kind_of: Callable[[Mapping[str, Any]], str] = lambda _: "",
) -> Markup:
    """Lay rows out, without the columns that hold nothing. `kind_of` gives a row's CSS class."""
    shown = [each for each in columns if not all(_is_missing(row.get(each.key)) for row in rows)]
    starts = [at for at, each in enumerate(shown) if not at or each.over != shown[at - 1].over]
    classes = [
        _text_class(row.get(each.key) for row in rows) + (" apart" if at and at in starts else "")
        for at, each in enumerate(shown)
    ]
    spans = [
        tag(
            "th",
            shown[start].over,
            colspan=str(stop - start),
            class_="over" * bool(shown[start].over),
        )
        for start, stop in zip(starts, [*starts[1:], len(shown)], strict=False)
    ]
    styled = list(zip(shown, map(str.strip, classes), strict=True))
    head = [
        tag("tr", *spans) if any(each.over for each in shown) else "",
        tag("tr", *(tag("th", each.heading, class_=kind) for each, kind in styled)),
    ]
    body = [
        tag(
            "tr",
            *(tag("td", _cell(each, row.get(each.key)), class_=kind) for each, kind in styled),
            class_=kind_of(row),
        )
        for row in rows
    ]
    return tag("div", tag("table", tag("thead", *head), tag("tbody", *body)), class_="scroll")


def _text_class(values: Iterable[Any]) -> str:
    lengths = [len(value) for value in values if type(value) is str]
    return "" if not lengths else "text" if max(lengths) <= LONGEST_UNWRAPPED else "text long"


def _is_missing(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _cell(column: Column, value: Any) -> str:
    if _is_missing(value):
        return "" if value == "" else MISSING
    if callable(column.spell):
        return column.spell(value)
    if column.spell:
        return format(value, column.spell).replace("-", "\N{MINUS SIGN}")
    return value if isinstance(value, Markup) else format_value(column.key, value)
