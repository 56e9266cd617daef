import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimo
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table
from tests.batch.coins import COINS, Coins, collect, heads

grids = st.sets(st.sampled_from([0.1, 0.25, 0.5, 0.75]), min_size=1).map(sorted).map(tuple)


def shards():
    return sorted(Path("results/coins").glob("*.parquet"))


@given(st.lists(st.tuples(grids, st.integers(1, 400)), min_size=1, max_size=5))
def test_any_history_gives_exact_counts_and_stores_no_trial_twice(history):
    largest = {}
    with tempfile.TemporaryDirectory() as out:
        for biases, frames in history:
            rows = mimo.collect(Coins(biases), frames=frames, out=out)
            assert [(row["frames"], row["heads"]) for row in rows] == [
                (frames, heads(bias, range(frames))) for bias in biases
            ]
            largest |= {bias: max(frames, largest.get(bias, 0)) for bias in biases}
        stored = pd.read_parquet(f"{out}/coins").groupby("snr_db")[["frames", "heads"]].sum()
    assert stored.to_dict("index") == {
        bias: {"frames": frames, "heads": heads(bias, range(frames))}
        for bias, frames in largest.items()
    }


def test_running_again_computes_and_changes_nothing():
    mimo.collect(Coins(), frames=500)
    files = {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}
    job = Coins()
    collect(job, frames=500)
    assert job.computed == 0
    assert files == {p: p.read_bytes() for p in Path("results").rglob("*") if p.is_file()}


def test_more_frames_and_points_compute_only_what_is_missing():
    mimo.collect(Coins((0.25, 0.5)), frames=100)
    job = Coins((0.5, 0.75))
    collect(job, frames=300)
    assert job.computed == 200 + 300


def test_an_interrupt_keeps_what_is_done():
    class Interrupted(Coins):
        def run(self, points, trials):
            if len(self.calls) == 2:
                raise KeyboardInterrupt
            return super().run(points, trials)

    first, second = Interrupted(), Coins()
    with pytest.raises(KeyboardInterrupt):
        collect(first, frames=50_000)
    assert mimo.status().runs[0]["frames_stored"] == first.computed > 0
    collect(second, frames=50_000)
    assert first.computed + second.computed == 100_000


def test_a_flipped_bit_is_never_read_as_a_count():
    clean = mimo.collect(Coins(), frames=200)
    (shard,) = shards()
    content = shard.read_bytes()
    for position in range(4, len(content), 97):
        shutil.rmtree("results")
        shard.parent.mkdir(parents=True)
        shard.write_bytes(
            content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        )
        try:
            rows = mimo.collect(Coins(), frames=200)
        except mimo.SpecError as error:
            message = str(error)
        else:
            message = shard.name
            assert [row["heads"] for row in rows] == [row["heads"] for row in clean]
        assert shard.name in message


def test_a_copied_shard_is_refused_until_a_merge():
    clean = mimo.collect(Coins(), frames=100)
    (shard,) = shards()
    shutil.copy(shard, shard.with_name("copy.parquet"))
    with pytest.raises(mimo.SpecError, match="mimo merge --out results"):
        read_table(Folder("results"), COINS)
    with pytest.raises(mimo.SpecError, match="mimo merge --out results"):
        mimo.collect(Coins(), frames=100)
    assert mimo.collect(Coins(curves=("b",)), frames=100)[0]["heads"] == clean[0]["heads"]
    mimo.merge()
    assert shard.exists()
    assert mimo.collect(Coins(), frames=100) == clean


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (mimo.Table("coins", COINS.columns, sums=("heads",), version=2), "format version 2"),
        (mimo.Table("coins", {**COINS.columns, "heads": "float64"}), "other columns"),
    ],
)
def test_shards_of_another_format_are_refused_and_left_alone(table, complaint):
    mimo.collect(type("Other", (Coins,), {"table": table})(), frames=10)
    before = shards()
    with pytest.raises(mimo.SpecError, match=complaint):
        mimo.collect(Coins(), frames=10)
    assert shards() == before


def test_without_a_folder_nothing_is_kept():
    assert mimo.collect(Coins(), frames=10, out=None)[0]["frames"] == 10
    assert not list(Path().iterdir())
