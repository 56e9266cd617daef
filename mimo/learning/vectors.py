"""Training vectors, in the form that a network takes them, and EP's decisions on them."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mimo.detection.classical.message_passing import ExpectationPropagation
from mimo.detection.receiver import Receiver
from mimo.detection.reception import Reception
from mimo.kernels.arrays import Array, to_host
from mimo.learning.gradient import zero_forcing_error
from mimo.learning.own.conventions import as_levels
from mimo.learning.spec import TrainingSpec
from mimo.link.antennas import at_antennas
from mimo.link.batches import Batches
from mimo.link.sampler import Sampler
from mimo.stats.draws import block_key


class Vectors(Protocol):
    """Draws a link's vectors, each at an SNR of its own from the training range."""

    def seed(self, seed: int) -> None:
        """Begin the draws that this number stands for."""

    def draw(self, size: int) -> list[Tensor]:
        """Return the arguments of the network's `by_layer`, the levels sent and a normalizer."""

    def by_ep(self, *inputs: Tensor) -> Tensor:
        """Return EP's estimates of the levels, shape (batch, K), from those arguments."""


class Reduced:
    """H'H, H'y and the noise variance of the real model, drawn on the device."""

    def __init__(self, spec: TrainingSpec, device: torch.device) -> None:
        self._spec, self._device = spec, device
        self._batches, self._generator = Batches(spec.link, device), torch.Generator(device)

    def seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def draw(self, size: int) -> list[Tensor]:
        generator, (low, high) = self._generator, self._spec.snr_db
        snr_db = low + (high - low) * torch.rand(size, generator=generator, device=self._device)
        batch = self._batches.draw(snr_db, generator)
        by_zf = self._spec.hyperparameters.normalizer == "zf"
        normalizer = zero_forcing_error(batch) if by_zf else batch.noise_variance
        return [batch.gram, batch.matched, batch.noise_variance, batch.sent, normalizer]

    def by_ep(self, *inputs: Tensor) -> Tensor:
        gram, matched, variance = (
            to_host(each.movedim(0, -1).double().contiguous()) for each in inputs
        )
        reception = _Products(self._spec.link, gram, matched, variance)
        return torch.as_tensor(ExpectationPropagation().decide(reception).estimates.T)


class _Products(Reception):
    """A reception that holds F'F and F'u in place of F and u."""

    def packed_gram(self) -> Array:
        return self.channel

    def matched(self, every_column: bool = False) -> Array:
        return self.received

    def ridge(self, every_column: bool = False) -> Array:
        """They were rounded to single precision."""
        return super().ridge() * float(np.finfo(np.float32).eps / np.finfo(np.float64).eps)


class AtAntennas:
    """y, h, the noise variance and the SNR in dB, drawn on the host by the code that tests use."""

    def __init__(self, spec: TrainingSpec, device: torch.device) -> None:
        self._spec, self._device, self._sampler = spec, device, Sampler(spec.link)
        self._seed = self._piece = 0

    def seed(self, seed: int) -> None:
        self._seed, self._piece = seed, 0

    def draw(self, size: int) -> list[Tensor]:
        from mimo.stats.streams import BlockStream

        link, self._piece = self._spec.link, self._piece + 1
        key = block_key(self._seed, link.key, "train", self._piece, "antennas")
        snr_db = np.random.default_rng(key).uniform(*self._spec.snr_db, size)
        stream = BlockStream(key, size)
        draw = self._sampler.draw(stream, stream, stream)
        y, h, variance = at_antennas(draw, self._seed, self._piece).at(snr_db)
        arrays = y, h, variance, snr_db, draw.sent.T, variance
        return [
            torch.as_tensor(np.ascontiguousarray(each, _single(each)), device=self._device)
            for each in arrays
        ]

    def by_ep(self, *inputs: Tensor) -> Tensor:
        link = self._spec.link
        return as_levels(Receiver(ExpectationPropagation(), link, "estimates")(*inputs[:3]), link)


def _single(values: Array) -> type:
    return np.complex64 if np.iscomplexobj(values) else np.float32
