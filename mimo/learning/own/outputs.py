"""Reading what a user's network returns: estimates, logits or LLRs, of the last layer or each."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mimo.detection.plugins.calling import Built
from mimo.detection.plugins.conventions import Misfit
from mimo.detection.plugins.soft_results import refuse_probabilities
from mimo.kernels.arrays import to_host
from mimo.link.mapping import CERTAIN, Llrs, llrs_from_logits, llrs_from_symbol_logits

Kind = Literal["estimates", "logits", "llrs"]


class Form(NamedTuple):
    """What a result holds, and how it holds its layers."""

    kind: Kind
    is_list: bool
    axes: int


class Outputs:
    """Converts between the levels of the real model and the forms that a network works in.

    With `real_model`, it has all real parts first, and then the imaginary parts.

    Attributes:
        trial_batch: A batch size that no other axis has, so that a shape has only one meaning.
        vector_energy: The mean of |x|^2, in levels.
    """

    def __init__(self, built: Built) -> None:
        link = self._link = built.link
        self._points, self._is_real_model = built.constellation, built.is_real_model
        self._gives_llrs = getattr(built.function, "gives_llrs", None)
        self._is_split = built.is_real_model and link.dimensions > link.tx
        self._is_complex = link.dimensions > link.tx and not built.is_real_model
        width, alphabet = link.dimensions if built.is_real_model else link.tx, link.constellation
        self._shapes: dict[Kind, tuple[int, ...]] = {
            "estimates": (width,),
            "logits": (width, len(self._points)),
            "llrs": (link.tx, alphabet.bits),
        }
        self.trial_batch = min({3, 5, 7, 11} - {link.rx, link.tx, width})
        self.vector_energy = link.tx * alphabet.amplitude**2
        device = self._points.device
        self._symbols = torch.tensor(alphabet.points, dtype=torch.complex64, device=device)
        self._bit_values = 2 ** torch.arange(alphabet.bits, device=device).flip(0)

    def form_of(self, output: Any) -> Form:
        """Tell from the result for `trial_batch` vectors, or say what is wrong with it."""
        values = _stacked(output)
        return Form(self._kind_of(values), isinstance(output, list), values.ndim)

    def _kind_of(self, values: Tensor) -> Kind:
        shapes = {kind: (self.trial_batch, *shape) for kind, shape in self._shapes.items()}
        fits = {kind: _ends_in(values, *shape) for kind, shape in shapes.items()}
        are_estimates = fits["estimates"] or _ends_in(values, *shapes["estimates"], 1)
        if values.is_floating_point():
            if fits["logits"]:
                refuse_probabilities(to_host(values))
                return "logits"
            if are_estimates and self._link.constellation.bits == 1:
                if fits["llrs"] and self._gives_llrs is None:
                    raise Misfit(
                        f"returned shape {tuple(values.shape)}, which with BPSK fits both LLRs and "
                        "estimates. Give it the attribute `gives_llrs`, as True or False"
                    )
                return "llrs" if self._gives_llrs else "estimates"
            if fits["llrs"]:
                return "llrs"
        if not are_estimates:
            doubled = self._is_complex and 2 * self._link.tx in values.shape[-2:]
            raise Misfit(
                f"returned shape {tuple(values.shape)} for a batch of {self.trial_batch}, which is "
                f"not that of estimates, {shapes['estimates']}, logits, {shapes['logits']}, or "
                f"real LLRs, {shapes['llrs']}. Any axis for the layers comes first"
                + ". For the real model, give it the attribute `real_model = True`"
                * doubled
            )
        kinds = {"complex": values.is_complex(), "real": values.is_floating_point()}
        wanted = "complex" if self._is_complex else "real"
        if not (kinds[wanted] or (kinds["complex"] and not self._is_split)):
            raise Misfit(f"returned {values.dtype} values, but its estimates should be {wanted}")
        return "estimates"

    def by_layer(self, output: Any, batch: int, kind: Kind) -> Tensor:
        """Return shape (layers, batch, width), with a last axis more for logits and LLRs."""
        return _stacked(output).reshape(-1, batch, *self._shapes[kind])

    def levels(self, values: Tensor, kind: Kind = "estimates") -> Tensor:
        """Return the estimates, or else the likeliest levels, with shape (..., K)."""
        if kind == "llrs":
            values = self._symbols[((values > 0) * self._bit_values).sum(-1)]
        else:
            values = self._points[values.argmax(-1)] if kind == "logits" else values
            if self._is_split:
                values = torch.stack(values.chunk(2, -1), -1).flatten(-2)
        alphabet = self._link.constellation
        if values.is_complex():
            values = torch.stack([values.real, values.imag][: alphabet.components], -1).flatten(-2)
        return values * alphabet.amplitude

    def llrs(self, values: Tensor, kind: Kind) -> Llrs:
        """Lay out one layer's LLRs, or those of its logits, as `mimo.link.mapping` does."""
        if kind == "llrs":
            by_bit = to_host(values.flatten(1).T.clamp(-CERTAIN, CERTAIN))
            return np.ascontiguousarray(by_bit, np.float32)
        if self._is_split:
            values = torch.stack(values.chunk(2, 1), 2).flatten(1, 2)
        convert = llrs_from_logits if self._is_real_model else llrs_from_symbol_logits
        return convert(self._link.constellation, values.permute(2, 1, 0).float().contiguous())

    def symbols(self, levels: Tensor) -> Tensor:
        """Turn levels, shape (batch, K), into symbols in the form of the network's estimates."""
        values = self.complex_symbols(levels)
        return torch.cat([values.real, values.imag], 1) if self._is_split else values

    def complex_symbols(self, levels: Tensor) -> Tensor:
        """Turn levels into symbols of shape (batch, tx), which are real only with BPSK."""
        values = levels / self._link.constellation.amplitude
        is_real = self._link.dimensions == self._link.tx
        return values if is_real else torch.complex(values[:, ::2], values[:, 1::2])

    def labels(self, levels: Tensor) -> Tensor:
        """Return the indices of those `symbols` in the network's constellation."""
        return _nearest(self.symbols(levels), self._points)

    def bits(self, levels: Tensor) -> Tensor:
        """Return the bits that levels carry, as floats in the shape of LLRs."""
        labels = _nearest(self.complex_symbols(levels), self._symbols)
        return (labels[..., None] & self._bit_values != 0).float()


def _nearest(symbols: Tensor, points: Tensor) -> Tensor:
    return (symbols[..., None] - points).abs().argmin(-1)


def _stacked(output: Any) -> Tensor:
    """A tuple is refused, since (estimates, variances) would pass for two layers."""
    if isinstance(output, Tensor):
        return output
    layers = output if isinstance(output, list) else []
    if layers and all(isinstance(e, Tensor) and e.shape == layers[0].shape for e in layers):
        return torch.stack(layers)
    raise Misfit(
        f"returned a {type(output).__name__} that is neither a tensor, nor a list of tensors "
        "of one shape with an entry for each layer"
    )


def _ends_in(values: Tensor, *shape: int) -> bool:
    """Whether it has this shape, after at most one axis for layers."""
    return shape in (values.shape, values.shape[1:])
