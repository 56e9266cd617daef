"""Maximum-likelihood decoding of blocks, from G = F'F and z = F'y of their equivalent channel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mimo.detection.classical.sphere import sphere_decode
from mimo.errors import RunError
from mimo.sttc.blocks.alphabet import Digits
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.blocks.equivalent import Reals
from mimo.sttc.blocks.exhaustive import Places, try_every_word

_FEW_BITS = 10  # Up to here, trying every word is faster than a tree search.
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
            return try_every_word(self.code, self.grams, matched, channels)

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
