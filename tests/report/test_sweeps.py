"""A setting on the x axis, and means over seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import mimo
from mimo.learning.model import Model
from mimo.learning.spec import TrainingSpec
from mimo.link.spec import Link
from mimo.studies.training.models import model_file
from tests.report.test_plot import legend_of


def on(**settings):
    """The stored columns of a 4x4 link."""
    link = Link(4, 4).with_flags(**settings)
    return {"channel": link.channel_name, "link_settings": link.settings}


def lines(x, y="fer", *curves, **options):
    found = {}
    for row in mimo.show(curves, x=x, **options):
        found.setdefault(row["curve"], []).append((row[x], row[y]))
    return found


def trained(results, label, errors, seed=0, layers=2, link=None, **test):
    spec = TrainingSpec.of("detnet-shared", link or Link(4, 4), seed=seed, layers=layers)
    weights = {k: np.zeros(v, np.float32) for k, v in spec.architecture.weight_shapes().items()}
    model = Model(spec, 1, 0.0, weights, {})
    results.folder.write(model_file(spec), model.to_bytes())
    about = {"detector": "detnet", "settings": model.settings, "version": spec.model_id}
    results.detector(label, errors, **about, **test)


@pytest.mark.parametrize("x", ["rx_correlation", "csi_error"])
def test_the_first_point_belongs_to_the_line(results, x):
    for value, failed in (0.5, 30), (0, 10), (0.05, 20):
        results.detector("zf", {0: 10 * failed, 10: failed}, **on(**{x: value}))
    assert lines(x) == {
        "zf (0 dB)": [(0, 0.1), (0.05, 0.2), (0.5, 0.3)],
        "zf (10 dB)": [(0, 0.01), (0.05, 0.02), (0.5, 0.03)],
    }
    assert list(mimo.load(**{x: "0.50"})["frame_errors"]) == [300, 30]
    assert list(mimo.load()[x].unique()) == [0, 0.05, 0.5]
    [axes] = mimo.plot(x=x, snr=10, rate="fer", file="a.svg").figure.axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 0.01], [0.05, 0.02], [0.5, 0.03]]
    assert axes.get_ylabel() == "Frame error rate at an SNR of 10 dB"


def test_a_zero_that_means_no_flag_is_a_level_and_not_a_point(results):
    for link, failed in ({}, 1), ({"pilots": 4}, 8), ({"pilots": 8}, 4), ({"csi_error": 0.1}, 9):
        results.detector("zf", {10: failed}, **on(**link))
    assert lines("pilots", "frame_errors") == {
        "zf (perfect CSI)": [(None, 1)],
        "zf": [(4, 8), (8, 4)],
        "zf (csi_error=0.1)": [(None, 9)],
    }
    assert lines("csi_error", "frame_errors") == {
        "zf": [(0, 1), (0.1, 9)],
        "zf (pilots=4)": [(None, 8)],
        "zf (pilots=8)": [(None, 4)],
    }


def test_doppler_starts_at_quasi_static_fading_and_fast_fading_is_a_level(results):
    results.code(errors={10: 9})
    results.code(errors={10: 5}, link_settings={"doppler": 0.01})
    results.code(errors={10: 1}, fading="fast")
    assert lines("doppler", "frame_errors") == {
        "tarokh-4": [(0, 9), (0.01, 5)],
        "tarokh-4 (fading=fast)": [(None, 1)],
    }
    assert sorted(mimo.plot(file="a.svg").curves) == [
        f"tarokh-4 ({each})" for each in ("doppler=0.01", "fading=fast", "fading=quasi-static")
    ]


def test_rayleigh_fading_is_the_first_point_of_rician(results):
    for channel, failed in ("iid", 9), ("rician:k=3", 5), ("nakagami:m=2", 1):
        results.detector("zf", {10: failed}, **on(channel=channel))
    assert lines("rician_k", "frame_errors") == {
        "zf (Rician)": [(0, 9), (3, 5)],
        "zf (Nakagami m=2)": [(None, 1)],
    }
    by_model = [("Rayleigh", 9), ("Nakagami m=2", 1), ("Rician K=3", 5)]
    assert lines("channel", "frame_errors") == {"zf": by_model}


def test_rician_at_zero_takes_the_place_of_rayleigh_only_on_its_own_line(results):
    for pilots in 0, 4:
        for channel, failed in ("iid", 9), ("rician:k=3", 5):
            results.detector("zf", {10: failed}, **on(channel=channel, pilots=pilots))
    results.detector("zf", {10: 8}, **on(channel="rician:k=0", pilots=4))
    assert lines("rician_k", "frame_errors") == {
        "zf (Rician, perfect CSI)": [(0, 9), (3, 5)],
        "zf (Rician, pilots=4)": [(0, 8), (3, 5)],
        "zf (Rayleigh, pilots=4)": [(None, 9)],
    }


def test_a_block_code_is_one_line_against_its_modulation(results):
    for family, symbols in ("alamouti", 1), ("golden", 2):
        for modulation, bits in ("qpsk", 2), ("16qam", 4):
            name = family + f":modulation={modulation}" * (modulation != "qpsk")
            about = {"psk": None, "modulation": modulation, "bits_per_use": 1.0 * bits * symbols}
            results.code(name, {10: bits * symbols}, generator=name, **about)
    assert lines("modulation", "frame_errors") == {
        "alamouti": [("qpsk", 2), ("16qam", 4)],
        "golden": [("qpsk", 4), ("16qam", 8)],
    }


@pytest.mark.parametrize(
    ("labels", "shared"),
    [
        (["net-channel-cdl-c", "net-channel-tdl-a_delay_spread_3e-7"], "net"),
        (["one", "another"], "detnet"),
    ],
)
def test_a_line_through_several_models_is_still_called_our_own_variant(results, labels, shared):
    for label, channel in zip(labels, ["cdl-c", "tdl-a:delay_spread=3e-7"], strict=True):
        trained(results, label, {10: 5}, link=Link(4, 4, channel=channel), **on(channel=channel))
    assert mimo.plot(x="channel", file="a.svg").curves == [f"{shared}, our own variant"]
    [note] = mimo.show(x="channel").notes
    assert note.startswith(f"{shared} is our own variant")


def test_long_names_of_channels_leave_room_for_the_name_of_the_y_axis(results):
    for nanoseconds in 30, 300, 1000, 3000:
        results.detector("zf", {15: 5}, **on(channel=f"tdl-c:delay_spread={nanoseconds}e-9"))
    figure = mimo.plot(x="channel", rate="fer", file="a.png").figure
    figure.draw_without_rendering()
    assert figure.axes[0].get_xticklabels()[0].get_rotation()
    assert figure.axes[0].yaxis.label.get_window_extent().y1 <= figure.bbox.y1


def test_antennas_may_grow_at_one_end_or_at_both(results):
    for tx in 2, 4, 8:
        results.detector("both", {10: tx}, tx=tx, rx=2 * tx)
        results.detector("one", {10: tx}, tx=tx, rx=16, seed=1)
    for name in "both", "one":
        assert lines("tx", "frame_errors", name) == {name: [(2, 2), (4, 4), (8, 8)]}
    [axes] = mimo.plot("both", x="tx", file="a.svg").figure.axes
    assert axes.get_xlabel() == "Transmit antennas, rx = 2 tx"


def test_no_two_links_share_a_heading_or_a_name(results):
    links = [{}, {"csi_error": 0.1}, {"csi_error": 0.1000001}, {"pilots": 4}]
    links += [{"tx_correlation": 0.5}, {"rx_correlation": 0.5}, {"channel": "fixed"}]
    links += [{"channel": f"rician:k={k}"} for k in (1, 3)]
    links += [
        {"channel": f"{m}:delay_spread={s}"} for m in ("tdl-a", "cdl-a") for s in (1e-7, 3e-7)
    ]
    for number, link in enumerate(links):
        results.detector(f"d{number}", **on(**link))
    headings = [line for line in str(mimo.show()).splitlines() if "SNR:" in line]
    assert len(set(headings)) == len(links)
    assert "4x4 QPSK, CDL-A, delay spread 300 ns, spacing 30 kHz. SNR" in headings[-1]
    names = mimo.plot(file="a.svg").curves
    assert len({name.partition(" ")[2] for name in names}) == len(links)
    assert list(mimo.load(channel="CDL-A:delay_spread=300e-9")["label"].unique()) == ["d12"]


@pytest.fixture
def kbest(results):
    """K-best's FER falls a decade in 10 dB, and halves with each doubling of K."""
    for k in 1, 2, 4:
        errors, about = {0: 800 // k, 10: 80 // k}, {"detector": "kbest", "settings": {"k": k}}
        results.detector(f"kbest:k={k}", errors, seconds=k / 1000, **about)
    results.detector("ml", {0: 100, 10: 10}, detector="ml", seconds=0.02)


def test_times_and_gaps_say_which_point_they_are_of(kbest, caplog):
    header, first = str(mimo.show("kbest", x="time", snr=10)).splitlines()[1:3]
    assert (header.split()[:2], first.split()[:2]) == (["curve", "k"], ["kbest", "1"])
    caplog.set_level("INFO")
    mimo.plot(x="k", target=1e-4, rate="fer", file="a.svg")
    assert {"ml", "kbest, k=1"} <= {message.partition(":")[0] for message in caplog.messages}


def test_the_snr_needed_against_a_detectors_setting_in_every_format(kbest):
    expected = 10 * np.log10([8, 4, 2])
    options = {"x": "K", "target": 0.1, "rate": "fer"}
    figure = mimo.plot("kbest", file="a.svg", axis="ebn0", **options).figure
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), expected - 3)
    table = pd.read_csv(mimo.export("kbest", **options).file)
    assert list(table)[:2] == ["curve", "k"]
    assert list(table["curve"]) == ["kbest"] * 3
    np.testing.assert_allclose(table["snr_db"], expected)
    assert (table["snr_db_low"] < expected).all()
    line = loadmat(mimo.export("kbest", file="a.mat", **options).file, simplify_cells=True)[
        "curves"
    ]
    np.testing.assert_allclose([line["k"], line["snr_db"]], [[1, 2, 4], expected])
    text = Path(mimo.export(file="a.tex", intervals=False, **options).file).read_text()
    assert "K & kbest & ml \\\\\n\\midrule\n$1$ & $9.03$ & -- \\\\" in text


