from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import mimo
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table, write_shard
from mimo.tables import declared
from tests.batch.coins import COINS, Coins, collect, heads

THIRD = mimo.Table(
    "coins",
    {"curve_id": "string", "metal": "string", "snr_db": "float64"}
    | dict.fromkeys(("heads", "tails"), "int64"),
    sums=("heads", "tails"),
    version=3,
    upgrades={
        1: lambda rows: rows.append_column("tails", pc.subtract(rows["frames"], rows["heads"])),
        2: lambda rows: rows.append_column("metal", pa.repeat("gold", len(rows))),
    },
)


class NewCoins(Coins):
    table = THIRD

    def run(self, points, trials):
        rows = super().run(points, trials)
        return [row | {"tails": len(trials) - row["heads"], "metal": "gold"} for row in rows]


def tails(frames):
    return frames - heads(0.25, range(frames))


@pytest.fixture(autouse=True)
def _two_files_of_the_first_version(_work_in_an_empty_folder):
    for frames in (100, 200):
        mimo.collect(Coins((0.25,)), frames=frames)


def test_a_reader_upgrades_the_rows_and_leaves_the_files():
    before = {path: path.read_bytes() for path in Path("results/coins").iterdir()}
    rows = read_table(Folder("results"), THIRD)
    assert rows.schema.equals(THIRD.schema, check_metadata=True)
    assert sum(rows["tails"].to_pylist()) == tails(200)
    assert before == {path: path.read_bytes() for path in Path("results/coins").iterdir()}


def test_old_trials_are_continued_and_other_programs_read_every_column():
    job = NewCoins((0.25,))
    assert collect(job, frames=300)[0]["tails"] == tails(300)
    assert job.computed == 100
    files = "results/coins/*.parquet"
    assert pd.read_parquet("results/coins").tails.sum() == tails(300)
    assert pl.scan_parquet(files).select(pl.sum("tails")).collect().item() == tails(300)
    assert duckdb.sql(f"SELECT sum(tails) FROM '{files}'").fetchall() == [(tails(300),)]


def test_status_reads_a_folder_whose_upgrade_was_interrupted(monkeypatch):
    folder = Folder("results")
    old = read_table(folder, THIRD).filter(pc.field("start") < 100)
    write_shard(folder, THIRD, folder.names("coins")[0], old)
    monkeypatch.setitem(declared.BUILT_IN, "coins", THIRD)
    assert [run["frames_stored"] for run in mimo.status().runs] == [100, 200]


def test_a_version_with_no_upgrade_is_refused():
    with pytest.raises(mimo.SpecError, match="format version 1"):
        read_table(Folder("results"), replace(THIRD, upgrades={2: THIRD.upgrades[2]}))
    mimo.collect(NewCoins(), frames=1)
    with pytest.raises(mimo.SpecError, match="format version 3"):
        read_table(Folder("results"), COINS)
