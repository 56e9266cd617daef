import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from mimo.errors import MissingModel
from mimo.microsim.competition import compete, factors
from mimo.sttc.chain import count_errors
from mimo.sttc.link import trellis_link
from mimo.sttc.notation import parse_code
from mimo.studies.microsim.cases import microsim_evaluate
from mimo.studies.microsim.dataset import microsim_dataset
from mimo.studies.microsim.gates import microsim_fit
from mimo.studies.microsim.pair import microsim_compare

CASES = ["chen-4", "inoue-4", "blum-4", "liao-4", "hong-4"]
METHODS = ["microsim", "paper", "symmetric", "always-first", "simulation"]


def stored(out, table, key):
    rows = pd.read_parquet(Path(out, table)).drop(columns="seconds")
    return rows.sort_values([*key, "start"], ignore_index=True)


def files(out):
    kept = (path for path in Path(out).rglob("*.*") if path.parent.name != "runs")
    return {path: path.stat().st_mtime_ns for path in kept if path.suffix in (".json", ".parquet")}


def simulated_winner(first, second, frames, purpose):
    snr_db = range(0, 25, 2)
    codes = [parse_code(first), parse_code(second)]
    errors = count_errors(codes, trellis_link(), snr_db, range(frames), 0, purpose)[..., 1]
    return "first" if compete(*factors(errors, snr_db), coin=False) else "second"


def test_the_symmetric_gate_meets_its_targets_at_full_training_size():
    result = microsim_evaluate(
        gate="symmetric", pairs=40, long_frames=3000, out=None, backend="inline"
    )
    cases, random = (row for row in result.evaluation.controls if row["method"] == "symmetric")
    assert cases["same_winner"] == random["same_winner"] == 1
    assert cases["accuracy_long"] >= 0.88
    assert random["accuracy_long"] >= 0.75


def test_evaluate_has_a_row_for_each_case_and_method(evaluated):
    rows = json.loads(json.dumps(evaluated[0].to_json()))
    assert [(row["case"], row["method"]) for row in rows] == [
        (case, method) for case in [*CASES, "random"] for method in METHODS
    ]
    for row in rows:
        if row["method"] == "always-first":
            assert row["accuracy"] + row["accuracy_swapped"] == pytest.approx(1)
        elif row["method"] != "paper":
            assert row["accuracy"] == row["accuracy_swapped"]
            assert row["seconds"] > 0


def test_each_reference_is_a_simulation_on_its_own_draws(evaluated):
    verdicts = pd.read_parquet(evaluated[1] / "microsim_verdicts")
    for row in verdicts[verdicts.method == "simulation"].itertuples():
        assert row.reference == simulated_winner(row.first, row.second, 200, "test")
        assert row.reference_long == simulated_winner(row.first, row.second, 400, "confirm")
        assert row.verdict == simulated_winner(row.first, row.second, 200, "train")
    assert (verdicts.reference != verdicts.reference_long).any()


def test_labels_say_whether_the_vote_matches_the_simulation(evaluated):
    rows = pd.read_parquet(evaluated[1] / "microsim_features")
    assert (rows.agrees == (rows.vote == rows.reference)).all()
    champions = rows[rows["first"].isin(["[0 0 2 1; 2 1 0 0]", "[2 0 1 3; 2 2 0 1]"])]
    assert len(champions) == 2 * 12 * 20
    for row in champions.drop_duplicates("pair_id").itertuples():
        assert row.reference == simulated_winner(row.first, row.second, 200, "train")


