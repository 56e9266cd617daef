"""Training vectors, in the form that a network takes them."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mimo.detection.reception import Reception
from mimo.kernels.arrays import Array, to_host
from mimo.learning.least_squares import zero_forcing_error
from mimo.learning.spec import TrainingSpec
from mimo.link.antennas import at_antennas
from mimo.link.batches import Batches
from mimo.link.sampler import Sampler
from mimo.link.spec import Link
from mimo.stats.draws import block_key


class Vectors(Protocol):
    """Draws a link's vectors, each at an SNR of its own from a range."""

    spec: TrainingSpec

    def seed(self, seed: int) -> None:
        """Begin the draws that this number stands for."""

    def draw(self, size: int, snr_db: tuple[float, float]) -> list[Tensor]:
        """Return the arguments of the network's `by_layer`, the levels sent and a normalizer."""

    def reception(self, *drawn: Tensor) -> Reception:
        """Return what `draw` gave, on the host and as the baselines take it."""


class Reduced:
    """H'H, H'y and the noise variance of the real model, drawn on the device."""

    def __init__(self, spec: TrainingSpec, device: torch.device) -> None:
        self.spec, self._device = spec, device
        self._batches, self._generator = Batches(spec.link, device), torch.Generator(device)

    def seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def draw(self, size: int, snr_db: tuple[float, float]) -> list[Tensor]:
        generator, (low, high) = self._generator, snr_db
        snrs = low + (high - low) * torch.rand(size, generator=generator, device=self._device)
        batch = self._batches.draw(snrs, generator)
        by_zf = self.spec.hyperparameters.normalizer == "zf"
        normalizer = zero_forcing_error(batch) if by_zf else batch.noise_variance
        return [batch.gram, batch.matched, batch.noise_variance, batch.sent, normalizer]

    def reception(self, *drawn: Tensor) -> Reception:
        return _Products.of(self.spec.link, *drawn[:3])


class _Products(Reception):
    """A reception that holds F'F and F'u in place of F and u."""

    @classmethod
    def of(cls, link: Link, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> "_Products":
        """Take tensors that have the batch axis first."""
        tensors = gram, matched, noise_variance
        return cls(link, *(to_host(each.movedim(0, -1).contiguous()) for each in tensors))

    def packed_gram(self) -> Array:
        return self.channel

    def matched(self, every_column: bool = False) -> Array:
        return self.received


class AtAntennas:
    """y, h, the noise variance and the SNR in dB, drawn on the host by the code that tests use."""

    def __init__(self, spec: TrainingSpec, device: torch.device) -> None:
        self.spec, self._device, self._sampler = spec, device, Sampler(spec.link)
        self._seed = self._piece = 0

    def seed(self, seed: int) -> None:
        self._seed, self._piece = seed, 0

    def draw(self, size: int, snr_db: tuple[float, float]) -> list[Tensor]:
        from mimo.stats.streams import BlockStream

        link, self._piece = self.spec.link, self._piece + 1
        key = block_key(self._seed, link.key, "train", self._piece, "antennas")
        snrs = np.random.default_rng(key).uniform(*snr_db, size)
        stream = BlockStream(key, size)
        draw = self._sampler.draw(stream, stream, stream)
        y, h, variance = at_antennas(draw, self._seed, self._piece).at(snrs)
        arrays = y, h, variance, snrs, draw.sent.T, variance
        return [
            torch.as_tensor(np.ascontiguousarray(each, _single(each)), device=self._device)
            for each in arrays
        ]

    def reception(self, *drawn: Tensor) -> Reception:
        link, (y, h, variance) = self.spec.link, drawn[:3]
        amplitude = link.constellation.amplitude
        if link.dimensions > link.tx:  # A column for each axis of each symbol.
            h = torch.stack([h, 1j * h], 3).flatten(2)
        gram, matched = (h.mH @ h).real, (h.conj() * y[..., None]).sum(1).real
        return _Products.of(link, gram, matched * amplitude, variance * amplitude**2 / link.parts)


def _single(values: Array) -> type:
    return np.complex64 if np.iscomplexobj(values) else np.float32
