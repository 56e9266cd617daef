"""Addressed randomness: a draw depends on its address and on nothing else.

Trials are drawn in fixed blocks, each always whole. The address holds no worker, clock, code,
detector or SNR, so all codes and detectors meet common random numbers wherever they run.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array

Purpose = Literal["train", "test", "confirm"]


class Stream(Protocol):
    """Random values for a batch of frames. Each result has the given shape, then the batch axes."""

    def normal(self, *shape: int, deviation: float = 1.0) -> Array: ...

    def integers(self, stop: int, *shape: int) -> Array: ...

    def gamma(self, orders: Array) -> Array:
        """Draw standard gamma variates of each order, shape (len(orders), *batch)."""


def block_key(
    seed: int, link: str, purpose: Purpose = "test", block: int = 0, stream: str = ""
) -> NDArray[np.uint64]:
    """Hash an address to 256 bits, shape (4,), fit to seed any generator."""
    address = json.dumps([int(seed), link, purpose, int(block), stream])
    return np.frombuffer(hashlib.sha256(address.encode()).digest(), "<u8").copy()


def block_rng(
    seed: int, link: str, purpose: Purpose = "test", block: int = 0, stream: str = ""
) -> np.random.Generator:
    """Return the generator of one stream (bits, channel, noise...) of one block of trials.

    Example:
        >>> first, again = (block_rng(0, "2x1", "test", 7, "noise") for _ in range(2))
        >>> first.random() == again.random()
        True
    """
    return np.random.Generator(np.random.SFC64(block_key(seed, link, purpose, block, stream)))


def blocks(trials: range, size: int) -> Iterator[tuple[int, slice]]:
    """Yield each block that `trials` touches, with the part of it that they cover.

    Example:
        >>> list(blocks(range(90, 210), 100))
        [(0, slice(90, 100, None)), (1, slice(0, 100, None)), (2, slice(0, 10, None))]
    """
    for block in range(trials.start // size, -(-trials.stop // size)):
        first = block * size
        yield block, slice(max(trials.start - first, 0), min(trials.stop - first, size))


def fingerprint(*parts: object) -> str:
    """Name a problem by 16 hex digits that change with any of its parts (JSON values or bytes)."""
    plain = [
        hashlib.sha256(part).hexdigest() if isinstance(part, bytes) else part for part in parts
    ]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
