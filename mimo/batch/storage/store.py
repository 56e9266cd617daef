"""One table as its writer sees it: which trials are stored, and the rows not yet flushed."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
from pyarrow import fs

from mimo.batch.job import Point, Table
from mimo.batch.ranges import Coverage, coverage, join
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import (
    DamagedShard,
    list_shards,
    read_shard,
    refuse_overlaps,
    write_shard,
)
from mimo.batch.tasks import Outcome

REMEMBERED_SHARDS = 20_000

log = logging.getLogger(__name__)

# Shards never change, so a process that opens a folder again reads only the new ones.
_remembered: dict[tuple[object, ...], Coverage] = {}


def _shard_name() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}.parquet"


@dataclass
class _Buffer:
    """The next shard. It is named early, so that repeating a broken flush cannot duplicate it."""

    name: str = field(default_factory=_shard_name)
    outcomes: list[Outcome] = field(default_factory=list)
    size: int = 0


class Store:
    """The ranges of one table. Rows stay in their files until they are asked for."""

    def __init__(self, folder: Folder, table: Table, confirm: Callable[[], None] | None) -> None:
        """Survey the table.

        Args:
            folder: The results folder.
            table: The table's declaration.
            confirm: Raises unless we are still the only writer. None only looks.
        """
        self.folder, self.table, self._confirm = folder, table, confirm
        self._buffer = _Buffer()
        self._ranges: Coverage = defaultdict(list)
        self._holders: dict[Point, list[str]] = defaultdict(list)
        for name, covered in self._survey():
            for point, ranges in covered.items():
                self._ranges[point] += ranges
            self._index(name, covered)

    @property
    def buffered_bytes(self) -> int:
        """The size of the rows that wait for a flush."""
        return self._buffer.size

    def stored(self, points: Collection[Point]) -> Coverage:
        """The trials held for each of these points."""
        found = {point: join(self._ranges.get(point, ())) for point in points}
        refuse_overlaps(self.folder, self.table, found)
        return found

    def rows_with(self, points: Set[Point]) -> Iterator[pa.Table]:
        """Yield, one at a time, the shards that hold any of these points."""
        names = sorted({name for point in points for name in self._holders.get(point, ())})
        yield from self.folder.map(lambda name: read_shard(self.folder, self.table, name), names)
        held = [
            rows for task, rows, _ in self._buffer.outcomes if not points.isdisjoint(task.points)
        ]
        if held:
            yield pa.concat_tables(held)

    def append(self, outcome: Outcome) -> None:
        """Hold a task's rows for the next flush."""
        self._buffer.outcomes.append(outcome)
        self._buffer.size += outcome.rows.get_total_buffer_size()
        for point in outcome.task.points:
            self._ranges[point].append(outcome.task.trials)

    def flush(self) -> None:
        """Write the held rows as one shard."""
        buffer = self._buffer
        if buffer.outcomes and self._confirm:
            self._confirm()
            rows = pa.concat_tables(outcome.rows for outcome in buffer.outcomes).combine_chunks()
            write_shard(self.folder, self.table, buffer.name, rows)
            self._index(buffer.name, {p for task, _, _ in buffer.outcomes for p in task.points})
            self._buffer = _Buffer()

    def _index(self, name: str, points: Collection[Point]) -> None:
        for point in points:
            self._holders[point].append(name)
            self._ranges[point] = join(self._ranges[point])  # Or a long run's fill the memory.

    def _survey(self) -> Iterator[tuple[str, Coverage]]:
        if len(_remembered) > REMEMBERED_SHARDS:
            _remembered.clear()
        entries = list_shards(self.folder, self.table.name)
        for entry, covered in zip(entries, self.folder.map(self._examine, entries), strict=True):
            if covered is not None:
                yield entry.base_name, covered
                continue
            path = f"{self.table.name}/{entry.base_name}"
            fate = "A run will set it aside and recompute it."
            if self._confirm:
                moved = self.folder.uri(self.folder.set_aside(path))
                fate = f"It is now {moved}, and its trials count as missing."
            log.warning("%s is damaged. %s", self.folder.uri(path), fate)

    def _examine(self, entry: fs.FileInfo) -> Coverage | None:
        """What a shard covers, or None if it is damaged."""
        writes = self._confirm is not None
        identity = (self.table, entry.path, entry.size, entry.mtime_ns, writes)
        if identity not in _remembered:
            try:  # Other programs misread a folder of mixed versions, so a writer leaves none.
                rows = read_shard(self.folder, self.table, entry.base_name, rewrite=writes)
            except DamagedShard:
                return None
            _remembered[identity] = coverage(self.table, rows)
        return _remembered[identity]
