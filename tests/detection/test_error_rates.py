"""Whole curves against closed forms and published figures."""

import math

import pytest

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import BASELINES, parse_baseline
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.spec import NAMED_LINKS, Link
from mimo.link.theory import diversity_ber

# BER at 8 to 13 dB. The first was printed by the KIT lecture notebook (kit-cel/lecture-examples),
# from 1.5e8 bits a point. The second is the closed form, the mean of Q(sqrt(snr / (G^-1)_kk)).
ZERO_FORCING = {
    "detnet": [4.028e-2, 2.564e-2, 1.499e-2, 7.913e-3, 3.727e-3, 1.518e-3],
    "detnet-fixed": [3.202e-2, 1.890e-2, 9.918e-3, 4.497e-3, 1.699e-3, 5.105e-4],
}


def assert_ber(name, link, expected, frames):
    """Each BER is within 4 standard errors of the expected one, and would not be 1 dB higher up."""
    points = [(name, snr_db + offset) for snr_db in expected for offset in (0.0, 1.0)]
    tallies = Chain(link, {name: parse_baseline(name)}).count(points, range(frames))
    for snr_db, rate in expected.items():
        scores = []
        for tally in tallies[name, snr_db], tallies[name, snr_db + 1]:
            deviation = math.sqrt(tally.bit_errors_squared - tally.bit_errors**2 / frames)
            scores.append((tally.bit_errors - rate * frames * link.bits) / deviation)
        assert abs(scores[0]) < 4 < -scores[1]


@pytest.mark.parametrize("modulation", CONSTELLATIONS)
@pytest.mark.parametrize(("tx", "rx"), [(2, 2), (4, 4), (3, 6), (8, 9)])
def test_zf_is_maximum_ratio_combining_of_the_order_left_over(tx, rx, modulation):
    link = Link(tx, rx, modulation)
    order, share_db = rx - tx + 1, 10 * math.log10(tx)
    grid = [0.0, 6.0] if order > 2 else [10.0, 20.0]
    expected = {snr: diversity_ber(order, link.constellation, snr - share_db) for snr in grid}
    assert_ber("zf", link, expected, 200_000)


def test_zf_keeps_its_closed_form_in_deep_fades():
    link = Link(2, 2, "64qam")
    expected = {
        snr: diversity_ber(1, link.constellation, snr - 10 * math.log10(2)) for snr in (38, 48)
    }
    assert_ber("zf", link, expected, 6_000_000)


@pytest.mark.parametrize("name", [name for name in BASELINES if name != "mmse-biased"])
def test_with_one_stream_every_unbiased_detector_is_maximum_ratio_combining(name):
    link = Link(1, 3, "16qam")
    # AMP's later iterations treat the one stream as if it were many.
    text = "amp:iterations=1" if name == "amp" else name
    assert_ber(text, link, {8.0: diversity_ber(3, link.constellation, 8.0)}, 20_000)


@pytest.mark.parametrize("link", ZERO_FORCING)
def test_zf_matches_the_published_curves(link):
    assert_ber("zf", NAMED_LINKS[link], dict(enumerate(ZERO_FORCING[link], 8)), 10_000)


@pytest.mark.parametrize(
    ("link", "snr_db", "published"),
    [(Link(32, 64, "16qam"), 16.0, 7.86e-3), (Link(8, 8, "16qam"), 25.0, 8.58e-2)],
    ids=str,
)
def test_biased_mmse_has_the_published_symbol_error_rate(link, snr_db, published):
    # From the stored results of RE-MIMO's and GEPNet's authors. `lmmse` is 6 to 8% lower.
    detectors, frames = {name: BASELINES[name]() for name in ("mmse-biased", "lmmse")}, 60_000
    tallies = Chain(link, detectors).count([(name, snr_db) for name in detectors], range(frames))
    biased, unbiased = (each.symbol_errors / (frames * link.tx) for each in tallies.values())
    assert biased == pytest.approx(published, rel=0.03)
    assert unbiased < 0.97 * published


def test_ml_matches_an_independent_sphere_decoder():
    # From this project's prototype, which shares no code with it: 12,271 bit errors at 8 dB.
    assert_ber("ml", NAMED_LINKS["detnet"], {8.0: 1.023e-2, 10.0: 1.463e-3}, 6_000)


def test_the_baselines_rank_as_the_literature_has_them():
    detectors = {name: kind() for name, kind in BASELINES.items()}
    link, points = Link(6, 8, "16qam"), [(name, 16.0) for name in detectors]
    errors = {
        n: t.bit_errors for (n, _), t in Chain(link, detectors).count(points, range(8000)).items()
    }
    ranking = [errors[name] for name in ("mf", "zf", "lmmse", "sic", "ep", "ml")]
    assert ranking == sorted(ranking, reverse=True)
    assert errors["ep"] < errors["amp"] < errors["lmmse"]
    assert errors["ep"] < errors["oamp"] < errors["lmmse"] < errors["mmse-biased"]
    assert errors["kbest"] == pytest.approx(errors["ml"], rel=0.03)