def test_a_detector_without_the_setting_is_a_level(kbest):
    figure = mimo.plot(x="k", snr=10, rate="fer", file="a.svg").figure
    assert legend_of(figure) == ["kbest", "ml"]
    assert figure.axes[0].lines[2].get_xydata().tolist() == [[1, 0.01], [4, 0.01]]


def test_a_target_that_is_not_reached_is_marked_and_explained(kbest, cli):
    drawn = cli("plot", "kbest", "--x", "k", "--target", "0.05", "--rate", "fer")
    assert "kbest, k=1: not met by 10 dB" in drawn.stderr
    assert "k=2" not in drawn.stderr


def test_a_line_against_time_follows_the_setting_and_its_names_do_not_collide(results):
    for k, seconds in (1, 0.00102), (4, 0.001), (16, 0.009):
        about = {"detector": "kbest", "settings": {"k": k}, "seconds": seconds}
        results.detector(f"kbest:k={k}", {10: 90 - k}, **about)
    figure = mimo.plot(["kbest:k=16", "kbest"], x="time", file="a.svg").figure
    figure.draw_without_rendering()
    [axes] = figure.axes
    np.testing.assert_allclose(axes.lines[0].get_xdata(), [1.02, 1, 9])
    boxes = [text.get_window_extent() for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
    assert all(axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1) for box in boxes)


