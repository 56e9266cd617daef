import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.compute as pc
import pytest

from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table, write_shard
from mimo.microsim.competition import compete, factors
from mimo.report.microsim import read_evaluations, read_gates
from mimo.report.microsim_tables import evaluation_tables
from mimo.studies.microsim.cases import microsim_evaluate
from mimo.tables.microsim import VERDICTS


def by_case(rows):
    return pd.DataFrame(rows).set_index("case")


def test_the_folder_gives_the_tables_that_evaluate_printed(evaluated):
    result, out = evaluated
    assert read_evaluations(Folder(out)) == [result.evaluation]


def test_tables_equal_a_plain_groupby(evaluated):
    result, out = evaluated
    verdicts = pd.read_parquet(out / "microsim_verdicts")
    verdicts["right"] = verdicts.verdict == verdicts.reference
    for rows, column in [
        (result.evaluation.accuracy, "right"),
        (result.evaluation.times, "seconds"),
    ]:
        expected = verdicts.pivot_table(column, "case", "method")
        cases = expected.drop("random")
        expected.loc["mean"], expected.loc["std dev"] = cases.mean(), cases.std()
        table = by_case(rows).loc[expected.index, expected.columns]
        assert table.to_numpy() == pytest.approx(expected.to_numpy())
    times = by_case(result.evaluation.times).loc["hong-4"]
    assert times.paper_improvement == pytest.approx(100 * (1 - times.paper / times.simulation))


def test_improvements_are_computed_as_in_the_paper(evaluated):
    accuracy, times = (by_case(getattr(evaluated[0].evaluation, t)) for t in ("accuracy", "times"))
    # The last columns of the paper's tables III and IV, cases 3 to 7.
    printed = [95.91, 43.94, 69.23, 21.62, 88.00], [96.85, 97.70, 99.16, 99.60, 97.29]
    assert accuracy.published_improvement[:5].tolist() == pytest.approx(printed[0], abs=0.01)
    assert times.published_improvement[:5].tolist() == pytest.approx(printed[1], abs=0.01)
    assert accuracy.published_gate["mean"] == pytest.approx(0.926)
    assert pd.isna(accuracy.published_gate["random"])


def test_each_example_shows_a_round_that_the_votes_winner_did_not_lose(evaluated):
    examples = evaluated[0].evaluation.examples
    assert [row["channel"] for row in examples] == ["random", "paper", "symmetric"]
    for row in examples:
        assert (row["first"], row["second"]) == ("hong-4", "[2 2 0 1; 0 0 2 2]")
        wins = row["vote"] == "first"
        assert compete(*factors([row["first_ber"], row["second_ber"]], row["snr_db"]), wins) == wins


def test_an_empty_folder_has_no_tables():
    assert read_evaluations(Folder("absent")) == read_gates(Folder("absent")) == []


def test_an_unfinished_evaluation_has_gaps_not_zeros(evaluated):
    rows = read_table(Folder(evaluated[1]), VERDICTS)
    lost = (pc.field("method") == "microsim") & (pc.field("case") == "chen-4")
    write_shard(
        Folder("out"), VERDICTS, "part.parquet", rows.filter(~lost & (pc.field("start") < 3))
    )
    (evaluation,) = read_evaluations(Folder("out"))
    chen, *_, mean, _, _ = evaluation.accuracy
    assert (chen["pairs"], chen["microsim"], chen["paper_improvement"]) == (3, None, None)
    assert mean["microsim"] is None
    assert evaluation.gates == evaluation.examples == []
    assert "chen-4" in str(evaluation_tables(evaluation)[0])


def test_seeds_are_kept_apart(evaluated, small):
    shutil.copytree(evaluated[1], "out")
    second = microsim_evaluate("liao-4", pairs=2, long_frames=200, seed=1, out="out", **small)
    assert read_evaluations(Folder("out")) == [evaluated[0].evaluation, second.evaluation]
    assert len(read_gates(Folder("out"))) == 4


def test_importing_the_studies_loads_no_heavy_library():
    modules = "mimo.studies.microsim.cases, mimo.studies.microsim.pair"
    heavy = {"numba", "sklearn", "scipy", "torch", "ray", "pandas"}
    script = f"import sys, {modules}; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
