"""The parity checks of a code block, and which of its bits are sent."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mimo.coding.ldpc import LIFTING_SETS, Ldpc

CORE_ROWS = 4  # Each later row has a parity column to itself.
PUNCTURED_COLUMNS = 2


class Edge(NamedTuple):
    """Check i of a row involves bit (i + shift) mod Z of this column."""

    column: int
    shift: int


@dataclass(frozen=True)
class Graph:
    """The part of the lifted base graph that bears on the bits sent.

    A word has Z bits a column: k information bits, fillers that are 0, and then parity bits.
    Rows whose parity bits are never sent say nothing, and are left out. So are the edges of
    columns that hold only fillers.

    Attributes:
        z: The lifting size.
        systematic: The number of columns before the first parity bit.
        rows: The edges of each row, by rising column.
        selected: The place in the word of each bit sent, before interleaving (5.4.2.1).
    """

    z: int
    systematic: int
    rows: list[list[Edge]]
    selected: NDArray[np.int64]

    @classmethod
    def of(cls, code: Ldpc) -> Self:
        z, (systematic, columns) = code.lifting_size, {1: (22, 68), 2: (10, 52)}[code.base_graph]
        circle = np.r_[PUNCTURED_COLUMNS * z : code.k, systematic * z : columns * z]
        selected = np.resize(circle, code.n)
        height = max(CORE_ROWS, selected.max() // z + 1 - systematic)
        rows: list[list[Edge]] = [[] for _ in range(height)]
        for graph, row, column, *shifts in _table():
            is_filler = code.k <= column * z < systematic * z
            if graph == code.base_graph and row < height and not is_filler:
                rows[row].append(Edge(column, shifts[LIFTING_SETS[z]] % z))
        return cls(z, systematic, rows, selected)

    @property
    def columns(self) -> int:
        return self.systematic + len(self.rows)


@cache
def _table() -> list[list[int]]:
    """Return the lines of the base graphs, after the source and the heading."""
    lines = Path(__file__).with_name("base_graphs.csv").read_text().splitlines()
    return [[int(entry) for entry in line.split(",")] for line in lines[2:]]
