from pathlib import Path

import numpy as np
import pytest
from matplotlib import rc_context

import mimo
from mimo.errors import SpecError
from mimo.report.figures.curves import MOST_CURVES
from mimo.report.figures.printing import line_style


def legend_of(figure):
    legends = filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)])
    return [text.get_text() for legend in legends for text in legend.texts]


def drawn(axes, **style):
    """The points of the lines that have some style."""
    lines = [line for line in axes.lines if all(line.properties()[k] == style[k] for k in style)]
    points = np.concatenate([line.get_xydata() for line in lines])
    return points[np.isfinite(points[:, 1])]


def no_errors(axes):
    """Where the marks for no errors are, in the units of the axes."""
    marks = [line for line in axes.lines if not line.get_clip_on()]
    return [(m.get_transform() - axes.transData).transform(m.get_xydata())[0] for m in marks]


def test_points_bands_and_zeros_lie_where_the_numbers_say(results):
    results.code(errors={0: 500, 10: 50, 20: 0})
    table = mimo.load()
    figure = mimo.plot(rate="fer", file="a.svg").figure
    [axes] = figure.axes
    np.testing.assert_allclose(drawn(axes, marker="o"), [[0, 0.5], [10, 0.05]])
    assert [x for x, _ in no_errors(axes)] == [pytest.approx(20)]
    band = axes.collections[0].get_paths()[0].vertices
    assert set(band[:, 1]) == {*table.fer_low[:2], *table.fer_high[:2]}
    assert axes.get_ylim()[0] == pytest.approx(1e-2)
    assert axes.get_xlabel() == "SNR per receive antenna (dB)"
    assert legend_of(figure) == ["tarokh-4", "no errors seen"]


def test_a_mark_for_no_errors_is_never_above_a_measured_rate(results):
    """Here the upper end of the interval at 20 dB is 480 times the BER at 10 dB."""
    for seed in range(3):
        results.code(errors={0: 500, 10: 1, 20: 0}, seed=seed)
    [axes] = mimo.plot(file="a.svg").figure.axes
    assert len(marks := no_errors(axes)) == 3
    assert max(y for _, y in marks) < mimo.load().query("ber > 0").ber.min()


@pytest.mark.parametrize("rates", [["ber"], ["fer", "ber"]])
def test_a_legend_finds_room_inside_the_axes_and_hides_nothing(results, rates):
    """The lower left and upper right corners are both taken."""
    results.code("floor", errors={0: 950, 10: 900, 20: 850}, frames=1000)
    results.code("low", errors={0: 12, 10: 11, 20: 10}, frames=100_000, seed=1)
    figure = mimo.plot(rate=rates, file="a.svg").figure
    figure.draw_without_rendering()
    [axes] = [axes for axes in figure.axes if axes.get_legend()]
    box = axes.get_legend().get_window_extent()
    assert axes.bbox.contains(*box.p0)
    assert axes.bbox.contains(*box.p1)
    paths = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    assert not any(path.intersects_bbox(box, filled=False) for path in paths)


def test_a_legend_too_tall_for_one_panel_is_spread_over_both(results):
    names = [f"a code with a long name, number {number}" for number in range(20)]
    for number, name in enumerate(names):
        results.code(name, errors={0: 950, 10: 900 + number}, seed=number)
    figure = mimo.plot(rate=["fer", "ber"], floor=1e-6, file="a.svg").figure
    assert [len(axes.get_legend().texts) for axes in figure.axes] == [10, 10]
    assert legend_of(figure) == names


def test_a_block_code_shows_its_bit_rate_and_shares_a_table_at_any_modulation(results):
    block = {"psk": None, "bits_per_use": 4.0}
    results.code("golden", generator="golden", **block)
    results.code(name := "alamouti:modulation=16qam", generator=name, modulation="16qam", **block)
    assert mimo.plot(file="a.svg").curves == [
        "alamouti:modulation=16qam (4 bit/use)",
        "golden (4 bit/use)",
    ]
    [heading] = [line for line in str(mimo.show()).splitlines() if "SNR:" in line]
    assert heading.startswith("2x1, quasi-static Rayleigh fading")


def test_the_floor_is_the_foot_of_the_axis(results):
    results.code()
    assert mimo.plot(floor=1e-9, file="a.svg").figure.axes[0].get_ylim()[0] == 1e-9


def test_theory_moves_to_the_ebn0_axis_with_its_curve(results):
    results.detector(errors={0: 70, 10: 12, 20: 1}, tx=1, rx=1, modulation="bpsk")
    figure = mimo.plot(axis="ebn0", theory="zf", intervals=False, file="a.svg").figure
    [axes] = figure.axes
    assert drawn(axes, marker="o")[:, 0].tolist() == [-3, 7, 17]
    ebn0_db, ber = drawn(axes, color="black").T
    snr = 10 ** ((ebn0_db + 3) / 10)
    np.testing.assert_allclose(ber, (1 - np.sqrt(snr / (1 + snr))) / 2)
    assert "E_b/N_0" in axes.get_xlabel()
    assert not axes.collections


