"""Shard files: writing them, and reading them with every check."""

import json
import logging
import re
import secrets
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from mimo.batch.job import METADATA_KEY, Table
from mimo.batch.ranges import Coverage, coverage, join, overlap
from mimo.batch.storage.folder import Folder, MissingFile
from mimo.errors import SpecError

BUNDLE_BYTES = 4 << 20
OVERLAPS = "_overlaps"  # Where a merge moves the files whose trials others hold too.
# How we name files: by time and chance, or by the id of what they describe.
OUR_NAME = re.compile(r"(\d{8}T\d{12}|[0-9a-f]{16})(-[0-9a-f]+)*\.parquet")

log = logging.getLogger(__name__)


class DamagedShard(SpecError):
    """A file's bytes were read, but they are not sound Parquet."""


class OverlappingShards(DamagedShard):
    """Sound files hold the same trial of a point, which a sum would count twice."""


def new_shard_name() -> str:
    """A name that no other writer picks, and that sorts by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}.parquet"


def write_shard(
    folder: Folder,
    table: Table,
    name: str,
    rows: pa.Table,
    confirm: Callable[[], None] = lambda: None,
) -> None:
    """Store rows as one file. It is serialised first, so that a failure leaves no short file."""
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, compression="zstd", write_page_checksum=True)
    folder.write(f"{table.name}/{name}", content.getvalue().to_pybytes(), confirm)


def list_shards(folder: Folder, table: str) -> list[fs.FileInfo]:
    """A table's files. Those written by jobs come oldest first."""
    return [
        entry for entry in folder.files(table) if entry.is_file and entry.extension == "parquet"
    ]


def read_shard(folder: Folder, table: Table, name: str, *, rewrite: bool = False) -> pa.Table:
    """Read one file in the table's format. A file of the user's own has no rows.

    Args:
        folder: The results folder.
        table: The table's declaration.
        name: The file's name.
        rewrite: Replace a file of an earlier version by the upgraded one.
    """
    path = f"{table.name}/{name}"
    try:
        rows = _parse(folder, path)
    except MissingFile:  # A merge may have moved it since it was listed.
        if not folder.exists(f"{OVERLAPS}/{path}"):
            raise
        rows, rewrite = _parse(folder, f"{OVERLAPS}/{path}"), False
    stored = _declaration(table.name, rows)
    is_other = not stored or (stored.version == table.version and rows.schema != table.schema)
    if is_other and not OUR_NAME.fullmatch(name):
        _report_stray(folder.root, folder.uri(path))
        return table.schema.empty_table()
    if not stored:  # Parquet's checksums cover the values, but not the footer.
        raise _damaged(folder, path)
    version = stored.version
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
    """The declaration that a directory's files carry, or None if we wrote no readable one."""
    for file in filter(OUR_NAME.fullmatch, folder.names(name)):
        with suppress(DamagedShard, MissingFile):  # Whoever reads the table's rows reports it.
            if table := _declaration(name, _parse(folder, f"{name}/{file}")):
                return table
    return None


def read_shards(
    folder: Folder, table: Table, *, skip_damaged: bool = False, doubled: Coverage | None = None
) -> Iterator[pa.Table]:
    """Yield a table's rows in parts, oldest first; raise at the end if a trial was stored twice.

    Args:
        folder: The results folder.
        table: The table's declaration.
        skip_damaged: Report a damaged file and count it as missing, instead of raising.
        doubled: Put the points that hold a trial twice in here, instead of raising.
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
    if doubled is None:
        refuse_overlaps(folder, table, covered)
    else:
        doubled |= {point: ranges for point, ranges in covered.items() if overlap(ranges)}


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
        raise OverlappingShards(describe_overlap(folder, table, str(point)))


def describe_overlap(folder: Folder, table: Table, subject: str) -> str:
    """Say that trials of some subject are stored twice, and how to repair that."""
    return (
        f"{folder.uri(table.name)} holds some frames of {subject} twice, as after copying one "
        f"folder over another. `mimo merge --out {shlex.quote(folder.location)}` repairs it."
    )


@cache
def _report_stray(root: str, uri: str) -> None:
    log.warning("Leaving out %s, which mimo did not write. Other programs may read it in.", uri)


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


def _declaration(name: str, rows: pa.Table) -> Table | None:
    try:
        described = json.loads((rows.schema.metadata or {})[METADATA_KEY])
        columns = {field.name: field.type for field in rows.schema}
        key, sums = tuple(described["key"]), tuple(described["sums"])
        return Table(name, columns, key, sums, described["version"])
    except (ValueError, KeyError, SpecError):
        return None
