"""What can be said of codes without simulating them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mimo.errors import SpecError
from mimo.report.exports import OutputFile
from mimo.report.figures.trellis import draw_trellis
from mimo.report.result import Result, Rows
from mimo.report.table import Column
from mimo.sttc.blocks.catalogue import BLOCK_CODES, built_in
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.catalogue import CATALOGUE, entries_like, provenance_notes
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.design.spectrum import Distance, distance_spectrum
from mimo.sttc.link import AnyCode
from mimo.studies.framework.arguments import Count, Location, Many
from mimo.studies.framework.study import checked, stop_if_dry_run
from mimo.studies.sttc.code_lists import (
    BITS_PER_USE,
    CodeLike,
    Psk,
    resolve_any_codes,
    resolve_code,
    trellis_codes,
)

CRITERIA_COLUMNS: tuple[str | Column, ...] = (
    *("name", "psk", "tx", "states"),
    Column("rank", "rank", over="quasi-static"),
    Column("min_det", "det", ".6g", over="quasi-static"),
    Column("min_trace", "trace", ".6g", over="quasi-static"),
    Column("min_hamming", "Hamming", over="fast fading"),
    Column("min_product", "product", ".6g", over="fast fading"),
    Column("defects", "defects"),
    "generator",
)
# The keys of a spectrum's diversity and distance, and the words for what it lists.
SPECTRA = {
    "determinant": ("rank", "det", "of least rank, by the product of the nonzero eigenvalues"),
    "trace": (None, "trace", "by trace"),
    "product": ("hamming", "product", "of least symbol Hamming distance, by product distance"),
}


@dataclass(frozen=True)
class CodeInfo(Result):
    """A code, and its design criteria over all pairs of paths.

    Attributes:
        exact: False if the code was too large to finish with: `rank` and `min_det` are then
            lower bounds.
        defects: Any of ambiguous, catastrophic and rank-deficient.
        catalogue: The provenance, by name, of each entry that is this code up to a symmetry.
        picture: Where the trellis was drawn.
    """

    generator: str
    sequences: str
    compact: str
    psk: int
    tx: int
    states: int
    memories: tuple[int, ...]
    rank: int
    min_det: float
    min_trace: float
    min_hamming: int
    min_product: float
    exact: bool
    defects: tuple[str, ...]
    catalogue: dict[str, str]
    picture: Path | None

    def __str__(self) -> str:
        from mimo.sttc.design.criteria import DEFECTS

        bound = "" if self.exact else "at least "
        lines = [
            ("generator", f"{self.generator}  or  {self.compact}"),
            ("sequences", self.sequences),
            ("sends", f"{PSK_NAMES[self.psk]} on {self.tx} antenna{'s' * (self.tx > 1)}"),
            (
                "states",
                f"{self.states} (memory by input bit: {', '.join(map(str, self.memories))})",
            ),
            ("rank", f"{bound}{self.rank}"),
            ("min_det", f"{bound}{self.min_det:.6g}"),
            ("min_trace", f"{self.min_trace:.6g}"),
            ("min_hamming", str(self.min_hamming)),
            ("min_product", f"{self.min_product:.6g}"),
            *(("defect", f"{defect}: {DEFECTS[defect]}") for defect in self.defects),
            *(("catalogue", f"{name}: {source}") for name, source in self.catalogue.items()),
        ]
        if not self.exact:
            lines.append(("note", "there are too many error events to try them all"))
        if self.picture:
            lines.append(("picture", str(self.picture)))
        return "\n".join(f"{name:<12} {value}" for name, value in lines)


@checked
def sttc_info(
    code: Many[CodeLike],
    *,
    psk: Psk | None = None,
    picture: Path | None = None,
    file: Location | None = None,
) -> CodeInfo | Rows:
    """Show a code's real states, design criteria and defects. Several codes give a table.

    So does a block code, which has no states and only the criteria for quasi-static fading.

    Args:
        code: Catalogue names, generators such as 2013/2201, or files of codes.
        psk: The PSK order of a generator: 2, 4 (the default) or 8. Names bring their own.
        picture: Draw one code's trellis in this PDF, PNG or SVG file.
        file: Also write the table of criteria to this .csv, .mat or .tex file.
    """
    codes, output = resolve_any_codes(code, psk), _output(file)
    parsed, *others = codes.values()
    if picture:
        if others:
            raise SpecError(f"--picture draws one code, but {len(codes)} were given. Pick one.")
        if not isinstance(parsed, Code):
            raise SpecError(f"--picture draws a trellis, but {parsed.name} is a block code.")
        stop_if_dry_run("the picture")
        draw_trellis(parsed, picture)
    rows = [_criteria_row(label, each) for label, each in codes.items()]
    notes = [*_criteria_notes(rows), *provenance_notes(trellis_codes(codes))]
    table = _written(Rows(rows, _columns(rows), notes=notes), output)
    if others or not isinstance(parsed, Code):
        return table
    return CodeInfo(
        generator=str(parsed),
        sequences=parsed.as_sequences,
        compact=parsed.compact,
        psk=parsed.psk,
        tx=parsed.tx,
        states=parsed.states,
        memories=parsed.memories,
        **_criteria(parsed),
        catalogue={entry.name: entry.provenance for entry in entries_like(parsed)},
        picture=picture,
    )


@checked
def sttc_codes(
    *,
    psk: Psk | None = None,
    tx: Count | None = None,
    states: Count | None = None,
    file: Location | None = None,
) -> Rows:
    """List the catalogue of codes, with their design criteria and each generator's provenance.

    Args:
        psk: List only the trellis codes with this PSK order.
        tx: List only the codes with this many transmit antennas.
        states: List only the trellis codes with this many states.
        file: Also write the table to this .csv, .mat or .tex file.
    """
    output, size = _output(file), {"psk": psk, "tx": tx, "states": states}
    entries = [
        entry
        for entry in CATALOGUE.values()
        if all(wanted in (None, getattr(entry.code, name)) for name, wanted in size.items())
    ]
    blocks = [
        _criteria_row(name, code) | {"provenance": family.source}
        for name, family in BLOCK_CODES.items()
        if psk is None and states is None and tx in (None, (code := built_in(name)).tx)
    ]
    if not entries and not blocks:
        raise SpecError("The catalogue has no code of that size. `mimo sttc codes` lists them all.")
    rows = [_criteria_row(e.name, e.code) | {"provenance": e.provenance} for e in entries]
    rows += blocks
    twins = dict.fromkeys(
        " and ".join(sorted([entry.name, *entry.aliases]))
        for entry in entries
        if entry.aliases and not entry.checked
    )
    notes = [f"As recalled, {names} are one code, up to a symmetry." for names in twins]
    columns = (*_columns(rows), "provenance")
    return _written(Rows(rows, columns, notes=[*_criteria_notes(rows), *notes]), output)


@checked
def sttc_spectrum(
    code: CodeLike,
    *,
    psk: Psk | None = None,
    by: Distance = "determinant",
    within: Annotated[float, Field(ge=1, le=1000)] = 2.0,
    file: Location | None = None,
) -> Rows:
    """Count a code's error events at each of its smallest distances.

    Args:
        code: A catalogue name, or a generator such as 2013/2201.
        psk: The PSK order of a generator: 2, 4 (the default) or 8. Names bring their own.
        by: The determinant for quasi-static fading, the trace for many antennas, or the product
            distance for fast fading.
        within: List the distances up to this many times the least.
        file: Also write the table to this .csv, .mat or .tex file.
    """
    (label, parsed), output = resolve_code(code, psk), _output(file)
    lines, steps = distance_spectrum(parsed, by, within)
    if not lines:
        raise SpecError(f"{label} has too many error events to count. Lower --within.")
    diversity, distance, words = SPECTRA[by]
    rows = [
        ({diversity: line.diversity} if diversity else {})
        | {distance: line.distance, "multiplicity": line.multiplicity}
        | {"bit_errors": line.bit_errors, "complete": steps is None}
        for line in lines
    ]
    notes = [
        "The multiplicity is the mean number of events that start at one step of a random path.",
        *([f"Only events of up to {steps} steps are counted."] if steps else []),
        *provenance_notes({label: parsed}),
    ]
    columns = [Column(key, key, ".6g") for key in rows[0] if key != "complete"]
    return _written(Rows(rows, columns, f"The error events of {label} {words}.", notes), output)


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str | Column]:
    """A trellis code's PSK order says how many bits it carries, but a block code has none."""
    has_blocks = any(row["psk"] is None for row in rows)
    return [*CRITERIA_COLUMNS[:4], *[BITS_PER_USE] * has_blocks, *CRITERIA_COLUMNS[4:]]


