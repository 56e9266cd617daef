"""A rate that cannot be bounded never shows as digits, and nothing is interpolated through it."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import mimo
from mimo.stats.stopping import StopRule

RATES = {0: 0.5, 10: 0.05, 20: None, 30: 5e-4, 40: 5e-5}


@pytest.fixture(params=[None, 0.02], ids=["no bound", "an upper bound"])
def gap(request, results, monkeypatch):
    """A straight curve whose rates are unknown at 20 dB."""

    def rates(totals):
        value = RATES[totals["snr_db"]]
        ends = (0.9 * value, 1.1 * value) if value else (None, request.param)
        cells = dict(zip(("", "_low", "_high"), (value, *ends), strict=True))
        return {rate + end: cell for rate in ("fer", "ber") for end, cell in cells.items()}

    monkeypatch.setattr("mimo.report.curves.weighted_rates", rates)
    results.fade("deep", dict.fromkeys(RATES, 0.1))


def test_tables_say_unknown(gap, cli):
    [line] = [line.split() for line in cli("show").stdout.splitlines() if " 20 " in line[:20]]
    assert (line[3], line[6]) == ("unknown", "unknown")
    assert "unknown at 20 dB" in cli("show").stdout
    assert json.loads(cli("show", "--json").stdout)[2]["fer"] is None
    assert r"$20$ & unknown \\" in Path(mimo.export(file="a.tex", snr=20).file).read_text()
    assert Path(mimo.write_report().file).read_text(encoding="utf-8").count(">unknown</td>") == 2


def test_files_of_numbers_leave_a_gap(gap):
    expected = [np.nan if value is None else value for value in RATES.values()]
    np.testing.assert_array_equal(mimo.load()["fer"], expected)
    mimo.export(file="a.mat")
    np.testing.assert_array_equal(loadmat("a.mat", simplify_cells=True)["curves"]["fer"], expected)
    rows = list(csv.DictReader(Path(mimo.export().file).read_text().splitlines()))
    assert [row["ber"] for row in rows] == ["0.5", "0.05", "", "0.0005", "5e-05"]


def test_a_figure_breaks_its_line_and_marks_the_snr(gap):
    [axes] = mimo.plot(rate="fer", file="a.svg").figure.axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), [0.5, 0.05, np.nan, 5e-4, 5e-5])
    marked = [(line.get_marker(), *line.get_xdata()) for line in axes.lines[1:]]
    assert [each for each in marked if each[1:]] == [("$?$", 20)]
    assert len(axes.collections[0].get_paths()) == 2
    assert [text.get_text() for text in axes.get_legend().texts] == ["deep", "rate unknown"]


def test_a_figure_of_nothing_known_still_has_its_snrs(gap, caplog):
    [axes] = mimo.plot(snr=20, file="a.svg").figure.axes
    assert axes.get_xlim()[0] < 20 < axes.get_xlim()[1]
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("target", [0.01, 1e-3])
def test_no_snr_is_interpolated_across_the_gap(gap, target):
    [found] = mimo.required_snr(mimo.load(), target, "fer").to_dict("records")
    for row in found, mimo.show(target=target, rate="fer")[0]:
        assert math.isnan(row["snr_db"])
        assert math.isnan(row["snr_db_high"])
        assert row["snr_db_low"] == 10
        assert "unknown at 20 dB" in row["note"]


@pytest.mark.parametrize(("target", "snr_db"), [(0.5 / 10**0.5, 5), (5e-4 / 10**0.5, 35)])
def test_a_gap_elsewhere_leaves_a_crossing_alone(gap, target, snr_db):
    [found] = mimo.required_snr(mimo.load(), target, "fer").itertuples()
    assert found.snr_db == pytest.approx(snr_db)
    assert found.snr_db_low < snr_db < found.snr_db_high
    assert found.note == ""


@pytest.mark.parametrize(
    ("rates", "lows"),
    [
        ([None, 1e-4, 1e-5], [None, 9e-5, 9e-6]),
        ([None, None, None], [None, None, None]),
        ([0.1, 1e-4, None], [0.09, 9e-5, 0.01]),  # Its lower bound shows that it has come back up.
    ],
)
def test_an_unknown_rate_is_not_taken_for_a_low_one(rates, lows):
    columns = {"curve": "a", "snr_db": [0, 5, 10], "fer": rates, "fer_low": lows, "fer_high": rates}
    [found] = mimo.required_snr(pd.DataFrame(columns), 1e-3, "fer").itertuples()
    assert math.isnan(found.snr_db)
    assert "unknown at" in found.note


def test_an_unknown_rate_is_never_precise():
    point = {"frames": 10, "fer": 0.1, "fer_low": 0.099, "fer_high": 0.101, "ber": 0.01}
    point |= {"ber_low": 0.0099, "ber_high": 0.0101}
    assert StopRule(precision=0.1).reason(point) == "precision"
    assert StopRule(precision=0.1).reason(point | {"ber": None}) is None
