"""What a receiver knows of a batch, and the products of it that detectors share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection import algebra
from mimo.kernels.arrays import Array, namespace, wait_for
from mimo.link.sampler import as_real, real_shape
from mimo.link.spec import Link


def shape_of(link: Link) -> algebra.Shape:
    """An i.i.d. channel is drawn as its triangular factor."""
    return "upper" if link.is_triangular else "full"


class Shared:
    """Products that are computed once, but charged to the clock of each detector that uses them."""

    def __init__(self) -> None:
        self._products: dict[object, tuple[Array, float]] = {}
        self._paid: set[object] = set()
        self._owed = 0.0

    def get(self, key: object, compute: Callable[[], Array]) -> Array:
        """Return a product. `compute` must not itself ask for one."""
        if key not in self._products:
            started = perf_counter()
            self._products[key] = wait_for(compute()), perf_counter() - started
        elif key not in self._paid:
            self._owed += self._products[key][1]
        self._paid.add(key)
        return self._products[key][0]

    def settle(self) -> float:
        """Return the seconds that the current detector saved by sharing, and turn to the next."""
        owed, self._owed, self._paid = self._owed, 0.0, set()
        return owed


@dataclass(frozen=True)
class Reception:
    """A batch at one SNR, in the real-valued model u = Fx + sigma w of `mimo.link.sampler`.

    Attributes:
        channel: F or its estimate, shape (rows, columns, batch). It is upper triangular on i.i.d.
            links. On others, an array may be in the complex form.
        received: u, shape (rows, batch).
        noise_variance: sigma^2, with any estimation error counted as noise, shape (batch,).
        of_channel: Products of F alone, which SNRs share unless pilots estimate it.
        antennas: y, h and the noise variance at the antennas, for the detectors that ask.
        rng: Makes a generator that depends on the seed, the link and the block alone.
    """

    link: Link
    channel: Array
    received: Array
    noise_variance: Array
    of_channel: Shared = field(default_factory=Shared)
    of_received: Shared = field(default_factory=Shared)
    antennas: Callable[[], tuple[Any, ...]] = tuple
    snr_db: float = math.nan
    rng: Callable[[], np.random.Generator] = np.random.default_rng

    @property
    def step(self) -> int:
        """2 for BPSK on a complex channel, where only F's even columns carry data; otherwise 1."""
        return real_shape(self.channel)[1] // self.link.dimensions

    def part(self, vectors: NDArray[np.intp]) -> "Reception":
        """Return a copy of some of its vectors."""

        def keep(array: Array) -> Array:
            return array.take(vectors, -1) if isinstance(array, np.ndarray) else array[..., vectors]

        return replace(
            self,
            channel=keep(self.channel),
            received=keep(self.received),
            noise_variance=keep(self.noise_variance),
            of_channel=Shared(),
            of_received=Shared(),
            antennas=cache(lambda: tuple(values[vectors] for values in self.antennas())),
        )

    def packed_gram(self) -> Array:
        """Return F'F over every column, in the complex form if F is, and for any estimate."""
        shape, paired = shape_of(self.link), self.link.parts == 2
        # With H known, stored counts rest on how the real form's factorisation rounds.
        if paired and shape == "upper" and not self.link.knows_channel:
            return self.of_channel.get("packed gram", lambda: algebra.complex_gram(self.channel))
        return self.of_channel.get("packed gram", lambda: algebra.gram(self.channel, shape, paired))

    def gram(self, every_column: bool = False) -> Array:
        """Return G = F'F over the columns that carry data, shape (n, n, batch)."""
        packed = self.packed_gram()
        whole = self.of_channel.get("gram", lambda: as_real(packed))
        if every_column or self.step == 1:
            return whole
        return self.of_channel.get("data gram", lambda: whole[::2, ::2] * 1)

    def matched(self, every_column: bool = False) -> Array:
        """Return z = F'u over the columns that carry data, shape (n, batch)."""
        whole = self.of_received.get(
            "matched",
            lambda: algebra.multiply(
                self.channel, self.received, shape_of(self.link), transposed=True
            ),
        )
        return whole if every_column else whole[:: self.step]

    def ridge(self, every_column: bool = False) -> Array:
        """Return the least loading that keeps a singular G positive definite despite rounding."""
        power = algebra.diagonal(self.packed_gram())[:: 1 if every_column else self.step]
        return power * (namespace(power).finfo(power.dtype).eps * 2 * len(power)) + 1e-30
