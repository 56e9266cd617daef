"""Every output says so when a search ran out of nodes."""

from pathlib import Path

import pandas as pd
import pytest
from scipy.io import loadmat

import mimo


@pytest.fixture(autouse=True)
def curves(results):
    results.detector("ml", detector="ml", bounded_frames=7)
    results.detector("zf")


@pytest.mark.parametrize(("label", "name"), [((), "ml"), (["Optimum", "zf"], "Optimum")])
def test_the_legend_counts_them_and_their_points_are_hollow(label, name):
    made = mimo.plot(["ml", "zf"], label=label, file="a.svg")
    [axes] = made.figure.axes
    *names, mark = (text.get_text() for text in (axes.get_legend() or made.figure.legends[0]).texts)
    assert names == made.curves == [f"{name} (bounded frames: 21)", "zf"]
    assert "ran out of nodes" in mark
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert [len(line.get_xdata()) for line in hollow] == [3, 0]


@pytest.mark.parametrize("options", [{}, {"brief": True}, {"target": 0.01}])
def test_show_has_them_in_its_text_and_its_data(options):
    shown = mimo.show(**options)
    assert sum(row["bounded_frames"] for row in shown) == 21
    assert "work bound in 21 frames" in str(shown)
    assert "bound" not in str(mimo.show("zf", **options))


@pytest.mark.parametrize("target", [None, 0.01])
def test_exports_have_them(target):
    written = {kind: mimo.export(file=f"a.{kind}", target=target) for kind in ("csv", "mat", "tex")}
    assert pd.read_csv(written["csv"].file)["bounded_frames"].sum() == 21
    assert loadmat(written["mat"].file)["curves"]["bounded_frames"][0, 0].sum() == 21
    assert "work bound in 21 frames" in Path(written["tex"].file).read_text()


def test_the_required_snr_and_the_page_have_them():
    needed = mimo.required_snr(mimo.load(), 0.01)
    assert needed["note"].tolist() == ["bounded frames: 21", ""]
    assert ">Bounded frames<" in Path(mimo.write_report().file).read_text(encoding="utf-8")
