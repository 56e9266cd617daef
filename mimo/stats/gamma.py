"""The Gamma distribution of whole shape n and unit scale: the power of n Rayleigh paths."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.kernels.jit import kernel


def gamma_cdf(shape: int, x: ArrayLike) -> NDArray[np.float64]:
    """Return P(g < x) for x from 0 to infinity, to 12 digits however small it is.

    Example:
        >>> gamma_cdf(2, [0, 1, np.inf]).round(4).tolist()
        [0.0, 0.2642, 1.0]
    """
    values = np.array(x, np.float64, order="C")
    _cdf(shape, values.reshape(-1))
    return values


def gamma_quantile(shape: int, probability: ArrayLike) -> NDArray[np.float64]:
    """Invert `gamma_cdf`, for probabilities from 0 up to, but not including, 1."""
    values = np.array(probability, np.float64, order="C")
    _quantile(shape, values.reshape(-1))
    return values


@kernel
def _cdf(shape: int, values: NDArray[np.float64]) -> None:
    """P(g < x) is the chance that a Poisson count of mean x reaches `shape`."""
    for i in range(values.shape[0]):
        x = 700.0 if values[i] > 700.0 else values[i]  # exp(-x) would vanish; the answer is 1.
        term, below = math.exp(-x), 0.0
        for k in range(1, shape + 1):
            below += term
            term *= x / k
        if below < 0.99:
            values[i] = 1.0 - below
        else:  # That difference would cancel, so sum the terms from `shape` up.
            above, k = term, shape
            while term > 1e-14 * above:
                k += 1
                term *= x / k
                above += term
            values[i] = above


@kernel
def _quantile(shape: int, values: NDArray[np.float64]) -> None:
    """Newton's method on log P against log x. That is concave, so it converges from below.

    P = x^n exp(-x) S / n!, with S = 1 + x/(n+1) + x^2/((n+1)(n+2)) + ..., and the slope is n / S.
    """
    log_factorial = math.lgamma(shape + 1.0)
    for i in range(values.shape[0]):
        if values[i] > 0:
            target = math.log(values[i]) + log_factorial
            log_x, step = target / shape, 1.0
            while step > 1e-4:  # The error left is about the square of the last step.
                x = math.exp(log_x)
                series, term, k = 1.0, 1.0, shape
                while term > 1e-14 * series:
                    k += 1
                    term *= x / k
                    series += term
                step = (target - shape * log_x + x - math.log(series)) * series / shape
                log_x += step
            values[i] = math.exp(log_x)