def test_each_link_gets_its_own_theory_and_is_named_in_the_legend(results):
    results.code("a")
    results.code("b", rx=2)
    made = mimo.plot(rate=["fer", "ber"], theory=["outage", "alamouti"], file="a.svg")
    assert legend_of(made.figure) == [
        *("a (rx=1)", "b (rx=2)", "outage, 2x1, 2 bit/s/Hz", "outage, 2x2, 2 bit/s/Hz"),
        *("Alamouti, 2x1 QPSK", "Alamouti, 2x2 QPSK"),
    ]


def test_a_model_is_named_as_our_variant_beside_the_notebook(results):
    results.detnet("results/models/detnet-shared-0123456789abcdef.npz", {8: 300, 9: 90}, 1000)
    figure = mimo.plot(notebook=True, file="a.svg").figure
    assert legend_of(figure)[:2] == ["detnet-shared, our own variant", "KIT notebook: DetNet"]
    assert "DetNet convention" in figure.axes[0].get_xlabel()


def test_users_text_is_drawn_as_it_is_unless_it_is_declared_mathematics(results):
    results.code(r"_a $\nonsense$ <b>")
    with rc_context({"text.usetex": True, "svg.fonttype": "none"}):
        mimo.plot(title="$5 & $6", file="a.svg")
    text = Path("a.svg").read_text()
    assert r">_a $\nonsense$ &lt;b&gt;</text>" in text
    assert ">$5 &amp; $6</text>" in text
    typeset = mimo.plot("_a*", label=r"$\alpha$", math=True, file="a.svg")
    assert legend_of(typeset.figure) == [r"$\alpha$"]
    with pytest.raises(SpecError, match="Cannot typeset"):
        mimo.plot("_a*", label=r"$\nonsense$", math=True)


def test_letters_that_the_fonts_lack_are_reported_once(results, cli):
    results.code("\u4e2d\u6587")
    assert cli("plot", "--file", "a.svg").stderr.count("fonts lack") == 1


def test_no_two_curves_look_alike_without_colour():
    styles = map(line_style, range(MOST_CURVES))
    assert len({(style["marker"], style["linestyle"]) for style in styles}) == MOST_CURVES


def test_a_long_legend_goes_below_and_stays_on_the_page(results):
    for seed in range(10):
        results.code("a rather long name " * (1 + seed % 3), seed=seed)
    figure = mimo.plot(file="a.png").figure
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.p0)
    assert figure.bbox.contains(*box.p1)
    assert box.y1 < figure.axes[0].get_tightbbox().y0
    assert figure.get_figwidth() == 3.5


@pytest.mark.parametrize(
    ("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")]
)
def test_equal_results_give_equal_bytes(results, monkeypatch, kind, start):
    results.code()
    contents = []
    for date in ("1000000000", "2000000000"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", date)
        contents.append(Path(mimo.plot(file=f"a.{kind}").file).read_bytes())
    assert contents[0] == contents[1]
    assert contents[0].startswith(start)
    assert b"/Type3" not in contents[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--where snr_convention="),
        (["--axis", "ebn0"], "cannot share an axis"),
        (["--where", "table=sttc"], "a figure holds 24"),
        (["zf", "--theory", "outage"], "--rate fer"),
        (["net", "--theory", "zf"], "does not describe"),
        (["zf", "--theory", "zf"], "at least as many"),
        (["zf", "--notebook"], "drop --notebook"),
        (["zf", "--file", "a.jpg"], ".pdf, .svg, .png"),
        (["zf", "--floor", "0.9"], "would hide every point"),
        (["zf", "--width", "0"], "--width"),
    ],
)
def test_a_misleading_or_impossible_figure_is_refused(results, cli, arguments, message):
    results.detnet("net", {8: 300}, 1000)
    results.detector(tx=8)
    for seed in range(25):
        results.code(seed=seed)
    refused = cli("plot", *arguments)
    assert refused.exit_code == 2
    assert message in refused.stderr
    assert not Path("results/curves.pdf").exists()


def test_all_four_commands_are_steps_of_a_study_file(results, cli):
    results.code()
    results.code(rx=2)
    Path("results").rename("kept")
    Path("paper.toml").write_text(
        'out = "kept"\n'
        '[[step]]\ncommand = "show"\ntarget = 0.1\nrate = "fer"\n'
        '[[step]]\ncommand = "plot"\ncurves = ["tarokh-4"]\nwhere = ["rx=2"]\nfile = "a.svg"\n'
        '[[step]]\ncommand = "export"\nfile = ["a.csv", "a.tex"]\n'
        '[[step]]\ncommand = "report"\n'
    )
    files = [Path(name) for name in ("a.svg", "a.csv", "a.tex", "kept/report.html")]
    assert cli("run", "paper.toml", "--dry-run").exit_code == 0
    assert not any(file.exists() for file in files)
    ran = cli("run", "paper.toml")
    assert ran.exit_code == 0, ran.stderr
    assert all(file.exists() for file in files)
