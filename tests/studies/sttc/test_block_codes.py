"""Block codes through the sttc commands, against closed forms."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

import mimo
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.link.theory import closed_form

INLINE = {"backend": "inline"}
# The antennas, the bits of a frame, and the SNR of a QPSK symbol over |H|^2 snr.
ORTHOGONAL = {
    "alamouti": (2, 260, 1 / 2),
    "ostbc-3": (3, 198, 4 / 9),
    "ostbc-4": (4, 198, 1 / 3),
}


def exact(name, rx, snr_db):
    """Given the fade g, the bits of an orthogonal code fail independently."""
    tx, bits, share = ORTHOGONAL[name]
    logs, step = np.linspace(-25, 5, 3001, retstep=True)
    g = np.exp(logs)
    weights = stats.gamma.pdf(g, tx * rx) * g * step
    q = special.ndtr(-np.sqrt(share * g * 10 ** (snr_db / 10)))
    return {"fer": weights @ -np.expm1(bits * np.log1p(-q)), "ber": weights @ q}


def assert_near(row, metric, truth):
    """Allow twice the 95% interval, which must be too narrow to hide 1 dB."""
    value, low, high = (row[metric + end] for end in ("", "_low", "_high"))
    assert 2 * low - value < truth < 2 * high - value
    assert high - low < 0.25 * value


def multiplexing(a, b):
    return [[a, b]]


def repetition(a):
    """Under fast fading, its errors are those of combining on twice the receive antennas."""
    return [[a, 0], [0, a]]


@pytest.mark.parametrize(
    ("name", "rx", "snr_db"),
    [("alamouti", 1, 14), ("alamouti", 2, 8), ("ostbc-3", 1, 12), ("ostbc-4", 2, 6)],
)
def test_counts_match_the_closed_form(name, rx, snr_db):
    (row,) = mimo.sttc_simulate(name, rx=rx, snr=snr_db, frames=20_000, **INLINE)
    for metric, truth in exact(name, rx, snr_db).items():
        assert_near(row, metric, truth)


@pytest.mark.parametrize(
    "link",
    [{"csi_error": 0.1}, {"pilots": 2}, {"channel": "rician:k=3"}, {"channel": "nakagami:m=2"}],
    ids=str,
)
def test_alamouti_matches_its_closed_form_on_other_links(link):
    (row,) = mimo.sttc_simulate("alamouti", snr=8, length=8, frames=40_000, **link, **INLINE)
    assert_near(row, "ber", closed_form("alamouti", Link(2, 1, modulation="qpsk", **link))(8))


@pytest.mark.parametrize(
    ("name", "rx", "snr_db"), [("alamouti", 1, 50), ("alamouti", 4, 17), ("ostbc-3", 2, 22)]
)
def test_rare_errors_match_the_closed_form(name, rx, snr_db):
    (row,) = mimo.sttc_simulate(name, rx=rx, snr=snr_db, estimator="fade", frames=4096, **INLINE)
    for metric, truth in exact(name, rx, snr_db).items():
        assert truth < 1e-7
        assert_near(row, metric, truth)


def test_rare_errors_under_fast_fading_match_the_closed_form():
    code = mimo.block_code(repetition, modulation="bpsk")
    options = {"rx": 2, "snr": 25, "fading": "fast", "estimator": "fade", "frames": 4096}
    (row,) = mimo.sttc_simulate(code, **options, **INLINE)
    ber = closed_form("mrc", Link(1, 4, modulation="bpsk"))(25)
    assert ber < 1e-10
    assert_near(row, "ber", ber)
    assert_near(row, "fer", 65 * ber)


@pytest.mark.parametrize(
    ("code", "rx", "fading", "snr_db"),
    [
        ("golden", 2, "quasi-static", 15),
        ("golden", 2, "fast", 15),
        ("ostbc-3", 2, "fast", 7),
        ("alamouti", 4, "fast", 4),
    ],
)
def test_the_estimator_agrees_with_counting(code, rx, fading, snr_db):
    options = {"rx": rx, "length": 8, "snr": snr_db, "fading": fading, **INLINE}
    (weighed,) = mimo.sttc_simulate(code, estimator="fade", frames=16_384, **options)
    (counted,) = mimo.sttc_simulate(code, errors=2000, seed=1, **options)
    for metric in "fer", "ber":
        widths = [row[f"{metric}_high"] - row[f"{metric}_low"] for row in (weighed, counted)]
        assert abs(weighed[metric] - counted[metric]) < math.hypot(*widths) < 0.3 * counted[metric]


@pytest.mark.parametrize(("rx", "metric"), [(1, "fer"), (4, "fer"), (2, "ber")])
def test_a_comparison_at_a_deep_target_holds_the_true_gain(rx, metric):
    def needed(name):
        return optimize.brentq(lambda db: math.log(exact(name, rx, db)[metric] / 1e-8), 0, 60)

    options = {metric: 1e-8, "rx": rx, "precision_db": 0.2}
    found = mimo.sttc_compare("ostbc-4", "alamouti", **options, **INLINE)
    assert found.gain_low < needed("alamouti") - needed("ostbc-4") < found.gain_high
    assert found.second_snr_db == pytest.approx(needed("alamouti"), abs=0.2)
    assert "1.5 and 2" in str(found)


def test_a_comparison_at_a_deep_target_under_fast_fading_holds_the_true_gain():
    codes = [mimo.block_code(repetition, modulation=each) for each in ("bpsk", "qpsk")]
    options = {"rx": 2, "fading": "fast", "ber": 1e-9, "precision_db": 0.2, "frames": 16_384}
    found = mimo.sttc_compare(*codes, length=20, **options, **INLINE)
    assert 2.7 < found.gain_low < 10 * math.log10(2) < found.gain_high < 3.3
    ber = closed_form("mrc", Link(1, 4, modulation="bpsk"))(found.first_snr_db)
    assert ber == pytest.approx(1e-9, rel=0.2)


@pytest.mark.parametrize(
    "link", [{"pilots": 2}, {"doppler": 0.02}, {"channel": "rician:k=2", "rx": 2}], ids=str
)
def test_a_counted_comparison_with_a_trellis_code_finds_the_crossing(link):
    options = {"length": 10, **link, **INLINE}
    found = mimo.sttc_compare("alamouti", "tarokh-4", fer=0.03, precision_db=0.4, **options)
    snr_db = round(found.first_snr_db, 2)
    (row,) = mimo.sttc_simulate("alamouti", snr=snr_db, frames=30_000, seed=1, **options)
    assert row["fer"] == pytest.approx(0.03, rel=0.25)


def test_the_estimator_is_refused_where_it_does_not_hold():
    with pytest.raises(SpecError, match="estimates H"):
        mimo.sttc_simulate("golden", estimator="fade", pilots=2, **INLINE)


@pytest.mark.parametrize(
    ("code", "fading"),
    [("golden:modulation=64qam", "quasi-static"), ("ostbc-4:modulation=16qam", "fast")],
)
def test_a_code_too_large_for_the_estimator_gets_no_rate_and_the_cause(code, fading):
    options = {"rx": 2, "snr": 50, "length": 4, "fading": fading, "frames": 256}
    rows = mimo.sttc_simulate(code, estimator="fade", **options, **INLINE)
    assert rows[0]["fer"] is None
    assert "too many error events for importance sampling" in str(rows)


def test_a_users_code_is_labelled_and_its_defect_named():
    codes = [mimo.block_code(multiplexing, modulation=each) for each in ("qpsk", "16qam")]
    rows = mimo.sttc_simulate([*codes, "alamouti"], rx=2, snr=10, frames=32, **INLINE)
    assert [(row["curve"], row["bits_per_use"]) for row in rows] == [
        ("multiplexing", 4),
        ("multiplexing:modulation=16qam", 8),
        ("alamouti", 2),
    ]
    assert "multiplexing is rank-deficient" in str(rows)
    assert "alamouti is rank-deficient" not in str(rows)


def test_plots_and_exports_give_each_curves_bits(cli):
    codes = ["ostbc-3", "golden", "tarokh-4", mimo.block_code(multiplexing)]
    mimo.sttc_simulate(codes, rx=2, snr="0,4", frames=32, **INLINE)
    for command, file in ("plot", "a.svg"), ("export", "a.tex"):
        assert cli(command, "--file", file).exit_code == 0
        assert all(f"{bits} bit" in Path(file).read_text() for bits in (1.5, 2, 4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate golden:modulation=32qam", "Unknown modulation '32qam'"),
        ("simulate alamouti:rate=2", "no setting 'rate'"),
        ("simulate alamouti --psk 8", "alamouti:modulation=8psk"),
        ("simulate alamuoti", "alamouti"),
        ("simulate ostbc-4 --pilots 3", "Use 4 or more"),
        ("spectrum golden", "is a block code"),
        ("info golden --picture a.pdf", "is a block code"),
        ("compare golden --against catalogue", "is a block code"),
    ],
)
def test_bad_input_gets_its_cause(cli, arguments, message):
    result = cli("sttc", *arguments.split())
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
