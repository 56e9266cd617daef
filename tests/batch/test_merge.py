import json
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimo
from mimo.batch.storage import merging
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import new_shard_name, read_table, write_shard
from mimo.batch.storage.store import Store
from mimo.batch.tasks import Task, perform
from mimo.tables.declared import BUILT_IN
from tests.batch.coins import COINS, Coins, heads

FIRST_RELEASE = Path(__file__).parents[1] / "formats/version-1/results"


def write(out, tasks, job=None):
    """Store (biases, start, stop) tasks as one shard."""
    outcomes = [
        perform(job or Coins(), Task(tuple(("a", bias) for bias in biases), range(start, stop)))
        for biases, start, stop in tasks
    ]
    rows = [row for outcome in outcomes for row in outcome.rows.to_pylist()]
    write_shard(Folder(out), COINS, new_shard_name(), COINS.conform(rows))


def spans(*directories):
    """The (start, stop) of every row, by bias, as a plain reader finds them."""
    found = {}
    for file in (file for each in directories for file in Path(each).glob("*.parquet")):
        for row in pd.read_parquet(file).itertuples():
            assert row.heads == heads(row.snr_db, range(row.start, row.start + row.frames))
            found.setdefault(row.snr_db, []).append((row.start, row.start + row.frames))
    return found


def trials(pieces):
    return sorted(trial for start, stop in pieces for trial in range(start, stop))


def most_trials(pieces, reached=0):
    """By trying every chain of disjoint rows."""
    later = {piece for piece in pieces if piece[0] >= reached}
    return max((stop - start + most_trials(later, stop) for start, stop in later), default=0)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@st.composite
def runs(draw, holes):
    """The shards of one run: its tasks cut anywhere, and some lost if it was killed."""
    biases = draw(st.sets(st.sampled_from([0.25, 0.5, 0.75]), min_size=1))
    cuts = sorted({0} | draw(st.sets(st.integers(1, 24), min_size=1, max_size=4)))
    shards = {}
    for start, stop in pairwise(cuts):
        if stop == cuts[-1] or not (holes and draw(st.booleans())):
            shards.setdefault(draw(st.integers(0, 1)), []).append((biases, start, stop))
    return list(shards.values())


@pytest.mark.parametrize("holes", [False, True])
@given(data=st.data(), copy_over=st.booleans())
def test_random_folders_merge_with_nothing_lost_or_doubled(holes, data, copy_over):
    with tempfile.TemporaryDirectory() as root:
        folders = []
        for shards in data.draw(st.lists(runs(holes), min_size=2, max_size=3)):
            folders.append(f"{root}/{len(folders)}")
            for tasks in shards:
                write(folders[-1], tasks)
        offered = spans(*(f"{folder}/coins" for folder in folders))
        out, *sources = folders
        before = [contents(source) for source in sources]
        if copy_over:
            for source in sources:
                shutil.copytree(source, out, dirs_exist_ok=True)
        (tally,) = mimo.merge([] if copy_over else sources, out=out).tables

        merged, everything = spans(f"{out}/coins"), spans(f"{out}/coins", f"{out}/_overlaps/coins")
        known = {bias: sorted(set(trials(pieces))) for bias, pieces in offered.items()}
        for bias, pieces in offered.items():
            held = trials(merged[bias])
            assert len(held) == len(set(held)) == most_trials(pieces)
            assert sorted(set(trials(everything[bias]))) == known[bias]
            assert holes or held == known[bias]
        assert tally["frames"] == sum(len(trials(pieces)) for pieces in merged.values())
        assert tally["frames"] + tally["frames_to_redo"] == sum(map(len, known.values()))

        assert before == [contents(source) for source in sources]
        once = contents(f"{out}/coins")
        mimo.merge(sources, out=out)
        assert contents(f"{out}/coins") == once


def test_rows_that_overlap_in_part_are_reported_and_fit_in_later():
    write("results", [([0.5], 0, 10)])
    write("other", [([0.5], 5, 30)])
    merged = mimo.merge("other")
    assert (merged.tables[0]["frames"], merged.tables[0]["frames_to_redo"]) == (25, 5)
    assert "results/_overlaps" in str(merged)
    write("third", [([0.5], 10, 32)])
    assert mimo.merge("third").tables[0]["frames_to_redo"] == 0
    assert trials(spans("results/coins")[0.5]) == list(range(32))