def test_channels_on_the_axis_are_named_in_full_without_their_defaults(results):
    def ticks():
        [axes] = mimo.plot(x="channel", snr=10, file="a.svg").figure.axes
        return [" ".join(text.get_text().split()) for text in axes.get_xticklabels()]

    for channel in "iid", "cdl-a", "rician:k=3":
        results.detector(**on(channel=channel))
    assert ticks() == ["Rayleigh", "CDL-A", "Rician K=3"]
    results.detector(**on(channel="tdl-a:delay_spread=3e-7", rx_correlation=0.5))
    assert ticks()[-1] == "TDL-A, delay spread 300 ns, rx_correlation=0.5"


def test_error_rate_against_time(kbest):
    assert lines("us_per_vector", snr=10) == {
        "kbest": [(1, 0.08), (2, 0.04), (4, 0.02)],
        "ml": [(20, 0.01)],
    }
    [axes] = mimo.plot(x="time", snr=10, file="a.svg").figure.axes
    assert [text.get_text() for text in axes.texts] == ["k=1", "k=2", "k=4"]
    text = Path(mimo.export(x="time", snr=10, rate="fer", intervals=False, file="a.tex").file)
    assert r"kbest, k=2 & $2$ & $4.00\times10^{-2}$" in text.read_text()


def test_a_plug_ins_settings_are_columns_and_displace_none(results):
    for depth, version in (1, "a"), (2, "b"):
        settings = {"depth": depth, "ber": 7, "seed": 3, "sizes": [1, 2], "\u03b1": 0.5}
        about = {"detector": "my.py:Net", "settings": settings, "version": version * 16}
        results.detector(f"my.py:Net:depth={depth},seed=3", {10: depth}, **about)
    assert lines("depth", "frame_errors") == {"my.py:Net:seed=3": [(1, 1), (2, 2)]}
    row = mimo.load().iloc[0]
    assert (row.ber, row.seed, row.setting_ber, row.setting_seed) == (2 / 8000, 0, 7, 3)
    assert loadmat(mimo.export(file="a.mat").file)["curves"].size == 2