def test_a_rerun_computes_nothing_and_a_larger_run_only_adds(evaluated, small):
    shutil.copytree(evaluated[1], "out")
    microsim_compare("liao-4", "2200/2000", out="out", **small)  # The first measures its gate.
    before = files("out")
    microsim_dataset(out="out", **small)
    microsim_fit(out="out", **small)
    microsim_compare("hong-4", "2000/0000", out="out", **small)
    assert microsim_evaluate(pairs=8, long_frames=400, out="out", **small) == evaluated[0]
    fewer = microsim_evaluate("0223/2212", pairs=3, long_frames=400, out="out", **small)
    assert {(row["case"], row["pairs"]) for row in fewer} == {("0223/2212", 3), ("random", 3)}
    assert files("out") == before

    microsim_evaluate("hong-4", pairs=10, long_frames=400, out="out", **small)
    assert len(pd.read_parquet("out/microsim_verdicts")) == 5 * (6 * 8 + 2 * 2)


def test_ray_stores_the_same_rows_and_gates(evaluated, small, ray_cluster):
    microsim_evaluate(pairs=8, long_frames=400, out="out", **small | {"backend": "ray"})
    for table, key in [
        ("microsim_features", ["pair_id"]),
        ("microsim_verdicts", ["case_id", "method"]),
    ]:
        pd.testing.assert_frame_equal(
            stored("out", table, key), stored(evaluated[1], table, key), check_exact=True
        )
    for file in (evaluated[1] / "models").iterdir():
        assert Path("out/models", file.name).read_bytes() == file.read_bytes()


def test_a_gate_fitted_after_an_interrupted_dataset_is_the_same(gate_files, small):
    microsim_dataset(out="out", **small | {"opponents": 7, "channels": 3})
    fitted = microsim_fit(gate="paper", out="out", **small)
    assert Path(fitted.model).read_bytes() == gate_files["paper"].read_bytes()


@pytest.mark.parametrize(
    ("champion", "case", "rx"),
    [("tarokh-8", "baro-8", 2), ("tarokh-8-8psk", "chen-8-8psk", 1)],
)
def test_own_codes_and_links(champion, case, rx, small):
    setting = small | {"opponents": 8, "frames": 50, "rx": rx, "snr": "0:4:16", "out": "out"}
    result = microsim_evaluate(case, champions=champion, pairs=3, long_frames=100, **setting)
    assert {row["case"] for row in result} == {case, "random"}
    assert "not checked against print" in str(result)
    assert "As published" not in str(result)
    assert result.evaluation.examples[0]["first"] == case

    # The file brings its link along.
    gate, silent = microsim_fit(champion, **setting).model, np.zeros((2, 6), int)
    psk = parse_code(case).psk
    judged = microsim_compare(silent, case, gate=gate, psk=psk, frames=50, out=None)
    assert (judged.winner, f"2x{rx}" in judged.scope) == ("second", True)


def test_compare_names_one_winner_in_both_orders(cli, gate_files):
    def compare(*codes):
        result = cli("microsim", "compare", *codes, "--gate", gate_files["symmetric"], "--json")
        return json.loads(result.stdout)

    one, other = compare("liao-4", "2200/2000"), compare("2200/2000", "liao-4")
    assert (one["winner"], other["winner"]) == ("first", "second")
    assert one["trials"] == other["trials"] >= 1
    assert compare("tarokh-4", "002100/210000")["winner"] == "tie"


@pytest.mark.parametrize("kind", ["paper", "symmetric"])
def test_compare_gives_the_accuracy_that_evaluate_finds_for_its_gate(gate_files, kind):
    judged = microsim_compare("liao-4", "2200/2000", gate=gate_files[kind], out="out")
    assert not Path("out/microsim_verdicts").exists()
    microsim_evaluate(
        "random", gate=gate_files[kind], pairs=199, frames=200, long_frames=1, out="out"
    )
    rows = pd.read_parquet("out/microsim_verdicts").dropna(subset="verdict")
    rows = rows[(rows.method == kind) & (rows.start % 2 == 0)]  # These share no code.
    right = int((rows.verdict == rows.reference).sum())
    assert (judged.accuracy, judged.accuracy_pairs) == (right / len(rows), len(rows))
    interval = binomtest(right, len(rows)).proportion_ci()
    assert (judged.accuracy_low, judged.accuracy_high) == pytest.approx(interval)
    assert f"accuracy is {judged.accuracy:.2f}" in str(judged)


