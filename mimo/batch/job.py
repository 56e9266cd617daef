"""The job protocol, which the built-in studies and users' own Monte Carlo jobs share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from mimo.errors import SpecError

Point = tuple[Any, ...]
Row = dict[str, Any]

RANGE_COLUMNS = {"start": pa.int64(), "frames": pa.int64(), "seconds": pa.float64()}
METADATA_KEY = b"mimo"
# A results folder's other directories.
RESERVED = ("models", "runs", "labels", "probes", "versions")


@dataclass(frozen=True, eq=False)
class Table:
    """The declaration of one folder of Parquet shards.

    Attributes:
        name: The folder's name within the results folder.
        columns: Arrow types, or their names such as "int64", by column.
        key: The columns that identify a point. Each row then covers the trials
            [start, start + frames) of its point and took `seconds`; those three columns are
            added. An empty key declares a plain table.
        sums: The columns that add over a point's rows, besides `frames` and `seconds`. Lists add
            element by element, to NumPy arrays.
        version: The format version. A change of columns needs a new one.
        upgrades: For each earlier version, a function from its rows to those of the next.
    """

    name: str
    columns: Mapping[str, Any]
    key: tuple[str, ...] = ("curve_id", "snr_db")
    sums: tuple[str, ...] = ()
    version: int = 1
    upgrades: Mapping[int, Callable[[pa.Table], pa.Table]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.name.isidentifier() or self.name[0] == "_" or self.name in RESERVED:
            raise SpecError(
                f"A table cannot be called {self.name!r}. Start with a letter, use letters, "
                f"digits and underscores, and avoid {', '.join(RESERVED)}."
            )
        for name in (*self.key, *self.sums):
            if name not in self.schema.names:
                raise SpecError(f"Table {self.name!r} uses {name!r}: add it to its columns.")

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns, with what a reader needs to know of the table as metadata."""
        columns = {**self.columns, **(RANGE_COLUMNS if self.key else {})}
        description = {"version": self.version, "key": self.key, "sums": self.sums}
        return pa.schema(columns.items(), {METADATA_KEY: json.dumps(description)})

    def conform(self, rows: pa.Table | Sequence[Row], defaults: Row | None = None) -> pa.Table:
        """Give rows this table's schema, taking the columns that they lack from `defaults`."""
        if isinstance(rows, pa.Table):
            given = dict(zip(rows.column_names, rows.columns, strict=True))
        else:
            given = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
        if not len(rows):
            return self.schema.empty_table()
        columns = {name: [value] * len(rows) for name, value in (defaults or {}).items()} | given
        if odd := sorted(columns.keys() ^ set(self.schema.names)):
            raise ValueError(f"The rows and table {self.name!r} differ in the columns {odd}.")
        # Casting refuses 0.5 for an integer column, which direct conversion would truncate.
        arrays = pa.table([columns[name] for name in self.schema.names], self.schema.names).columns
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def points_of(self, rows: pa.Table) -> list[Point]:
        """The point of each row."""
        return list(zip(*(rows[name].to_pylist() for name in self.key), strict=True))

    def add_up(self, rows: pa.Table, totals: dict[Point, Row]) -> None:
        """Add rows to the totals of their points. Other columns keep the first value seen."""
        members: dict[Point, list[int]] = {}
        for index, point in enumerate(self.points_of(rows)):
            members.setdefault(point, []).append(index)
        sums = {name: _addends(rows[name]) for name in (*self.sums, "frames", "seconds")}
        new = {point: indices[0] for point, indices in members.items() if point not in totals}
        if new:
            firsts = rows.drop_columns(["start", *sums]).take(list(new.values())).to_pylist()
            zeros = {name: 0 for name in rows.column_names if name != "start"}
            totals |= {point: zeros | row for point, row in zip(new, firsts, strict=True)}
        for name, values in sums.items():
            for point, indices in members.items():
                totals[point][name] += sum(map(values.__getitem__, indices))


def _addends(column: pa.ChunkedArray) -> list[Any]:
    """A column's values, in a form that adds. A null, where a sum has no meaning, adds nothing."""
    values = column.to_numpy() if pa.types.is_nested(column.type) else column.to_pylist()
    return [0 if value is None else value for value in values]


class Job(ABC):
    """A frozen spec, and a pure function from points and a range of trials to rows.

    A job is pickled to the workers, which share no disk with the driver.

    Attributes:
        table: Where its rows are stored.
        block: Tasks are cut at multiples of this many trials, where the budget allows.
        gpus: The GPUs that one task needs.
        unit: What progress lines call its trials.
    """

    table: Table
    block: int = 1
    gpus: float = 0
    unit: str = "frames"

    @abstractmethod
    def points(self) -> Sequence[Point]:
        """All points of the job, as values of the table's key columns.

        Neighbours with the same first value form a curve, which is never split between tasks.
        """

    @abstractmethod
    def run(self, points: Sequence[Point], trials: range) -> pa.Table | Sequence[Row]:
        """Run some trials of some points.

        A trial's outcome must depend on its point and number alone.

        Returns:
            One row for each point, or several whose `start` and `frames` tile `trials`.
        """
