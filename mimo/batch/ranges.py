"""Arithmetic on ranges of trials."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import pyarrow as pa

from mimo.batch.job import Point, Table

Coverage = dict[Point, list[range]]


def join(ranges: Iterable[range]) -> list[range]:
    """Sort ranges and join those that touch. Those that overlap stay apart.

    Example:
        >>> join([range(5, 9), range(0, 5), range(8, 12)])
        [range(0, 9), range(8, 12)]
    """
    joined: list[range] = []
    for piece in sorted(ranges, key=lambda piece: piece.start):
        if joined and joined[-1].stop == piece.start:
            joined[-1] = range(joined[-1].start, piece.stop)
        else:
            joined.append(piece)
    return joined


def overlap(joined: list[range]) -> bool:
    """Whether two ranges that `join` returned share a trial."""
    return any(one.stop > other.start for one, other in pairwise(joined))


def gaps(stored: Iterable[range], frames: int) -> list[range]:
    """The parts of [0, frames) that are not stored.

    Example:
        >>> gaps([range(2, 4), range(6, 50)], 10)
        [range(0, 2), range(4, 6)]
    """
    missing, reached = [], 0
    for piece in [*join(stored), range(frames, frames)]:
        if reached < min(piece.start, frames):
            missing.append(range(reached, min(piece.start, frames)))
        reached = max(reached, piece.stop)
    return missing


def coverage(table: Table, rows: pa.Table) -> Coverage:
    """The trials that some rows cover, by point."""
    found: Coverage = defaultdict(list)
    starts, frames = rows["start"].to_pylist(), rows["frames"].to_pylist()
    for point, start, count in zip(table.points_of(rows), starts, frames, strict=True):
        found[point].append(range(start, start + count))
    return {point: join(ranges) for point, ranges in found.items()}
