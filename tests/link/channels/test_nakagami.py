import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from mimo.link.spec import Link


@pytest.mark.parametrize("m", [0.5, 0.75, 1, 2.5, 1000])
def test_a_rayleigh_entry_keeps_its_phase_and_its_quantile(m):
    power, phase = np.geomspace(1e-13, 18, 500), np.linspace(-3, 3, 500)
    rayleigh = np.sqrt(power) * np.array([np.cos(phase), np.sin(phase)]) * math.sqrt(2)
    stream = SimpleNamespace(
        normal=lambda *_, deviation: np.float32(deviation * rayleigh[None, None])
    )
    link = Link(1, 1, channel=f"nakagami:m={m}")
    h = np.array([1, 1j]) @ link.model.sampler(link, 1.0, np.asarray)(stream)[0, 0]
    expected = stats.gamma(m, scale=1 / m).ppf(stats.expon.cdf(power))
    np.testing.assert_allclose(h, np.sqrt(expected) * np.exp(1j * phase), rtol=1e-5)
