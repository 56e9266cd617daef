"""Between the levels of the real model and the forms that a user's network works in."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mimo.detection.plugins.conventions import Misfit
from mimo.detection.reception import Reception
from mimo.link.mapping import Llrs, llrs_from_logits, llrs_from_symbol_logits
from mimo.link.spec import Link


def as_levels(symbols: Tensor, link: Link) -> Tensor:
    """Turn symbols of unit energy, shape (..., tx), into levels, shape (..., K)."""
    parts = torch.stack([symbols.real, symbols.imag], -1) if symbols.is_complex() else None
    kept = symbols if parts is None else parts[..., : link.constellation.components].flatten(-2)
    return kept * link.constellation.amplitude


def antennas_of(reception: Reception, link: Link) -> tuple[Any, ...]:
    """Return y, h, the noise variance and the SNR in dB, on the scale of `link`.

    A `Receiver` knows no SNR, and hands over the whole real model in place of the antennas.
    """
    if seen := reception.antennas():
        return *seen, np.full(len(seen[0]), reception.snr_db)
    scale = 1.0 if link.detnet else math.sqrt(link.gain * link.rx / link.tx)
    unit = scale / link.constellation.amplitude
    y, h = reception.received.T * unit, reception.channel.transpose(2, 0, 1) * scale
    if link.parts == 2:
        y, h = y[:, ::2] + 1j * y[:, 1::2], h[:, ::2, ::2] + 1j * h[:, 1::2, ::2]
    variance = reception.noise_variance * link.parts * unit**2
    signal = np.sum(h**2, axis=(1, 2)) / link.tx if link.detnet else 1
    return y, h, variance, 10 * np.log10(signal / variance)


class Outputs:
    """Reads what a network returns: estimates or logits, of the last layer or of each.

    Args:
        constellation: What the network is offered under that name. Logits are over these values.
        real_model: Whether the network has all real parts first, and then the imaginary parts.
    """

    def __init__(self, link: Link, constellation: Tensor, real_model: bool) -> None:
        self._link, self.points, self._is_real_model = link, constellation, real_model
        self._is_split = real_model and link.dimensions > link.tx
        self._width = link.dimensions if real_model else link.tx
        self._is_complex = link.dimensions > link.tx and not real_model

    @property
    def telling_batch(self) -> int:
        """A batch size that no other axis has, so that a result's shape has only one meaning."""
        return min({3, 5, 7} - {self._link.rx, self._width})

    def are_logits(self, output: Any) -> bool:
        """Tell from the result for `telling_batch` vectors, or say what is wrong with it."""
        values, shape = self._joined(output), (self.telling_batch, self._width)
        if values.is_floating_point() and _ends_in(values, *shape, len(self.points)):
            return True
        if not (_ends_in(values, *shape) or _ends_in(values, *shape, 1)):
            axis = "2 tx" if self._is_split else "tx"
            doubled = self._is_complex and 2 * self._width in values.shape[-2:]
            raise Misfit(
                f"returned shape {tuple(values.shape)}, which is neither estimates, (batch, {axis})"
                f" = {shape}, nor logits, {(*shape, len(self.points))}, nor a list of either"
                + ". For the real model, give it the attribute `real_model = True`"
                * doubled
            )
        kinds = {"complex": values.is_complex(), "real": values.is_floating_point()}
        wanted = "complex" if self._is_complex else "real"
        if not (kinds[wanted] or (kinds["complex"] and not self._is_split)):
            raise Misfit(f"returned {values.dtype} values, but its estimates should be {wanted}")
        return False

    def by_layer(self, output: Any, batch: int, are_logits: bool) -> Tensor:
        """Return shape (layers, batch, width), with a last axis more for logits."""
        return self._joined(output).reshape(
            -1, batch, self._width, *[len(self.points)] * are_logits
        )

    def levels(self, estimates: Tensor) -> Tensor:
        """Turn estimates in the network's form into levels, shape (..., K)."""
        if self._is_split:
            estimates = torch.stack(estimates.chunk(2, -1), -1).flatten(-2)
        return as_levels(estimates, self._link)

    def llrs(self, logits: Tensor) -> Llrs:
        """Turn one layer's logits into LLRs, laid out as in `mimo.link.mapping`."""
        if self._is_split:
            logits = torch.stack(logits.chunk(2, 1), 2).flatten(1, 2)
        convert = llrs_from_logits if self._is_real_model else llrs_from_symbol_logits
        return convert(self._link.constellation, logits.permute(2, 1, 0).float().contiguous())

    def symbols(self, levels: Tensor) -> Tensor:
        """Undo `levels`."""
        values = levels / self._link.constellation.amplitude
        if self._is_complex:
            return torch.complex(values[:, ::2], values[:, 1::2])
        return torch.cat([values[:, ::2], values[:, 1::2]], 1) if self._is_split else values

    def labels(self, symbols: Tensor) -> Tensor:
        """Return each symbol's index in the constellation."""
        return (symbols[..., None] - self.points).abs().argmin(-1)

    @staticmethod
    def _joined(output: Any) -> Tensor:
        if isinstance(output, Tensor):
            return output
        layers = list(output) if isinstance(output, list | tuple) else []
        if layers and all(isinstance(e, Tensor) and e.shape == layers[0].shape for e in layers):
            return torch.stack(layers)
        raise Misfit(
            f"returned a {type(output).__name__} that is neither a tensor, nor a list of tensors "
            "of one shape with an entry for each layer"
        )


def _ends_in(values: Tensor, *shape: int) -> bool:
    """Whether it has this shape, after at most one axis for layers."""
    return shape in (values.shape, values.shape[1:])
