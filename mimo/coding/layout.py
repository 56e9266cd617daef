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
        size: The length of the array. It holds the messages, the spare slots and the home slots.
        degrees: The number of edges of each row, in the order of decoding.
        reads: For each step, where its bits' beliefs are when its turn comes.
        writes: For each step, where it leaves them.
        rests: For each step, where they are between iterations, which is in the home slots.
        homes: For each bit of the word, where its belief is between iterations.
        owners: For each entry of the home slots, its bit of the word.
    """

    z: int
    size: int
    degrees: Addresses
    reads: Addresses
    writes: Addresses
    rests: Addresses
    homes: Addresses
    owners: Addresses


def lay_out(graph: Graph) -> Layout:
    z, rows = graph.z, schedule(graph)
    starts, span = np.arange(0, z, WIDTH), (groups_of(z) + 1) * WIDTH
    visits = defaultdict(list)
    for index, row in enumerate(rows):
        for column, shift in row:
            visits[column].append((index, shift))
    spare = sum(map(len, rows)) * len(starts) * WIDTH
    home = spare + span * sum(min(len(turns) - 1, 1 + len(turns) % 2) for turns in visits.values())

    reads, writes, rests = {}, {}, {}
    homes, owners = np.zeros((graph.columns, z)), []
    for column, turns in visits.items():
        # A row must not write the slot that it reads, unless it is alone and so has no offset.
        slots = [home, spare] * (len(turns) // 2)
        if len(turns) % 2:
            slots.append(spare + span if slots else home)
        spare += span * len(set(slots) - {home})
        rotation = turns[-1][1]
        for turn, (index, shift) in enumerate(turns):
            reads[index, column] = slots[turn] + (starts + shift - turns[turn - 1][1]) % z
            writes[index, column] = slots[(turn + 1) % len(slots)] + starts
            rests[index, column] = home + (starts + shift - rotation) % z
        homes[column] = home + (np.arange(z) - rotation) % z
        owners.append(column * z + (np.arange(span) + rotation) % z)
        home += span

    def by_step(table: dict[tuple[int, int], NDArray[np.int64]]) -> NDArray[np.int64]:
        blocks = [np.transpose([table[i, c] for c, _ in row]) for i, row in enumerate(rows)]
        return np.concatenate(blocks, axis=None)

    degrees = [len(row) for row in rows]
    tables = degrees, *map(by_step, (reads, writes, rests)), homes, owners
    return Layout(z, home, *(np.array(table, np.uint32).ravel() for table in tables))


def schedule(graph: Graph) -> list[list[Edge]]:
    """Return the rows in the order of decoding."""
    return sorted(graph.rows, key=lambda r: (sum(c < PUNCTURED_COLUMNS for c, _ in r), len(r)))