def test_a_gate_that_saw_nearly_all_codes_of_its_size_is_measured_on_the_rest():
    tiny = {"champions": "10/01", "psk": 2, "frames": 50, "out": None}
    assert 0 < microsim_compare("10/01", "11/01", opponents=9, **tiny).accuracy_pairs <= 3
    assert "accuracy is unknown" in str(microsim_compare("10/01", "11/01", opponents=14, **tiny))


def test_with_no_vote_accepted_compare_simulates_and_evaluate_counts_a_miss(gates, cli):
    network = gates["symmetric"].network
    refusing = replace(network, biases=[*network.biases[:-1], np.array([-1e30])])
    Path("gate.json").write_bytes(replace(gates["symmetric"], network=refusing).to_bytes())

    judged = microsim_compare("2200/2000", "liao-4", gate="gate.json", out=None)
    assert (judged.winner, judged.trials, judged.method) == ("second", 100, "simulation")
    assert "accepted none of 100" in str(judged)
    assert (judged.accuracy, judged.accuracy_pairs) == (None, 0)

    budgets = {"pairs": 2, "trials": 7, "frames": 50, "long_frames": 50}
    result = microsim_evaluate("random", gate=Path("gate.json"), out=None, **budgets)
    (row,) = (row for row in result if row["method"] == "symmetric")
    assert (row["accuracy"], row["accuracy_swapped"], row["accuracy_long"]) == (0, 0, 0)
    assert (row["no_verdict"], row["trials"]) == (1, 7)
    assert [example["channel"] for example in result.evaluation.examples] == ["random"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare tarokh-8 baro-8", "sttc compare"),
        ("compare tarokh-4 tarokh-8-8psk", "sttc compare"),
        ("compare tarokh-4 baro-4 --gate GATE --rx 2", "--rx"),
        ("compare tarokh-4 baro-4 --gate GATE --snr 0:4:24", "--snr"),
        ("compare tarokh-4 baro-4 --gate GATE --champions liao-4", "--champions"),
        ("compare tarokh-4 baro-4 --gate absent.json", "absent.json"),
        ("compare tarokh-4 baro-4 --gate .", "Cannot read the gate"),
        ("compare tarokh-4 0021/2109", "symbol 9"),
        ("evaluate tarokh-16", "sttc compare"),
        ("evaluate --gate GATE --gate symmetric", "two gates of one kind"),
        ("evaluate --pairs 0", "--pairs"),
        ("fit tarokh-4 tarokh-16", "one size"),
        ("fit --snr 10", "--snr has 1"),
        ("fit --gate other", "--gate"),
        ("dataset --opponents 10000 --channels 1000", "20,000,000 rows"),
        ("dataset 10/01 --psk 2", "only 15"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, gate_files, command, message):
    words = [gate_files["symmetric"] if word == "GATE" else word for word in command.split()]
    result = cli("microsim", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not files("results")


def test_a_missing_gate_may_yet_be_made_by_an_earlier_step():
    with pytest.raises(MissingModel):
        microsim_compare("tarokh-4", "baro-4", gate="absent.json")


def test_a_damaged_stored_gate_is_left_alone(evaluated, gate_files, cli):
    shutil.copytree(evaluated[1], "results")
    Path("results/models", gate_files["symmetric"].name).write_text("{")
    before = files("results")
    result = cli("microsim", "fit", "--opponents", 12, "--channels", 20, "--frames", 200)
    assert (result.exit_code, "delete it" in result.stderr) == (2, True)
    assert files("results") == before


def test_the_limit_on_rows_counts_the_symmetric_gates_extra_pairs(cli):
    champions = [f"00{a}{b}/2100" for a in range(1, 4) for b in range(1, 4)] + ["baro-4"]
    refusal = cli("microsim", "fit", *champions, "--opponents", 10_000, "--channels", 1)
    assert (refusal.exit_code, "1,100,000 rows" in refusal.stderr) == (2, True)
