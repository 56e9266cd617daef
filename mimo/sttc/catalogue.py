"""Named codes from the literature, each with the provenance of its generator."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

from mimo.sttc.code import Code

PROVENANCE = {
    "paper": "microsimulation paper",
    "textbook": "textbook code (Cho et al. 2010)",
    "recalled": "recalled by a model, not checked against print",
}


@dataclass(frozen=True)
class Entry:
    """A named code. Unless it is `checked`, it may differ from the code that its authors print."""

    name: str
    code: Code
    provenance: str
    checked: bool


def _entry(name: str, psk: str, generator: str, source: str) -> Entry:
    rows = tuple(tuple(map(int, row.split())) for row in generator.strip("[]").split(";"))
    return Entry(name, Code(rows, int(psk)), PROVENANCE[source], source != "recalled")


_LINES = files("mimo.sttc").joinpath("catalogue.csv").read_text(encoding="utf-8").splitlines()
CATALOGUE = {row["name"]: _entry(**row) for row in csv.DictReader(_LINES)}


def entries_of_size(psk: int, tx: int, states: int) -> list[Entry]:
    """Return the catalogue's codes of one size.

    Example:
        >>> [entry.name for entry in entries_of_size(psk=4, tx=2, states=64)]
        ['chen-trace-64']
    """
    return [
        entry
        for entry in CATALOGUE.values()
        if (entry.code.psk, entry.code.tx, entry.code.states) == (psk, tx, states)
    ]


def entry_named(text: str) -> Entry | None:
    """Look a name up, whatever its case and whichever dash, underscore or space joins its words."""
    words = "".join(letter if letter.isalnum() else " " for letter in text.casefold()).split()
    return CATALOGUE.get("-".join(words))


def provenance_notes(codes: Mapping[str, Code]) -> Iterator[str]:
    """Warn of each labelled code that is an unchecked entry of the catalogue."""
    for label, code in codes.items():
        if (entry := entry_named(label)) and entry.code == code and not entry.checked:
            yield f"{label} is {code}, {entry.provenance}."
