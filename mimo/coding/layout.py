"""Where the decoder keeps a block's numbers, as tables of addresses in one flat array.

The Z checks of a row share no bit, so they fill SIMD values, `WIDTH` at a time. A row writes each
of its columns' beliefs in the order of its own checks, into a slot of that column. The next row
reads that slot from an offset, which is all that the rotation costs. A slot goes on past Z with
its first entries again, so a read never wraps round. Spare lanes thus repeat the first checks.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.coding.graph import PUNCTURED_COLUMNS, Edge, Graph
from mimo.kernels.lanes import WIDTH, groups_of

type Addresses = NDArray[np.uint32]


class Layout(NamedTuple):
    """A step is one edge of `WIDTH` checks. Step s keeps its messages at s * WIDTH.

    Attributes:
        z: The lifting size.
        size: The length of the array, which holds the messages and then the slots.
        degrees: The number of edges of each row, in the order of decoding.
        reads: For each step, where its bits' beliefs are when its turn comes.
        writes: For each step, where it leaves them.
        rests: For each step, where they are between iterations.
        homes: For each bit of the word, where its belief is between iterations.
        entries: Every address that holds a belief between iterations, repeats included.
        owners: For each of `entries`, its bit of the word.
    """

    z: int
    size: int
    degrees: Addresses
    reads: Addresses
    writes: Addresses
    rests: Addresses
    homes: Addresses
    entries: Addresses
    owners: Addresses


def lay_out(graph: Graph) -> Layout:
    z, rows = graph.z, schedule(graph)
    starts, span = np.arange(0, z, WIDTH), (groups_of(z) + 1) * WIDTH
    size = sum(map(len, rows)) * len(starts) * WIDTH

    visits = defaultdict(list)
    for index, row in enumerate(rows):
        for column, shift in row:
            visits[column].append((index, shift))

    reads, writes, rests = {}, {}, {}
    homes, entries, owners = np.zeros((graph.columns, z)), [], []
    for column, turns in visits.items():
        # A row must not write the slot that it reads, unless it is alone and so has no offset.
        slots = [size + span * (turn % 2) for turn in range(len(turns))]
        if len(turns) % 2 and len(turns) > 1:
            slots[-1] += 2 * span
        size, home, rotation = max(slots) + span, slots[-1], turns[-1][1]
        for turn, (index, shift) in enumerate(turns):
            reads[index, column] = slots[turn - 1] + (starts + shift - turns[turn - 1][1]) % z
            writes[index, column] = slots[turn] + starts
            rests[index, column] = home + (starts + shift - rotation) % z
        homes[column] = home + (np.arange(z) - rotation) % z
        entries.append(home + np.arange(z + WIDTH))
        owners.append(column * z + (np.arange(z + WIDTH) + rotation) % z)

    def by_step(table: dict[tuple[int, int], NDArray[np.int64]]) -> NDArray[np.int64]:
        blocks = [np.transpose([table[i, c] for c, _ in row]) for i, row in enumerate(rows)]
        return np.concatenate(blocks, axis=None)

    degrees = [len(row) for row in rows]
    tables = degrees, *map(by_step, (reads, writes, rests)), homes, entries, owners
    return Layout(z, size, *(np.array(table, np.uint32).ravel() for table in tables))


def schedule(graph: Graph) -> list[list[Edge]]:
    """Return the rows in the order of decoding."""
    return sorted(graph.rows, key=lambda r: (sum(c < PUNCTURED_COLUMNS for c, _ in r), len(r)))