def test_a_merge_cut_short_doubles_nothing_and_is_finished_by_the_next(monkeypatch):
    write("results", [([0.25, 0.5], 0, 10)])
    write("other", [([0.5], 0, 30)])
    with monkeypatch.context() as patch:
        patch.setattr(merging, "write_shard", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            mimo.merge("other")
    read_table(Folder("results"), COINS)
    mimo.merge("other")
    assert spans("results/coins") == {0.25: [(0, 10)], 0.5: [(0, 30)]}


def test_a_command_that_is_open_during_a_merge_reads_on():
    write("results", [([0.5], 0, 10)])
    write("other", [([0.5], 0, 30)])
    store, point = Store(Folder("results"), COINS), ("a", 0.5)
    mimo.merge("other")
    assert [rows["frames"].to_pylist() for rows in store.rows_with({point})] == [[10]]
    store.refresh()
    assert store.stored([point]) == {point: [range(30)]}


def test_two_versions_of_a_users_job_are_not_pooled():
    class Edited(Coins):
        def run(self, points, trials):
            return [row | {"heads": 0} for row in super().run(points, trials)]

    write("results", [([0.5], 0, 16)])
    write("other", [([0.5], 0, 16), ([0.5], 16, 64)], Edited())
    with pytest.raises(mimo.SpecError, match="different counts for the same trials"):
        mimo.merge("other")
    assert spans("results/coins") == {0.5: [(0, 16)]}


def test_a_folder_copied_over_another_loses_only_the_shared_curve_until_it_is_merged(cli):
    mimo.sttc_simulate(["tarokh-4", "baro-4"], snr="10,14", frames=300, out="A")
    mimo.sttc_simulate(["tarokh-4", "tarokh-8"], snr=10, frames=500, out="B")
    mimo.detect("zf", tx=2, rx=2, snr=10, frames=64, out="B")
    shutil.copytree("B", "A", dirs_exist_ok=True)

    shown = cli("show", "--out", "A", "--json")
    assert {row["curve"] for row in json.loads(shown.stdout)} == {"baro-4", "tarokh-8", "zf"}
    assert "frames of tarokh-4 twice" in shown.stderr
    assert cli("show", "tarokh-4", "--out", "A").exit_code == 2
    for command in ("status", "report"):
        ended = cli(command, "--out", "A")
        assert (ended.exit_code, "mimo merge --out A" in ended.stderr) == (0, True)

    assert cli("merge", "--out", "A").exit_code == 0
    mimo.sttc_simulate(["tarokh-4", "baro-4"], snr="10,14", frames=300, out="one")
    mimo.sttc_simulate(["tarokh-4", "tarokh-8"], snr=10, frames=500, out="one")
    mimo.detect("zf", tx=2, rx=2, snr=10, frames=64, out="one")
    columns = ["curve", "snr_db", "frames", "bit_errors"]
    pd.testing.assert_frame_equal(mimo.load("A")[columns], mimo.load("one")[columns])
    assert {run["state"] for run in mimo.status(out="A").runs} == {"finished"}


def test_every_table_model_and_record_of_the_first_release_arrives_once():
    for _ in range(2):
        mimo.merge(FIRST_RELEASE, out="joined")
    assert sorted(path.relative_to("joined") for path in contents("joined")) == sorted(
        path.relative_to(FIRST_RELEASE) for path in contents(FIRST_RELEASE)
    )
    for table in BUILT_IN.values():
        assert read_table(Folder("joined"), table) == read_table(Folder(FIRST_RELEASE), table)


def test_two_trainings_of_one_model_both_keep_a_name():
    for out, weights in [("results", b"ours"), ("other", b"theirs")]:
        Folder(out).write("models/net-1.npz", weights)
        Folder(out).write("models/m.txt", b"net-1.npz\n")
    Folder("other").write("probes/deep/1.npy", b"outputs")
    assert len(mimo.merge("other").notes) == 2
    assert mimo.merge("other").files_copied == 0
    models = Path("results/models")
    named = {f.stem: (models / f.read_text().strip()).read_bytes() for f in models.glob("*.txt")}
    assert (named.pop("m"), list(named.values())) == (b"ours", [b"theirs"])
    assert Path("results/probes/deep/1.npy").read_bytes() == b"outputs"


@pytest.mark.parametrize("unfinished", ["results", "other"])
def test_of_two_records_of_one_command_the_finished_one_stays(unfinished):
    for out in ("results", "other"):
        mimo.sttc_simulate("tarokh-4", snr=10, frames=64, out=out)
    (record,) = Path(unfinished, "runs").iterdir()
    record.write_text(record.read_text().replace('"finished"', '"running"'))
    mimo.merge("other")
    assert [run["state"] for run in mimo.status().runs] == ["finished"]


def test_a_target_within_its_source_or_among_the_sources_is_not_copied_into_itself():
    write("results", [([0.5], 0, 10)])
    for _ in range(2):
        mimo.merge(["results", "./results/all/"], out="results/all")
    assert len(contents("results/all")) == 1


@pytest.mark.parametrize("arguments", [[], ["nowhere"], ["."], [""]])
def test_what_is_no_results_folder_is_refused_and_nothing_is_made(cli, arguments):
    assert cli("merge", *arguments).exit_code == 2
    assert not list(Path().iterdir())
