"""Training batches: a link's frames drawn by torch, on any device, with the batch axis first."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from mimo.link.sampler import Sampler, Weights, as_real
from mimo.link.spec import Link


class Batch(NamedTuple):
    """Frames in the real-valued model, in float32, with n = link.dimensions.

    Where the receiver estimates H, H stands for that estimate, whose error counts as noise.

    Attributes:
        sent: Levels +-1, +-3, ..., shape (batch, n).
        gram: H'H, whose diagonal averages 1 over the ensemble, shape (batch, n, n).
        matched: H'y, shape (batch, n).
        noise_variance: Of each real component of y, shape (batch,).
    """

    sent: Tensor
    gram: Tensor
    matched: Tensor
    noise_variance: Tensor


@dataclass(frozen=True)
class _TorchStream:
    frames: int
    generator: torch.Generator | None
    device: torch.device

    def normal(self, *shape: int, deviation: float = 1.0) -> Tensor:
        values = torch.empty((*shape, self.frames), device=self.device)
        return values.normal_(0, deviation, generator=self.generator)

    def integers(self, stop: int, *shape: int) -> Tensor:
        size = (*shape, self.frames)
        return torch.randint(stop, size, generator=self.generator, device=self.device)

    def gamma(self, orders: Tensor) -> Tensor:
        # torch.distributions.Gamma calls this too, but cannot be given a generator.
        return torch._standard_gamma(orders[:, None].expand(-1, self.frames), self.generator)


class Batches:
    """Draws training batches of a link. Of a channel file it sees only the training part.

    Example:
        >>> batches = Batches(Link(2, 4, "16qam"))
        >>> batches.draw(torch.full((100,), 15.0), torch.Generator().manual_seed(0)).gram.shape
        torch.Size([100, 4, 4])
    """

    def __init__(self, link: Link, device: torch.device | str = "cpu") -> None:
        def place(constant: NDArray[Any]) -> Tensor:
            dtype = torch.float32 if constant.dtype.kind == "f" else torch.int64
            return torch.as_tensor(constant, dtype=dtype, device=device)

        self._sampler = Sampler(link.for_part("train"), place)

    def draw(self, snr_db: Tensor, generator: torch.Generator | None = None) -> Batch:
        """Draw one frame at each of `snr_db`, shape (batch,), without waiting for the device."""
        stream = _TorchStream(len(snr_db), generator, snr_db.device)
        draw = self._sampler.draw(stream, stream, stream)
        weights = Weights.at(draw.link, snr_db, draw.power())
        true = as_real(draw.channel)
        step = true.shape[1] // len(draw.sent)
        received, variance = draw.received((true[:, ::step] * draw.sent).sum(1), weights)
        known = true if draw.link.knows_channel else as_real(draw.estimate(weights))
        channel = known[:, ::step].permute(2, 0, 1).contiguous()
        matched = (channel * received.T[..., None]).sum(1)
        return Batch(draw.sent.T.contiguous(), channel.mT @ channel, matched, variance)
