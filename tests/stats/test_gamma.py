import numpy as np
import pytest
from scipy.special import gammainc, gammaincinv

from mimo.stats.gamma import gamma_cdf, gamma_quantile

SHAPES = [1, 2, 4, 32, 512]


@pytest.mark.parametrize("shape", SHAPES)
def test_cdf_matches_scipy_in_relative_terms(shape):
    x = np.concatenate([[0, np.inf], np.geomspace(1e-12, 1e4, 2000)]).reshape(2, -1).T
    np.testing.assert_allclose(gamma_cdf(shape, x), gammainc(shape, x), rtol=1e-11, atol=1e-290)


@pytest.mark.parametrize("shape", SHAPES)
def test_quantile_matches_scipy(shape):
    p = np.concatenate([[0], np.geomspace(1e-200, 0.5, 300), 1 - np.geomspace(2.0**-33, 0.5, 300)])
    np.testing.assert_allclose(gamma_quantile(shape, p), gammaincinv(shape, p), rtol=1e-4)
