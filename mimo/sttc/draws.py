"""The data, channels and noise of a range of frames, drawn a lane per frame.

Each frame has a generator of its own for each stream, seeded by the stream's key and the frame's
number. So any range costs only its own frames, and a longer frame or tail only appends.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, Floats, Words, allocate, groups_of
from mimo.stats.draws import Purpose, block_key
from mimo.stats.generator import box_muller, fill
from mimo.sttc.link import Link


@dataclass(frozen=True)
class Source:
    """The random streams of a range of frames. Codes with equally many antennas share them."""

    link: Link
    tx: int
    trials: range
    seed: int
    purpose: Purpose

    def words(self, stream: str, *shape: int) -> Words:
        """Draw uniform 32-bit words, shape (groups, *shape, WIDTH)."""
        address = f"sttc {self.tx}x{self.link.rx} {self.link.fading}"
        key = block_key(self.seed, address, self.purpose, stream=stream)
        words = allocate(groups_of(len(self.trials)), *shape).view(np.int32)
        fill(key, self.trials.start, words.reshape(len(words), -1, WIDTH))
        return words

    def normals(self, stream: str, *shape: int) -> Floats:
        """Draw CN(0, 1) values as real and imaginary parts, shape (groups, *shape, 2, WIDTH)."""
        words = self.words(stream, *shape, 2)
        box_muller(words.reshape(-1, 2, WIDTH))
        return words.view(np.float32)

    def uniforms(self, stream: str) -> NDArray[np.float64]:
        """Draw one number in (0, 1) for each frame."""
        return (self.words(stream).ravel()[: len(self.trials)] + (2**31 + 0.5)) / 2**32
