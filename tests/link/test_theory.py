import numpy as np
import pytest
from scipy.special import comb

from mimo.link.constellation import CONSTELLATIONS
from mimo.link.theory import alamouti_ber, diversity_ber, mrc_ber, zf_ber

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


def simulate_zf(tx, rx, alphabet, snr_db):
    """The share of wrong bits of the first antenna's symbol, in each frame."""
    rng = np.random.default_rng(0)
    h, noise = (rng.normal(size=(FRAMES, rx, n, 2)) @ [1, 1j] / np.sqrt(2) for n in (tx, 1))
    axes = np.array([1, 1j][: alphabet.components])
    sent = rng.choice(alphabet.levels, (FRAMES, tx, len(axes))).astype(float)
    h /= alphabet.amplitude * np.sqrt(tx)
    y = h @ (sent @ axes)[..., None] + noise * 10 ** (-snr_db / 20)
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
