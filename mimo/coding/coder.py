"""An LDPC code as functions of users' own bits and LLRs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.coding.decoder import Decoded
from mimo.coding.ldpc import Ldpc
from mimo.coding.lengths import nearby_lengths, require_decodable
from mimo.errors import SpecError
from mimo.kernels.arrays import Array
from mimo.kernels.conversion import in_kind, read_bits, read_llrs

_BITS_A_BATCH = 2**18  # The decoder's copy of so many LLRs stays in the cache.


@dataclass(frozen=True)
class Coder:
    """Works on the CPU. A tensor in gives tensors out, on its device and without gradients.

    Attributes:
        bits_per_symbol: The rows of the interleaver. One row leaves the bits in order.
    """

    code: Ldpc
    bits_per_symbol: int = 1

    def __post_init__(self) -> None:
        n, size = self.code.n, self.bits_per_symbol
        if n % size:
            raise SpecError(
                f"n={n} bits do not fill whole symbols of {size} bits. "
                f"{nearby_lengths(self.code, size)}"
            )

    def encode(self, bits: Array) -> Array:
        """Turn information bits of shape (..., k) into the bits to send, (..., n)."""
        values, codec = read_bits(bits), self.code.codec()
        sent = [codec.encode(b, self.bits_per_symbol) for b in self._batches("bits", values, "k")]
        return in_kind(_joined(sent, values), bits)

    def decode(self, llrs: Array) -> Array:
        """Turn LLRs, log P(1) / P(0), of shape (..., n) into information bits, (..., k)."""
        return self._decoded(llrs, posteriors=False).bits

    def decode_fully(self, llrs: Array) -> Decoded:
        """Return `bits` (..., k), `solved` (...), `iterations` (...) and `posteriors` (..., n)."""
        return self._decoded(llrs, posteriors=True)

    def _decoded(self, llrs: Array, posteriors: bool) -> Decoded:
        require_decodable(self.code)
        values, codec = read_llrs("llrs", llrs), self.code.codec()
        batches = self._batches("llrs", values, "n")
        results = [codec.decode(b, self.bits_per_symbol, posteriors=posteriors) for b in batches]
        return Decoded(*(in_kind(_joined(f, values), llrs) for f in zip(*results, strict=True)))

    def _batches(self, name: str, values: NDArray[Any], length: str) -> list[NDArray[Any]]:
        """Return views with the blocks along the last axis."""
        size, step = getattr(self.code, length), max(8, _BITS_A_BATCH // self.code.n // 8 * 8)
        if values.shape[-1:] != (size,):
            raise SpecError(
                f"{name} has shape {values.shape}, but the code needs (..., {length}) = "
                f"(..., {size})."
            )
        rows = values.reshape(-1, size)
        return [rows[start : start + step].T for start in range(0, len(rows) or 1, step)]


def _joined(batches: Any, given: NDArray[Any]) -> NDArray[Any]:
    """Undo `Coder._batches`."""
    rows = np.concatenate([batch.T for batch in batches])
    return np.ascontiguousarray(rows).reshape(given.shape[:-1] + rows.shape[1:])
