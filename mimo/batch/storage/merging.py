"""Joining the files of one table from several folders, so that each trial is there once.

A row is a sum, and cannot be cut. So of each point's rows, those are chosen that cover the most
trials without overlapping: weighted interval scheduling (Kleinberg and Tardos, Algorithm Design,
2006, section 6.1).
"""

import logging
import secrets
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from mimo.batch.job import Point, Table
from mimo.batch.ranges import gaps, join
from mimo.batch.storage.claims import sole_claim
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import OVERLAPS, DamagedShard, list_shards, read_shard, write_shard
from mimo.errors import SpecError

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """What a merge did to one table of its target.

    Attributes:
        frames: The trials that it now holds, summed over its points.
        frames_added: How many more different trials that is than before.
        frames_to_redo: Those that only rows hold which overlap the chosen ones in part.
    """

    files_added: int = 0
    files_set_aside: int = 0
    frames: int = 0
    frames_added: int = 0
    frames_to_redo: int = 0


class _File(NamedTuple):
    folder: Folder
    name: str


_Shard = tuple[_File, pa.Table]


class _Row(NamedTuple):
    stop: int
    start: int
    file: int
    number: int
    is_in_target: bool


def merge_table(
    target: Folder, table: Table, sources: Sequence[Folder], *, compare: bool = False
) -> Tally:
    """Add the sources' rows to the target, and move its files with doubled trials to `OVERLAPS`.

    Args:
        target: The folder to add to.
        table: The table's declaration.
        sources: The other folders.
        compare: Refuse rows that count the same trials differently. That is for a table whose
            key does not say which code computed a row.
    """
    with sole_claim(target, table.name) as claims:
        if not table.key:
            return _merge_files(target, table, sources)
        earlier = [folder.within(OVERLAPS) for folder in (target, *sources)]
        shards = _read(target, table, [*sources, *earlier])
        shards = _agreeing(table, shards) if compare else shards
        return _merge_rows(target, table, shards, claims.confirm)


def _merge_files(target: Folder, table: Table, sources: Sequence[Folder]) -> Tally:
    """Each file of a plain table is named for what it describes."""
    tally, held = Tally(), {}
    for file, rows in _read(target, table, sources):
        if file.name not in held:
            held[file.name] = rows
            if file.folder is not target:
                write_shard(target, table, file.name, rows)
                tally.files_added += 1
        elif not rows.equals(held[file.name]):
            _keep_aside(target, table, file)
    return tally


def _merge_rows(
    target: Folder, table: Table, shards: Iterable[_Shard], confirm: Callable[[], None]
) -> Tally:
    files: list[_File] = []
    sizes: list[int] = []
    by_point: dict[Point, list[_Row]] = defaultdict(list)
    for file, rows in shards:
        spans = table.points_of(rows), rows["start"].to_pylist(), rows["frames"].to_pylist()
        for number, (point, start, frames) in enumerate(zip(*spans, strict=True)):
            row = _Row(start + frames, start, len(files), number, file.folder is target)
            by_point[point].append(row)
        files.append(file)
        sizes.append(len(rows))

    tally = Tally()
    kept: list[list[int]] = [[] for _ in files]
    unplaced: set[int] = set()
    for offered in by_point.values():
        chosen = _choose(offered)
        for row in chosen:
            kept[row.file].append(row.number)
        frames, known = _distinct(chosen), _distinct(offered)
        tally.frames += frames
        tally.frames_added += frames - _distinct([row for row in offered if row.is_in_target])
        tally.frames_to_redo += known - frames
        if known > frames:
            covered = join(range(row.start, row.stop) for row in chosen)
            unplaced |= {row.file for row in offered if not _lies_within(row, covered)}

    # Files leave before any comes, so that a merge cut short leaves no trial there twice.
    taken = {file.name for file in files if file.folder is target}
    coming = []
    for index, (file, numbers) in enumerate(zip(files, kept, strict=True)):
        if file.folder is target and len(numbers) == sizes[index]:
            continue
        if file.folder is target:
            file = _File(target.within(OVERLAPS), _keep_aside(target, table, file))
            target.delete(f"{table.name}/{files[index].name}")
            tally.files_set_aside += 1
        elif index in unplaced:
            _keep_aside(target, table, file)
        if numbers:
            coming.append((file, sorted(numbers)))
    for (folder, name), numbers in coming:
        rows = read_shard(folder, table, name)
        if name in taken or len(numbers) < len(rows):  # Its beginning keeps its place in time.
            name = f"{name.removesuffix('.parquet')[:30]}-{secrets.token_hex(4)}.parquet"
        write_shard(target, table, name, rows.take(numbers), confirm)
        taken.add(name)
    tally.files_added = len(coming)
    return tally


def _choose(offered: list[_Row]) -> list[_Row]:
    """Disjoint rows with the most trials and, among such, the most that the target has already."""
    rows = sorted(offered)
    stops = [row.stop for row in rows]
    best = [(0, 0)]  # The best score that the first 0, 1, 2... rows allow.
    for row in rows:
        frames, (trials, in_target) = row.stop - row.start, best[bisect_right(stops, row.start)]
        best.append(max(best[-1], (trials + frames, in_target + frames * row.is_in_target)))
    chosen, count = [], len(rows)
    while count:
        if best[count] == best[count - 1]:
            count -= 1
        else:
            chosen.append(rows[count - 1])
            count = bisect_right(stops, chosen[-1].start)
    return chosen


def _distinct(rows: list[_Row]) -> int:
    """How many different trials some rows of one point hold."""
    end = max((row.stop for row in rows), default=0)
    return end - sum(map(len, gaps((range(row.start, row.stop) for row in rows), end)))


def _lies_within(row: _Row, ranges: list[range]) -> bool:
    return any(trials.start <= row.start and row.stop <= trials.stop for trials in ranges)


def _keep_aside(target: Folder, table: Table, file: _File) -> str:
    path = f"{table.name}/{file.name}"
    return target.keep(f"{OVERLAPS}/{path}", file.folder.read(path)).rpartition("/")[2]


def _agreeing(table: Table, shards: Iterable[_Shard]) -> Iterator[_Shard]:
    """Pass shards on, raising where two differ on one range. Only whole numbers must be equal."""
    counts = [name for name in table.sums if pa.types.is_integer(table.schema.field(name).type)]
    seen: dict[tuple[object, ...], tuple[list[int], str]] = {}
    for file, rows in shards:
        uri = file.folder.uri(f"{table.name}/{file.name}")
        columns = (rows[name].to_pylist() for name in ("start", "frames", *counts))
        for point, start, frames, *values in zip(table.points_of(rows), *columns, strict=True):
            known, other = seen.setdefault((point, start, frames), (values, uri))
            if values != known:
                raise SpecError(
                    f"{other} and {uri} have different counts for the same trials of {point}, so "
                    f"different code computed them. Rename one version's {table.name!r} table."
                )
        yield file, rows


def _read(target: Folder, table: Table, sources: Sequence[Folder]) -> Iterator[_Shard]:
    """Every sound file that holds rows, the target's first."""

    def read(file: _File) -> tuple[_File, pa.Table | None]:
        try:
            return file, read_shard(file.folder, table, file.name, rewrite=file.folder is target)
        except DamagedShard as error:
            log.warning("%s The merge leaves it out.", error)
            return file, None

    for folder in (target, *sources):
        files = [_File(folder, entry.base_name) for entry in list_shards(folder, table.name)]
        yield from ((file, rows) for file, rows in folder.map(read, files) if rows)
