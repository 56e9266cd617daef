import pkgutil
from importlib import import_module
from pathlib import Path

import mimo.tables
from mimo.batch.job import Table


def test_the_manual_names_every_table_and_column():
    page = (Path(__file__).parents[2] / "docs/results.md").read_text(encoding="utf-8")
    modules = pkgutil.iter_modules(mimo.tables.__path__, "mimo.tables.")
    values = [value for module in modules for value in vars(import_module(module.name)).values()]
    tables = [value for value in values if isinstance(value, Table)]
    names = {name for table in tables for name in (table.name, *table.schema.names)}
    assert "microsim_verdicts" in names
    assert sorted(name for name in names if f"`{name}`" not in page) == []
