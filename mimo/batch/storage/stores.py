"""The tables that a command has open in one results folder, and its claims on their points."""

import json
import logging
from collections.abc import Collection
from numbers import Real

import numpy as np

from mimo.batch.job import Point, Table
from mimo.batch.storage.claims import Claims, LostClaim
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.store import Store

log = logging.getLogger(__name__)


class Stores:
    """Surveys each table on first use, and keeps it for any number of engines.

    Attributes:
        dry_run: Whether to only look, claiming nothing.
        is_private: Whether no other command can know the folder, so that it needs no claims.
    """

    def __init__(self, folder: Folder, *, dry_run: bool = False, is_private: bool = False) -> None:
        self.folder, self.dry_run, self.is_private = folder, dry_run, is_private
        self.claims = Claims(folder)
        self._open: dict[str, Store] = {}

    def open(self, table: Table) -> Store:
        """The store of a table."""
        if table.name not in self._open:
            if not self.dry_run:
                self.folder.require_writable()
            self._open[table.name] = Store(self.folder, table, writes=not self.dry_run)
        return self._open[table.name]

    def claim(self, store: Store, points: Collection[Point]) -> list[Point]:
        """Take those points that no other command is computing, and see what others have stored."""
        if self.dry_run or self.is_private:
            return list(points)
        named = {point: _name(point) for point in points}
        wanted = set(named.values())
        if self.claims.holds(store.table.name, wanted):
            return list(points)
        taken = self.claims.take(store.table.name, wanted)
        store.refresh()
        return [point for point, name in named.items() if name in taken]

    @property
    def is_taken_over(self) -> bool:
        """Whether a flush has found that another command took the points last claimed."""
        return not (self.is_private or self.claims)

    def flush(self) -> None:
        """Write all rows that are still in memory, or drop them if their points were taken over."""
        try:
            for store in self._open.values():
                store.flush(self.claims.confirm)
        except LostClaim as error:
            log.warning("%s Its last rows are dropped, so that none is stored twice.", error)
            for store in self._open.values():
                store.drop_buffer()
            self.claims.release()

    def close(self) -> None:
        """Free the points for other commands. Rows that were not flushed are dropped."""
        self._open.clear()
        self.claims.close()


def _name(point: Point) -> str:
    """One line of text, the same for equal points: 0, -0.0 and NumPy's zero are one SNR."""
    values = [float(each) + 0.0 if isinstance(each, Real | np.bool_) else each for each in point]
    return json.dumps(values, default=str)
