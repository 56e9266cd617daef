"""The tables that a writer has open in one results folder."""

from contextlib import ExitStack

from mimo.batch.job import Table
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.locks import sole_writer
from mimo.batch.storage.store import Store


class Stores:
    """Claims and surveys each table on first use, and keeps it for any number of engines.

    Attributes:
        dry_run: Whether to only look, claiming nothing.
    """

    def __init__(self, folder: Folder, *, dry_run: bool = False) -> None:
        self.folder, self.dry_run = folder, dry_run
        self._open: dict[str, Store] = {}
        self._locks = ExitStack()

    def open(self, table: Table) -> Store:
        """The store of a table."""
        if table.name not in self._open:
            confirm = None
            if not self.dry_run:
                self.folder.require_writable()
                confirm = self._locks.enter_context(sole_writer(self.folder, table.name))
            self._open[table.name] = Store(self.folder, table, confirm)
        return self._open[table.name]

    def flush(self) -> None:
        """Write all rows that are still in memory."""
        for store in self._open.values():
            store.flush()

    def close(self) -> None:
        """Free the tables for other writers. Rows that were not flushed are dropped."""
        self._open.clear()
        self._locks.close()
