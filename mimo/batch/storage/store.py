"""One table as a command sees it: which trials are stored, and its own rows not yet flushed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import fs

from mimo.batch.job import Point, Table
from mimo.batch.ranges import Coverage, coverage, gaps, join, overlap
from mimo.batch.storage.folder import Folder, MissingFile
from mimo.batch.storage.shards import (
    DamagedShard,
    list_shards,
    new_shard_name,
    read_shard,
    refuse_overlaps,
    write_shard,
)
from mimo.batch.tasks import Outcome

REMEMBERED_SHARDS = 20_000

log = logging.getLogger(__name__)

# Shards never change, so a process that opens a folder again reads only the new ones.
_remembered: dict[tuple[object, ...], Coverage] = {}


@dataclass
class _Buffer:
    """The next shard. It is named early, so that repeating a broken flush cannot duplicate it."""

    name: str = field(default_factory=new_shard_name)
    outcomes: list[Outcome] = field(default_factory=list)
    size: int = 0


class Store:
    """The ranges of one table. Rows stay in their files until they are asked for."""

    _buffer: _Buffer

    def __init__(self, folder: Folder, table: Table, *, writes: bool = False) -> None:
        """Survey the table. One that `writes` sets damaged files aside and upgrades old ones."""
        self.folder, self.table, self._writes = folder, table, writes
        self.drop_buffer()

    @property
    def buffered_bytes(self) -> int:
        """The size of the rows that wait for a flush."""
        return self._buffer.size

    def stored(self, points: Collection[Point]) -> Coverage:
        """The trials held for each of these points."""
        return {point: join(self._ranges.get(point, ())) for point in points}

    def doubled(self) -> list[Point]:
        """The points that hold a trial twice."""
        return [point for point, ranges in self.stored(self._ranges).items() if overlap(ranges)]

    def missing(self, wanted: Mapping[Point, int]) -> Coverage:
        """What the points lack of their budgets. A point that holds a trial twice is refused."""
        stored = self.stored(wanted)
        refuse_overlaps(self.folder, self.table, stored)
        return {point: lack for point in wanted if (lack := gaps(stored[point], wanted[point]))}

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

    def flush(self, confirm: Callable[[], None]) -> None:
        """Write the held rows as one shard, unless `confirm` raises."""
        buffer = self._buffer
        if buffer.outcomes:
            rows = pa.concat_tables(outcome.rows for outcome in buffer.outcomes).combine_chunks()
            write_shard(self.folder, self.table, buffer.name, rows, confirm)
            self._index(buffer.name, {p for task, _, _ in buffer.outcomes for p in task.points})
            self._buffer = _Buffer()

    def drop_buffer(self) -> None:
        """Know only what the files hold."""
        self._buffer = _Buffer()
        self._seen: set[str] = set()
        self._ranges: Coverage = defaultdict(list)
        self._holders: dict[Point, list[str]] = defaultdict(list)
        self._survey()

    def refresh(self) -> None:
        """Take in what other commands have written, or a merge has moved, since the last look."""
        names = set(self.folder.names(self.table.name))
        if not self._seen <= names:
            held = self._buffer.outcomes
            self.drop_buffer()
            for outcome in held:
                self.append(outcome)
        elif any(name.endswith(".parquet") for name in names - self._seen):
            self._survey()

    def _index(self, name: str, points: Collection[Point]) -> None:
        self._seen.add(name)
        for point in points:
            self._holders[point].append(name)
            self._ranges[point] = join(self._ranges[point])  # Or a long run's fill the memory.

    def _survey(self) -> None:
        if len(_remembered) > REMEMBERED_SHARDS:
            _remembered.clear()
        listed = list_shards(self.folder, self.table.name)
        new = [entry for entry in listed if entry.base_name not in self._seen]
        for entry, covered in zip(new, self.folder.map(self._examine, new), strict=True):
            for point, ranges in covered.items():
                self._ranges[point] += ranges
            self._index(entry.base_name, covered)

    def _examine(self, entry: fs.FileInfo) -> Coverage:
        identity = (self.table, entry.path, entry.size, entry.mtime_ns, self._writes)
        with suppress(MissingFile):  # Another command has set it aside.
            try:
                if identity not in _remembered:
                    # Other programs misread a folder of mixed versions, so a writer leaves none.
                    rows = read_shard(
                        self.folder, self.table, entry.base_name, rewrite=self._writes
                    )
                    _remembered[identity] = coverage(self.table, rows)
                return _remembered[identity]
            except DamagedShard:
                self._report_damage(f"{self.table.name}/{entry.base_name}")
        return {}

    def _report_damage(self, path: str) -> None:
        fate = "A run will set it aside and recompute it."
        if self._writes:
            moved = self.folder.uri(self.folder.set_aside(path))
            fate = f"It is now {moved}, and its trials count as missing."
        log.warning("%s is damaged. %s", self.folder.uri(path), fate)
