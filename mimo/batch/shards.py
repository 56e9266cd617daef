"""Shard files: writing them, and reading them with every check."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from mimo.batch.folder import Folder
from mimo.batch.job import METADATA_KEY, Point, Table
from mimo.batch.ranges import Coverage, coverage
from mimo.errors import SpecError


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


def read_shard(folder: Folder, table: Table, name: str) -> pa.Table:
    """Read one file, refusing it unless it has exactly the table's format."""
    path = f"{table.name}/{name}"
    rows = _parse(folder, path)
    version = _declaration(folder, path, rows).version
    if version != table.version:
        raise SpecError(
            f"{folder.uri(path)} has format version {version}, but this program uses version "
            f"{table.version}. Use the newer program, or choose another --out."
        )
    if not rows.schema.equals(table.schema):
        raise SpecError(
            f"{folder.uri(path)} has other columns than the table {table.name!r} now declares. "
            "Give the table another name, or choose another --out."
        )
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


def read_shards(folder: Folder, table: Table) -> Iterator[pa.Table]:
    """Yield each file's rows, oldest first; raise at the end if any trial was stored twice."""
    covered = {}
    names = [entry.base_name for entry in list_shards(folder, table.name)]
    shards = folder.map(lambda name: read_shard(folder, table, name), names)
    for name, rows in zip(names, shards, strict=True):
        if table.key:
            covered[name] = coverage(table, rows)
        yield rows
    refuse_overlaps(folder, table, covered)


def read_table(folder: Folder, table: Table) -> pa.Table:
    """All rows of a table, oldest file first. A table that was never written is empty."""
    return pa.concat_tables([table.schema.empty_table(), *read_shards(folder, table)])


def refuse_overlaps(folder: Folder, table: Table, covered: Mapping[str, Coverage]) -> None:
    """Raise if two files hold the same trial of a point: sums would count it twice."""
    pieces: dict[Point, list[tuple[int, int, str]]] = defaultdict(list)
    for name, points in covered.items():
        for point, ranges in points.items():
            pieces[point] += [(trials.start, trials.stop, name) for trials in ranges]
    for point, spans in pieces.items():
        for (_, stop, one), (start, _, other) in pairwise(sorted(spans)):
            if start < stop:
                raise SpecError(
                    f"{one} and {other} in {folder.uri(table.name)} both hold trial {start} of "
                    f"{point}. Remove one of the two; the next run computes whatever is missing."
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