def _criteria_row(label: str, code: AnyCode) -> dict[str, Any]:
    if isinstance(code, BlockCode):
        from mimo.sttc.blocks.events import design_criteria

        size = {"psk": None, "tx": code.tx, "states": None, "bits_per_use": code.bits_per_use}
        found = design_criteria(code) | {"min_hamming": None, "min_product": None}
        defects = "rank-deficient" if (found["rank"] or code.tx) < code.tx else ""
        verdict = {"exact": found["rank"] is not None, "defects": defects}
        return {"name": label, **size, "generator": str(code), **found, **verdict}
    size = {
        "psk": code.psk,
        "tx": code.tx,
        "states": code.states,
        "bits_per_use": code.bits_per_use,
    }
    row = {"name": label, **size, "generator": str(code), **_criteria(code)}
    return row | {"defects": ", ".join(row["defects"])}


def _criteria(code: Code) -> dict[str, Any]:
    from mimo.sttc.design.criteria import design_criteria

    known = (entry.rank_and_determinant for entry in CATALOGUE.values() if entry.code == code)
    return asdict(design_criteria(code, next(known, None)))


def _criteria_notes(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return [
        f"{row['name']} has too many error events to try: its rank and det are "
        f"{'unknown' if row['rank'] is None else 'lower bounds'}."
        for row in rows
        if not row["exact"]
    ]


def _output(file: Location | None) -> OutputFile | None:
    """Check the file's name before any work is done."""
    if file is None:
        return None
    output = OutputFile(file)
    stop_if_dry_run("the table")
    return output


def _written(table: Rows, output: OutputFile | None) -> Rows:
    if output:
        output.write_table(table)
    return table
