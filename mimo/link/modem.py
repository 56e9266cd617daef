"""The mapper and the demapper as functions of users' own arrays, for symbols of unit mean energy.

Both work on the CPU. A tensor in gives a tensor out, on its device and without gradients.
"""

from dataclasses import dataclass

import numpy as np

from mimo.errors import SpecError
from mimo.kernels.arrays import Array
from mimo.kernels.conversion import in_kind, read_bits, read_finite, read_llrs, read_variance
from mimo.link.constellation import Constellation
from mimo.link.mapping import demap, map_bits

_LARGEST = 1e15  # Of an estimate and of its precision, whose product must fit single precision.


@dataclass(frozen=True)
class Mapper:
    constellation: Constellation

    def __call__(self, bits: Array) -> Array:
        """Turn bits of shape (..., symbols * bits in a symbol) into (..., symbols)."""
        alphabet, values = self.constellation, read_bits(bits)
        if not values.ndim or values.shape[-1] % alphabet.bits:
            raise SpecError(
                f"bits has shape {values.shape}, but its last axis must fill whole "
                f"{alphabet.name} symbols of {alphabet.bits} bits."
            )
        shape = (*values.shape[:-1], values.shape[-1] // alphabet.bits)
        levels = np.empty((values.size // alphabet.bits, alphabet.components))
        if values.size:
            levels[...] = map_bits(alphabet, values.reshape(-1, alphabet.bits).T.copy()).T
        symbols = (levels / alphabet.amplitude).view(complex if alphabet.components == 2 else float)
        if hasattr(bits, "detach"):  # Torch's own default is single precision.
            symbols = symbols.astype(np.complex64 if alphabet.components == 2 else np.float32)
        return in_kind(symbols.reshape(shape), bits)


@dataclass(frozen=True)
class Demapper:
    """`exact` sums over the symbols. Otherwise each bit's two likeliest are compared (max-log)."""

    constellation: Constellation
    exact: bool = True

    def __call__(self, y: Array, noise_variance: Array, priors: Array | None = None) -> Array:
        """Return the extrinsic LLRs, log P(1) / P(0), of the bits of x in y = x + n.

        Args:
            y: Shape (..., symbols). A real y of BPSK has real noise.
            noise_variance: E|n|^2. It broadcasts to the shape of y.
            priors: The bits' LLRs beforehand, in the shape of the result.

        Returns:
            Shape (..., symbols * bits in a symbol).
        """
        alphabet, variance = self.constellation, read_variance(noise_variance)
        received = np.atleast_1d(read_finite("y", y))
        shape = (*received.shape[:-1], received.shape[-1] * alphabet.bits)
        try:
            variance = np.broadcast_to(variance, received.shape).astype(float).ravel()
        except ValueError:
            raise SpecError(
                f"noise_variance has shape {variance.shape}. Give one number, or one for each "
                f"symbol: shape {received.shape}."
            ) from None
        known = None if priors is None else read_llrs("priors", priors)
        if known is not None and known.shape != shape:
            raise SpecError(f"priors has shape {known.shape}, but the bits of y have {shape}.")
        if not received.size:
            return in_kind(np.empty(shape, np.float32), y)

        axes = 2 if np.iscomplexobj(received) else alphabet.components
        parts = np.array([received.real, received.imag][: alphabet.components], float)
        estimates = parts.reshape(len(parts), -1).clip(-_LARGEST, _LARGEST) * alphabet.amplitude
        precision = axes / alphabet.amplitude**2 / variance.clip(1 / _LARGEST)
        known = None if known is None else known.reshape(-1, alphabet.bits).T
        llrs = demap(alphabet, estimates, precision, known, self.exact)
        return in_kind(llrs.T.reshape(shape), y)
