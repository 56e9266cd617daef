import numpy as np
import pytest
from scipy.special import gammainc

from mimo.link.outage import outage_probability


@pytest.mark.parametrize(("tx", "rx"), [(1, 1), (2, 1), (1, 4)])
def test_one_antenna_at_either_end_has_a_closed_form(tx, rx):
    snr_db = np.array([0, 20, 60])
    exact = gammainc(tx * rx, tx * (2**3 - 1) / 10 ** (snr_db / 10))
    np.testing.assert_allclose(outage_probability(tx, rx, 3, snr_db), exact, rtol=1e-9)


@pytest.mark.parametrize(
    ("tx", "rx", "bits", "snr_db"), [(2, 2, 2, 6), (4, 2, 3, 6), (3, 4, 12, 13)]
)
def test_several_antennas_match_counting(tx, rx, bits, snr_db):
    h = np.random.default_rng(0).normal(size=(100_000, rx, 2 * tx)).view(complex) / np.sqrt(2)
    determinant = np.linalg.det(np.eye(rx) + 10 ** (snr_db / 10) / tx * h @ h.conj().mT).real
    counted = np.mean(determinant < 2**bits)
    error = np.sqrt(counted * (1 / 100_000 + 1 / 20_000))  # As if ours counted too.
    here, one_db_on = outage_probability(tx, rx, bits, [snr_db, snr_db + 1])
    assert abs(here - counted) < 4 * error < abs(one_db_on - counted)