def test_a_mean_over_training_seeds_has_their_range(results):
    for seed, failed in enumerate([10, 20, 60]):
        trained(results, f"net-layers-2-seed-{seed}", {10: failed, 20: 0, 30 + seed: 1}, seed)
        trained(results, f"net-layers-4-seed-{seed}", {10: failed // 10}, seed, layers=4)
    results.detector("zf", {10: 100})
    first, clear, *_ = mimo.show(mean_over="training_seed")
    assert (first["curve"], first["mean_of"], first["frames"]) == ("net-layers-2", 3, 3000)
    found = [first[f"fer{end}"] for end in ("", "_low", "_high", "_std")]
    assert found == pytest.approx([0.03, 0.01, 0.06, np.std([0.01, 0.02, 0.06], ddof=1)])
    assert (clear["fer"], clear["fer_high"]) == (0, pytest.approx(3.7e-3, rel=0.01))
    assert lines("layers", mean_over="training_seed", snr=10) == {
        "net": [(2, pytest.approx(0.03)), (4, pytest.approx(0.003))],
        "zf": [(None, 0.1)],
    }
    figure = mimo.plot(x="layers", mean_over="training_seed", snr=10, file="a.svg").figure
    assert "mean and range of 3" in legend_of(figure)[0]
    assert len(lines("layers", "fer", "detnet", snr=10)) == 3


def test_seeds_that_were_trained_under_one_name_all_count(results):
    for seed, failed in enumerate([10, 30]):
        trained(results, "net", {10: failed}, seed)
    assert list(mimo.load()["training_seed"]) == [1]
    assert list(mimo.load(training_seed=0)["fer"]) == [0.01]
    assert [row["fer"] for row in mimo.show(mean_over="training_seed")] == [0.02]


def test_models_for_each_link_make_one_line_unless_each_met_every_link(results):
    for error in 0, 0.1:
        link = Link(4, 4, csi_error=error)
        trained(
            results,
            f"net-csi_error-{error}".replace(".", "_"),
            {10: 1},
            link=link,
            **on(csi_error=error),
        )
    assert lines("csi_error") == {"net": [(0, 0.001), (0.1, 0.001)]}
    trained(results, "net-csi_error-0", {10: 9}, **on(csi_error=0.1))
    assert sorted(lines("csi_error").values()) == [[(0, 0.001), (0.1, 0.009)], [(0.1, 0.001)]]


def test_ser_is_shown_wherever_a_curve_has_one(results):
    results.detector(errors={0: 400, 10: 40, 20: 1})
    results.code()
    codes, detectors = (str(mimo.show(name)) for name in ("tarokh-4", "zf"))
    assert "ser_high" in detectors
    assert "ser" not in codes
    page = Path(mimo.write_report().file).read_text(encoding="utf-8")
    assert page.count(">SER<") == page.count("needed for a SER") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x", "antennas"], "They have"),
        (["--x", "pilots"], "None of these curves"),
        (["--x", "time"], "only detectors"),
        (["--target", "0.1"], "--x rx"),
        (["--x", "rx", "--theory", "zf"], "against the SNR"),
        (["--x", "rx", "--axis", "ebn0"], "Drop --axis"),
        (["--x", "rx", "--target", "0.1", "--floor", "0.1"], "--floor"),
        (["--x", "rx"], "give --snr or --target"),
        (["--mean-over", "rx"], "Use --x rx"),
        (["--mean-over", "training_seed"], "They have"),
        (["--mean-over", "seed"], "share no SNR"),
    ],
)
def test_what_cannot_be_drawn_is_refused(results, cli, arguments, message):
    results.code(errors=dict.fromkeys(range(25), 5))
    results.code(errors={30: 5}, seed=1)
    refused = cli("plot", *arguments)
    assert refused.exit_code == 2
    assert message in refused.stderr


def test_an_edited_detector_is_not_joined_to_its_earlier_version():
    def run(factor, antennas):
        body = f"(np.linalg.pinv(h) @ y[..., None])[..., 0] * {factor}"
        Path("own.py").write_text(f"import numpy as np\ndef detect(y, h, v): return {body}")
        for rx in antennas:
            mimo.detect("own.py:detect", tx=2, rx=rx, snr=5, frames=50, backend="inline")
        mimo.export(x="rx", file="lines.csv")
        return pd.read_csv("lines.csv").groupby("curve")["rx"].agg(list).tolist()

    assert run(1, [2, 3, 4]) == [[2, 3, 4]]
    assert sorted(run(0.99, [3, 4])) == [[2], [3, 4]]
    assert "was edited between runs" in str(mimo.show(x="rx"))
    assert run(0.99, [2]) == [[2, 3, 4]]
