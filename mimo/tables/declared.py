"""Finding the declaration of a table that a results folder holds."""

import pkgutil
from importlib import import_module

from mimo import tables
from mimo.batch.job import Table
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import stored_table

BUILT_IN = {
    table.name: table
    for module in pkgutil.iter_modules(tables.__path__)
    for table in vars(import_module(f"mimo.tables.{module.name}")).values()
    if isinstance(table, Table)
}


def declared_table(folder: Folder, name: str) -> Table | None:
    """Ours, which can read its earlier versions, or else the one that a user's files carry."""
    return BUILT_IN.get(name) or stored_table(folder, name)
