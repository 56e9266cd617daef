"""What can be said of codes without simulating them."""

from dataclasses import dataclass
from pathlib import Path

from mimo.report.figures.trellis import draw_trellis
from mimo.report.result import Result, Rows
from mimo.sttc.catalogue import CATALOGUE
from mimo.sttc.code import PSK_NAMES
from mimo.sttc.design.symmetry import equivalent
from mimo.studies.framework.study import checked, stop_if_dry_run
from mimo.studies.sttc.code_lists import CodeLike, Psk, resolve_code

DEFECTS = {
    "ambiguous": "two different inputs send the same signal, so errors remain at any SNR",
    "catastrophic": "two paths can differ for ever and send the same signal, so errors can last",
    "rank-deficient": "on a quasi-static channel its diversity is less than tx times rx",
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
    exact: bool
    defects: tuple[str, ...]
    catalogue: dict[str, str]
    picture: Path | None

    def __str__(self) -> str:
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
            *(("defect", f"{defect}: {DEFECTS[defect]}") for defect in self.defects),
            *(("catalogue", f"{name}: {source}") for name, source in self.catalogue.items()),
        ]
        if not self.exact:
            lines.append(("note", "there are too many error events to try them all"))
        if self.picture:
            lines.append(("picture", str(self.picture)))
        return "\n".join(f"{name:<10} {value}" for name, value in lines)


@checked
def sttc_info(code: CodeLike, *, psk: Psk | None = None, picture: Path | None = None) -> CodeInfo:
    """Show a code's real states, its rank, least determinant and least trace, and its defects.

    Args:
        code: A catalogue name, or a generator such as 2013/2201.
        psk: The PSK order of a generator: 2, 4 (the default) or 8. Names bring their own.
        picture: Draw the trellis in this PDF, PNG or SVG file.
    """
    _, parsed = resolve_code(code, psk)
    if picture:
        stop_if_dry_run("the picture")
        draw_trellis(parsed, picture)
    from mimo.sttc.design.criteria import design_criteria

    criteria = design_criteria(parsed)
    # Where the rank is only bounded, the length of the shortest event still limits it.
    deficient = (criteria.rank if criteria.exact else min(parsed.memories) + 1) < parsed.tx
    has_defect = criteria.rank == 0, criteria.catastrophic, deficient
    return CodeInfo(
        generator=str(parsed),
        sequences=parsed.as_sequences,
        compact=parsed.compact,
        psk=parsed.psk,
        tx=parsed.tx,
        states=parsed.states,
        memories=parsed.memories,
        rank=criteria.rank,
        min_det=criteria.min_det,
        min_trace=criteria.min_trace,
        exact=criteria.exact,
        defects=tuple(name for name, has in zip(DEFECTS, has_defect, strict=True) if has),
        catalogue={e.name: e.provenance for e in CATALOGUE.values() if equivalent(parsed, e.code)},
        picture=picture,
    )


@checked
def sttc_codes() -> Rows:
    """List the catalogue of codes, with the provenance of each generator."""
    return Rows(
        {
            "name": entry.name,
            "psk": entry.code.psk,
            "tx": entry.code.tx,
            "states": entry.code.states,
            "generator": str(entry.code),
            "provenance": entry.provenance,
        }
        for entry in CATALOGUE.values()
    )
