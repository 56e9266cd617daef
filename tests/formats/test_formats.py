"""Every later version must open, whole, what each released format version stored.

`expected.json` holds what the version that wrote a folder read from it. Never regenerate either.
`added` holds the first files of tables that were introduced later, and `kronecker` a correlated
link as release 0.1.0 stored it.
"""

import json
import math
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
import torch

import mimo
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table
from mimo.microsim.gate import Gate
from mimo.tables.declared import BUILT_IN as TABLES

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("version-*")), ids=lambda path: path.name)
def expected(request):
    shutil.copytree(request.param / "results", "results")
    return json.loads((request.param / "expected.json").read_text())


def test_each_current_format_has_a_fixture():
    for name, table in TABLES.items():
        assert list(HERE.glob(f"**/version-{table.version}/results/{name}/*.parquet")), name


def test_every_table_opens_with_every_value(expected):
    for name, count in expected["rows"].items():
        stored = pd.read_parquet(f"results/{name}")
        opened = read_table(Folder("results"), TABLES[name]).to_pandas()
        assert len(opened) == count
        pd.testing.assert_frame_equal(opened[stored.columns], stored)


@pytest.mark.parametrize("path", sorted(HERE.glob("added/*/results/*")), ids=lambda path: path.name)
def test_every_added_table_opens_with_every_value(path):
    stored = pd.read_parquet(path)
    opened = read_table(Folder(path.parent), TABLES[path.name]).to_pandas()
    assert len(stored)
    pd.testing.assert_frame_equal(opened[stored.columns], stored)


def test_the_rates_are_the_same(expected):
    for found, known in zip(mimo.load().to_dict("records"), expected["rates"], strict=True):
        # A weighted estimate without an interval is now unknown. Its sums are checked above.
        is_open = {rate for rate in ("fer", "ber") if math.isnan(found[f"{rate}_high"])}
        assert found["estimator"] == "fade" or not is_open
        wanted = known | dict.fromkeys(is_open, math.nan)
        assert {name: found[name] for name in known} == pytest.approx(wanted, nan_ok=True)


@pytest.mark.parametrize("out", ["results", "merged"])
def test_a_rate_that_uniform_directions_got_wrong_is_unknown(out):
    """Release 0.1.0 gave 2.5e-8 for the first code, whose FER is 1.3e-6. The second is right."""
    shutil.copytree(HERE / "uniform-directions", "results/sttc_fade")
    if out == "merged":
        mimo.merge("results", out=out)
    rates = mimo.load(out).set_index("curve")["fer"]
    assert math.isnan(rates["0212/2320/2332/0221"])
    assert rates["tarokh-4"] == pytest.approx(6.87e-6, rel=1e-3)


def test_the_records_and_the_report_open(expected):
    assert [run["state"] for run in mimo.status().runs] == ["finished"] * expected["runs"]
    page = Path(mimo.write_report().file).read_text()
    for name in ("tarokh-4", "hong-4", "detnet-shared", "kbest"):
        assert name in page
    assert "Release 0.1.0 could miss rare errors" in page
    assert "Gain of the first" not in page


def test_the_detnet_gives_the_same_estimates(expected):
    (file,) = Path("results/models").glob("*.npz")
    gram, matched = (torch.tensor(expected["detnet"][name]) for name in ("gram", "matched"))
    estimates = mimo.load_model(file).network()(gram, matched)
    torch.testing.assert_close(estimates, torch.tensor(expected["detnet"]["estimates"]))


def test_the_gates_accept_the_same_votes(expected):
    for name, known in expected["gates"].items():
        gate = Gate.from_bytes(Path("results/models", name).read_bytes(), name)
        assert gate.network.accepts(known["inputs"]).tolist() == known["accepted"]
        assert mimo.microsim_compare("hong-4", "2201/0022", gate=f"results/models/{name}").trials


def test_a_curve_id_still_means_the_same_draws(expected):
    """Otherwise new counts would be added to old ones that they do not continue."""
    mimo.sttc_simulate(["tarokh-4", "2013/2201"], snr="10,20", frames=64, out="new")
    mimo.detect(["zf", "kbest:k=4"], tx=2, rx=4, snr="0,6", frames=64, out="new")
    both = mimo.load("new").merge(mimo.load(), on=["curve_id", "snr_db"])
    assert len(both) == 8, "Raising an algorithm version is fine: then compare a newer fixture."
    assert list(both["bit_errors_x"]) == list(both["bit_errors_y"])


@pytest.fixture
def old_and_new():
    """Release 0.1.0's folder, with newer links added, and then an old file copied in."""
    shutil.copytree(HERE / "version-1/results", "results")
    mimo.detect("zf", tx=2, rx=4, snr=6, frames=64, rx_correlation=0.9)
    mimo.detect("zf", tx=2, rx=4, snr=6, frames=64, csi_error=0.1)
    mimo.sttc_simulate("tarokh-4", snr=10, frames=32, doppler=0.01)
    shutil.copytree(HERE / "kronecker", "results/detection", dirs_exist_ok=True)
    mimo.merge(out="results")


def test_old_curves_have_their_settings_and_join_new_ones(old_and_new):
    assert list(mimo.load(rx_correlation=0.5)["channel"]) == ["kronecker(0, 0.5)"]
    rows = mimo.show("zf", x="rx_correlation", snr=6, where="csi_error=0")
    assert [(row["curve"], row["rx_correlation"]) for row in rows] == [
        ("zf", correlation) for correlation in (0, 0.5, 0.9)
    ]
    assert set(mimo.load("results", "detnet")["training_seed"]) == {0}


@pytest.mark.parametrize(
    ("table", "setting"), [("detection", "rx_correlation"), ("sttc", "doppler")]
)
def test_other_programs_read_old_and_new_files_together(old_and_new, table, setting):
    files = f"results/{table}/*.parquet"
    loaded = mimo.load(table=table)
    wanted = loaded.groupby(setting)["bit_errors"].sum().to_dict()
    assert len(wanted) > 1
    rows = pd.read_parquet(f"results/{table}")
    values = rows["link_settings"].map(lambda text: json.loads(text).get(setting, 0))
    assert rows.groupby(values)["bit_errors"].sum().to_dict() == wanted
    value = pl.col("link_settings").str.json_path_match(f"$.{setting}").cast(float).fill_null(0)
    assert dict(pl.read_parquet(files).group_by(value).agg(pl.sum("bit_errors")).rows()) == wanted
    query = (
        f"SELECT coalesce((link_settings->>'{setting}')::DOUBLE, 0), sum(bit_errors) FROM '{files}'"
    )
    assert dict(duckdb.sql(f"{query} GROUP BY 1").fetchall()) == wanted
