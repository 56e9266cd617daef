"""Sums of probabilities that are held as logarithms, on lanes of float32."""

import math
from typing import Any

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import Lanes, bits_of, from_bits, where

_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest whole number in a float's lowest bits.
# Polynomials through Chebyshev nodes, highest power first: 2^x on [-1/2, 1/2], and log(1 + x) / x
# on [0, 1].
_POWER = (0.00133908634, 0.00967603192, 0.0555035711, 0.240221075, 0.693147188, 1.00000008)
_LOGARITHM = (0.01387448, -0.06559031, 0.14829413, -0.2345452, 0.33097526, -0.49985899, 0.99999857)


@kernel(forceinline=True)
def exp(x: Lanes) -> Lanes:
    """Return e^x for x <= 0, to 6 digits. It stops at e^-40, since denormal numbers are slow."""
    x = where(x < -40, -40, x) * (1 / math.log(2))
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    power = rest * _POWER[0] + _POWER[1]
    for coefficient in _POWER[2:]:
        power = power * rest + coefficient
    return power * from_bits((bits_of(rounded) + 127) << 23)


@kernel(forceinline=True)
def log_add(a: Lanes, b: Lanes, exact: Any) -> Lanes:
    """Return log(e^a + e^b) to within 2e-6, or unless `exact` the greater of a and b."""
    greater = where(a > b, a, b)
    if not exact:
        return greater
    ratio = exp(where(a < b, a, b) - greater)
    factor = ratio * _LOGARITHM[0] + _LOGARITHM[1]
    for coefficient in _LOGARITHM[2:]:
        factor = factor * ratio + coefficient
    return greater + factor * ratio
