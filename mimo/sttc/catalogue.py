"""Named codes, each with the provenance of its generator."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

from mimo.sttc.code import Code
from mimo.sttc.design.symmetry import equivalent

PROVENANCE = {
    "paper": "microsimulation paper",
    "textbook": "textbook code (Cho et al. 2010)",
    "recalled": "recalled by a model, not checked against print",
    "found": "found by mimo sttc search (jobs/code-search-catalogue.toml)",
    "withdrawn": "recalled by a model, and catastrophic, so it cannot be the published code",
}


@dataclass(frozen=True)
class Entry:
    """A named code. Unless it is `checked`, it may differ from the code that its authors print.

    Its rank and least determinant are listed because they take up to a second to find.
    """

    name: str
    code: Code
    provenance: str
    checked: bool
    rank_and_determinant: tuple[int, float]

    @property
    def aliases(self) -> list[str]:
        """The other names that the catalogue has for this code, up to a symmetry."""
        return [entry.name for entry in entries_like(self.code) if entry is not self]

    def caveat(self, label: str) -> str:
        """What to say of an unchecked entry, wherever it is named."""
        aliases = (f" As recalled, it is the same code as {alias}." for alias in self.aliases)
        return f"{label} is {self.code}, {self.provenance}.{''.join(aliases)}"


def _entry(name: str, psk: str, generator: str, source: str, rank: str, min_det: str) -> Entry:
    rows = tuple(tuple(map(int, row.split())) for row in generator.strip("[]").split(";"))
    checked = source not in ("recalled", "withdrawn")
    criteria = int(rank), float(min_det)
    return Entry(name, Code(rows, int(psk)), PROVENANCE[source], checked, criteria)


_LINES = files("mimo.sttc").joinpath("catalogue.csv").read_text(encoding="utf-8").splitlines()
# Withdrawn names are refused as input, but stored curves still carry them and need their caveat.
_NAMED = {row["name"]: _entry(**row) for row in csv.DictReader(_LINES)}
CATALOGUE = {
    name: entry for name, entry in _NAMED.items() if entry.provenance != PROVENANCE["withdrawn"]
}


def entries_like(code: Code) -> list[Entry]:
    """Return the entries that are this code, up to a symmetry."""
    return [entry for entry in CATALOGUE.values() if equivalent(code, entry.code)]


def entries_of_size(psk: int, tx: int, states: int) -> list[Entry]:
    """Return the catalogue's codes of one size.

    Example:
        >>> entries_of_size(psk=4, tx=2, states=64)[0].name
        'chen-trace-64'
    """
    return [
        entry
        for entry in CATALOGUE.values()
        if (entry.code.psk, entry.code.tx, entry.code.states) == (psk, tx, states)
    ]


def entry_named(text: str) -> Entry | None:
    """Look a name up, whatever its case and whichever dash, underscore or space joins its words."""
    words = "".join(letter if letter.isalnum() else " " for letter in text.casefold()).split()
    return _NAMED.get("-".join(words))


def provenance_notes(codes: Mapping[str, Code]) -> Iterator[str]:
    """Warn of each labelled code that is an unchecked entry of the catalogue."""
    for label, code in codes.items():
        if (entry := entry_named(label)) and entry.code == code and not entry.checked:
            yield entry.caveat(label)
