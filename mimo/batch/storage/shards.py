"""Shard files: writing them, and reading them with every check."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from mimo.batch.job import METADATA_KEY, Table
from mimo.batch.ranges import Coverage, coverage, join, overlap
from mimo.batch.storage.folder import Folder
from mimo.errors import SpecError

BUNDLE_BYTES = 4 << 20

log = logging.getLogger(__name__)


class DamagedShard(SpecError):
    """A file's bytes were read, but they are not sound Parquet."""


def write_shard(folder: Folder, table: Table, name: str, rows: pa.Table) -> None:
    """Store rows as one file. It is serialised first, so that a failure leaves no short file."""
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, compression="zstd", write_page_checksum=True)
    folder.write(f"{table.name}/{name}", content.getvalue().to_pybytes())


def list_shards(folder: Folder, table: str) -> list[fs.FileInfo]:
    """A table's files. Those written by jobs come oldest first."""
    return [entry for entry in folder.files(table) if entry.extension == "parquet"]


def read_shard(folder: Folder, table: Table, name: str, *, rewrite: bool = False) -> pa.Table:
    """Read one file in the table's format. `rewrite` replaces an earlier version's file by that."""
    path = f"{table.name}/{name}"
    rows = _parse(folder, path)
    version = _declaration(folder, path, rows).version
    steps = range(version, table.version)
    if version > table.version or not table.upgrades.keys() >= set(steps):
        raise SpecError(
            f"{folder.uri(path)} has format version {version}, but this program uses version "
            f"{table.version}. Use the program that wrote it, or choose another --out."
        )
    for step in steps:
        rows = table.upgrades[step](rows)
    if not (rows := table.conform(rows) if steps else rows).schema.equals(table.schema):
        raise SpecError(
            f"{folder.uri(path)} has other columns than the table {table.name!r} now declares. "
            "Give the table another name, or choose another --out."
        )
    if steps and rewrite:
        write_shard(folder, table, name, rows)
    return rows


def stored_table(folder: Folder, name: str) -> Table | None:
    """The declaration that a table's files carry, or None if it has no readable file."""
    for entry in list_shards(folder, name):
        path = f"{name}/{entry.base_name}"
        try:
            return _declaration(folder, path, _parse(folder, path))
        except DamagedShard:
            continue  # Whoever reads the table's rows reports it.
    return None


def read_shards(folder: Folder, table: Table, *, skip_damaged: bool = False) -> Iterator[pa.Table]:
    """Yield a table's rows in parts, oldest first; raise at the end if a trial was stored twice.

    Args:
        folder: The results folder.
        table: The table's declaration.
        skip_damaged: Report a damaged file and count it as missing, instead of raising.
    """
    names = [entry.base_name for entry in list_shards(folder, table.name)]

    def read(name: str) -> pa.Table:
        try:
            return read_shard(folder, table, name)
        except DamagedShard as error:
            if not skip_damaged:
                raise
            log.warning("%s Until then its rows are left out.", error)
            return table.schema.empty_table()

    covered: Coverage = defaultdict(list)
    for rows in _bundled(folder.map(read, names)):
        if table.key:
            for point, ranges in coverage(table, rows).items():
                covered[point] = join(covered[point] + ranges)
        yield rows
    refuse_overlaps(folder, table, covered)


def _bundled(shards: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Put small files together: summing costs more for each piece than for each row."""
    held, size = [], 0
    for rows in shards:
        held.append(rows)
        size += rows.get_total_buffer_size()
        if size > BUNDLE_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def read_table(folder: Folder, table: Table) -> pa.Table:
    """All rows of a table, oldest file first. A table that was never written is empty."""
    return pa.concat_tables([table.schema.empty_table(), *read_shards(folder, table)])


def refuse_overlaps(folder: Folder, table: Table, covered: Coverage) -> None:
    """Raise if a trial of a point is stored twice: sums would count it twice."""
    if point := next((point for point, ranges in covered.items() if overlap(ranges)), None):
        names = [entry.base_name for entry in list_shards(folder, table.name)]
        holders = [n for n in names if point in table.points_of(read_shard(folder, table, n))]
        raise SpecError(
            f"{' and '.join(holders)} in {folder.uri(table.name)} hold some trials of {point} "
            "twice. Remove the copies; the next run computes whatever is missing."
        )


def _parse(folder: Folder, path: str) -> pa.Table:
    content = pa.BufferReader(folder.read(path))
    try:
        return pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(folder, path) from error


def _damaged(folder: Folder, path: str) -> DamagedShard:
    return DamagedShard(
        f"{folder.uri(path)} is damaged. Run the command that wrote it again: it sets the file "
        "aside and recomputes it."
    )


def _declaration(folder: Folder, path: str, rows: pa.Table) -> Table:
    metadata = (rows.schema.metadata or {}).get(METADATA_KEY)
    if metadata is None:
        raise SpecError(f"{folder.uri(path)} was not written by mimo. Move it out of that folder.")
    try:  # Parquet's checksums cover the values, but not the footer that holds all this.
        described = json.loads(metadata)
        columns = {field.name: field.type for field in rows.schema}
        key, sums = tuple(described["key"]), tuple(described["sums"])
        return Table(path.partition("/")[0], columns, key, sums, described["version"])
    except (ValueError, KeyError, SpecError) as error:
        raise _damaged(folder, path) from error
