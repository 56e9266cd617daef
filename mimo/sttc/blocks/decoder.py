"""Maximum-likelihood decoding of blocks, from G = F'F and z = F'y of their equivalent channel."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.classical.sphere import sphere_decode
from mimo.errors import RunError
from mimo.sttc.blocks.alphabet import Digits
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.blocks.equivalent import Reals

Places = NDArray[np.intp]

_FEW_BITS = 8  # Up to here, trying every word is faster than a tree search.
_COSTS_AT_ONCE = 2**15  # They stay in the cache.
_MOST_NODES = 10**7


@dataclass(frozen=True, eq=False)
class Decoder:
    """Decides the blocks of a batch.

    Attributes:
        grams: Each distinct G, shape (unknowns, unknowns, channels).
        is_scalar: Whether each G is a multiple of I, as for an orthogonal code on a constant H.
    """

    code: BlockCode
    grams: Reals
    is_scalar: bool

    def decide(self, matched: Reals, channels: Places, sigma: Any) -> Digits:
        """Return the digits that minimise x'Gx - 2 z'x, shape (digits, blocks).

        Args:
            matched: z, shape (unknowns, blocks).
            channels: Each block's place among `grams`.
            sigma: The noise's deviation, for all blocks or for each. It changes only the speed.
        """
        alphabet = self.code.alphabet
        if self.is_scalar:
            return alphabet.nearest(matched / self.grams[0, 0].take(channels))
        if self.code.bits <= _FEW_BITS or not alphabet.constellation:
            return self._try_every_word(matched, channels)

        grams, rows = self._by_channel[channels], np.ascontiguousarray(matched.T)
        ridge = grams.diagonal(0, 1, 2) * (len(matched) * 2.0**-50) + 1e-300
        loading = ridge + np.reshape(sigma**2, (-1, 1)) / (8 * alphabet.constellation.energy)
        problem = grams, loading, rows, np.zeros_like(rows)
        levels, bounded = sphere_decode(problem, alphabet.constellation, _MOST_NODES)
        if bounded.any():
            raise RunError(
                f"Decoding a block of {self.code.name} took more than {_MOST_NODES:,} nodes of "
                "the sphere decoder. Use more receive antennas, higher SNRs or a smaller code."
            )
        return alphabet.nearest(levels.T)

    @cached_property
    def _by_channel(self) -> Reals:
        return np.ascontiguousarray(np.moveaxis(self.grams, -1, 0))

    def _try_every_word(self, matched: Reals, channels: Places) -> Digits:
        digits, words, halved_squares = codebook(self.code)
        best, size = np.empty(len(channels), np.intp), max(_COSTS_AT_ONCE // words.shape[1], 1)
        flat = self.grams.reshape(len(halved_squares), -1).T
        shared = flat @ halved_squares if len(flat) < len(channels) else None
        for start in range(0, len(channels), size):
            part = slice(start, start + size)
            own = channels[part]
            costs = flat[own] @ halved_squares if shared is None else shared[own]
            costs -= matched[:, part].T @ words
            costs.argmin(axis=1, out=best[part])
        return digits.take(best, axis=1)


@lru_cache(maxsize=16)
def codebook(code: BlockCode) -> tuple[Digits, Reals, Reals]:
    """Return every word's digits, its x, and the entries of x x' / 2. Words are columns."""
    digits = np.indices((code.alphabet.size,) * code.digits, np.uint8).reshape(code.digits, -1)
    words = code.alphabet.values(digits)
    return digits, words, (words[:, None] * words / 2).reshape(-1, words.shape[1])
