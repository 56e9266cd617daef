import numpy as np
import pytest
from scipy.special import comb

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.spec import NAMED_LINKS, Link
from mimo.link.theory import alamouti_ber, closed_form, diversity_ber, mrc_ber, zf_ber

FRAMES = 100_000


@pytest.mark.parametrize("order", [1, 2, 7])
def test_bpsk_equals_the_textbook_sum(order):
    snr_db = np.array([-10, 0, 15, 40])
    p = (1 - (1 + 10 ** (-snr_db / 10)) ** -0.5) / 2
    exact = p**order * sum(comb(order - 1 + k, k) * (1 - p) ** k for k in range(order))
    np.testing.assert_allclose(diversity_ber(order, CONSTELLATIONS["bpsk"], snr_db), exact, 1e-9)


@pytest.mark.parametrize("name", CONSTELLATIONS)
def test_half_the_bits_are_wrong_without_signal(name):
    assert diversity_ber(3, CONSTELLATIONS[name], -200) == pytest.approx(0.5)


def simulate_zf(tx, rx, alphabet, snr_db, error=0.0):
    """The share of wrong bits of the first antenna's symbol, in each frame."""
    rng = np.random.default_rng(0)
    h, noise = (rng.normal(size=(FRAMES, rx, n, 2)) @ [1, 1j] / np.sqrt(2) for n in (tx, 1))
    axes = np.array([1, 1j][: alphabet.components])
    sent = rng.choice(alphabet.levels, (FRAMES, tx, len(axes))).astype(float)
    white = rng.normal(size=(FRAMES, rx, tx, 2)) @ [1, 1j] / np.sqrt(2)
    estimate = (1 - error) * (h + np.sqrt(error / (1 - error)) * white)
    h /= alphabet.amplitude * np.sqrt(tx)
    y = h @ (sent @ axes)[..., None] + noise * 10 ** (-snr_db / 20)
    h = estimate / (alphabet.amplitude * np.sqrt(tx))
    first = np.linalg.solve(h.conj().mT @ h, h.conj().mT @ y)[:, 0]
    return alphabet.bit_errors((first / axes).real, sent[:, 0]).sum(axis=1) / alphabet.bits


@pytest.mark.parametrize(
    ("tx", "rx", "name", "snr_db"),
    [(2, 2, "bpsk", 3), (2, 2, "qpsk", 10), (2, 3, "16qam", 12), (1, 2, "64qam", 5)],
)
def test_zero_forcing_agrees_with_a_plain_simulation(tx, rx, name, snr_db):
    wrong = simulate_zf(tx, rx, CONSTELLATIONS[name], snr_db)
    right, shifted = zf_ber(tx, rx, CONSTELLATIONS[name], [snr_db, snr_db + 1])
    tolerance = 4 * wrong.std() / np.sqrt(FRAMES)
    assert abs(wrong.mean() - right) < tolerance < abs(wrong.mean() - shifted)


def test_alamouti_is_combining_on_twice_the_antennas_at_half_the_power():
    qpsk = CONSTELLATIONS["qpsk"]
    assert alamouti_ber(2, qpsk, 10) == pytest.approx(mrc_ber(1, 4, qpsk, 10 - 10 * np.log10(2)))
    assert mrc_ber(1, 3, qpsk, 10) == zf_ber(1, 3, qpsk, 10)
    assert mrc_ber(2, 3, qpsk, 10) < zf_ber(2, 3, qpsk, 10)


def assert_formula(formula, snr_db, mean, deviation):
    """It is within 4 standard errors of a simulation, and would not be 1 dB higher up."""
    right, shifted = formula([snr_db, snr_db + 1])
    assert abs(mean - right) < 4 * deviation / np.sqrt(FRAMES) < abs(mean - shifted)


@pytest.mark.parametrize(
    ("link", "snr_db", "error"),
    [
        (Link(1, 2, "bpsk", csi_error=0.2), 0, 0.2),
        (Link(1, 2, "256qam", csi_error=0.02), 14, 0.02),
        (Link(2, 4, "16qam", csi_error=0.05), 12, 0.05),
        (Link(3, 4, "256qam", pilots=6), 20, 1 / 201),
    ],
)
def test_estimation_error_agrees_with_a_plain_simulation(link, snr_db, error):
    wrong = simulate_zf(link.tx, link.rx, link.constellation, snr_db, error)
    assert_formula(closed_form("zf", link), snr_db, wrong.mean(), wrong.std())


@pytest.mark.parametrize(
    ("link", "snr_db"),
    [
        (Link(1, 1, "bpsk", "rician:k=10"), 4.0),
        (Link(1, 1, "bpsk", "awgn"), 2.0),
        (Link(2, 3, "16qam", "awgn"), 8.0),
        (Link(1, 3, "16qam", "rician:k=3"), 6.0),
        (Link(1, 2, "qpsk", "nakagami:m=0.7"), 4.0),
        (Link(1, 2, "256qam", "nakagami:m=3"), 20.0),
        (Link(1, 2, "qpsk", "tdl-a"), 5.0),
        (Link(1, 2, "qpsk", "tdl-d"), 3.0),
        (Link(1, 2, "16qam", csi_error=0.03), 10.0),
        (Link(1, 2, "qpsk", pilots=2), 6.0),
    ],
    ids=str,
)
def test_the_chain_meets_maximum_ratio_combining(link, snr_db):
    (tally,) = (
        Chain(link, {"zf": parse_baseline("zf")}).count([("zf", snr_db)], range(FRAMES)).values()
    )
    mean = tally.bit_errors / FRAMES
    deviation = np.sqrt(tally.bit_errors_squared / FRAMES - mean**2)
    assert_formula(closed_form("mrc", link), snr_db, mean / link.bits, deviation / link.bits)


@pytest.mark.parametrize("name", ["bpsk", "256qam"])
def test_the_general_formulas_reduce_to_rayleigh_fading(name):
    snr_db, alphabet = np.arange(-10, 61, 10), CONSTELLATIONS[name]
    for given in {"channel": "rician:k=0"}, {"channel": "nakagami:m=1"}, {"csi_error": 1e-15}, {}:
        link = Link(1, 3, name, **given)
        for receiver, expected in (
            ("mrc", mrc_ber(1, 3, alphabet, snr_db)),
            ("alamouti", alamouti_ber(3, alphabet, snr_db)),
        ):
            np.testing.assert_allclose(closed_form(receiver, link)(snr_db), expected, 1e-6)


@pytest.mark.parametrize(
    ("link", "offered"),
    [
        (Link(2, 2), "mrc zf alamouti"),
        (Link(3, 2), "mrc alamouti"),
        (Link(2, 2, csi_error=0.1), "zf alamouti"),
        (Link(1, 2, pilots=1), "mrc zf"),
        (Link(2, 2, length=9, doppler=0.01), "mrc zf"),
        (Link(2, 2, channel="nakagami"), "mrc alamouti"),
        (Link(1, 2, channel="rician", csi_error=0.1), ""),
        (Link(2, 2, channel="tdl-a", rx_correlation=0.5), ""),
        (Link(1, 2, channel="cdl-a"), ""),
        (NAMED_LINKS["detnet"], ""),
    ],
)
def test_a_formula_is_offered_only_where_it_holds(link, offered):
    assert [
        name for name in ("mrc", "zf", "alamouti") if closed_form(name, link)
    ] == offered.split()
