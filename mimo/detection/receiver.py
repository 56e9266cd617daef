"""A detector as a function of users' own y, H and noise variance."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mimo.detection.detector import Baseline, Decide, Demodulate, Detector
from mimo.detection.reception import Reception
from mimo.errors import SpecError
from mimo.kernels.arrays import Array, to_host
from mimo.kernels.conversion import in_kind, read_finite, read_llrs, read_variance
from mimo.link.labels import label_bits, nearest_labels
from mimo.link.mapping import MOST_PRIOR
from mimo.link.sampler import block_size
from mimo.link.spec import Link

Output = Literal["symbols", "bits", "estimates", "llrs"]

LEAST_NOISE = 1e-14  # As a share of the channel's power. Several detectors divide by the noise.
FEWEST_MATRICES = 100  # The mean power of fewer says little of their scale.

log = logging.getLogger(__name__)


class _AnyChannel(Link):
    """A link of whose H nothing is known but its size."""

    is_triangular = is_iid_gaussian = False


@dataclass(frozen=True, eq=False)
class Receiver:
    """Applies a detector to y = Hx + n, for symbols x of unit mean energy.

    Attributes:
        output: The nearest symbols, their bits, the estimates before they are rounded, or the
            bits' extrinsic LLRs, log P(1) / P(0).
    """

    detector: Detector
    link: Link
    output: Output = "symbols"

    def __call__(self, y: Array, h: Array, noise_variance: Array, priors: Array = None) -> Array:
        """Detect on the CPU. If y or h is a tensor, return one on its device, without gradients.

        Args:
            y: Shape (..., rx).
            h: Shape (..., rx, tx). Its leading axes broadcast with those of y.
            noise_variance: E|n|^2 at each antenna: one number, or one for each vector.
            priors: LLRs of the bits beforehand, in the shape of the result.

        Returns:
            Shape (..., tx), or for bits and LLRs (..., tx, bits in a symbol).
        """
        link, alphabet = self.link, self.link.constellation
        received, channel = _signal("y", y, link), _signal("h", h, link)
        arrays = _broadcast(received, channel, read_variance(noise_variance), link)
        self._check_scale(channel)
        known = None if priors is None else self._priors(priors, arrays[2].shape)[None]
        arrays = [values[None] for values in arrays]
        (result,) = self._llrs(arrays, known) if self.output == "llrs" else self._estimates(arrays)
        if self.output in ("symbols", "bits"):
            labels = nearest_labels(alphabet, result)
            is_bits = self.output == "bits"
            result = label_bits(alphabet, labels) if is_bits else alphabet.points[labels]
        if self.output != "bits" and received.dtype in (np.float32, np.complex64):
            result = result.astype(np.complex64 if np.iscomplexobj(result) else np.float32)
        return in_kind(result, y, h)

    @property
    def takes_priors(self) -> bool:
        return self.output == "llrs" and self.detector.takes_priors

    @property
    def wants_posteriors(self) -> bool:
        return self.detector.wants_posteriors

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave behind what was built here."""
        return type(self), (self.detector, self.link, self.output)

    @cached_property
    def _general(self) -> Link:
        return _AnyChannel(
            self.link.tx, self.link.rx, self.link.modulation, detnet=self.link.detnet
        )

    @cached_property
    def _decide(self) -> Decide:
        return self.detector.build(self._general, None)

    @cached_property
    def _demodulate(self) -> Demodulate:
        return self.detector.build_soft(self._general, None)

    @property
    def _entry_power(self) -> float:
        """The mean |h|^2 of the link's own frames."""
        return 1 / self.link.rx if self.link.detnet else self.link.gain / self.link.tx

    def _blocks(self, arrays: list[NDArray[Any]]) -> Iterator[tuple[Any, Reception]]:
        """Yield indices and their frames, so that one H for many vectors is never copied whole."""
        (y, h, variance), size = arrays, block_size(self.link)
        for start in range(0, variance.size, size):
            numbers = np.arange(start, min(start + size, variance.size))
            frames = np.unravel_index(numbers, variance.shape)
            yield frames, self._reception(y[frames], h[frames], variance[frames])

    def _priors(self, given: Array, leading: tuple[int, ...]) -> NDArray[Any]:
        if self.output != "llrs":
            raise SpecError('priors serve only LLRs. Make the detector with output="llrs".')
        if not self.detector.takes_priors:
            raise SpecError(f"Detector '{self.detector.kind}' takes no priors. Use pic, ep or ml.")
        priors = read_llrs("priors", given)
        shape = *leading, self.link.tx, self.link.constellation.bits
        if priors.shape != shape:
            raise SpecError(f"priors has shape {priors.shape}, but the LLRs have shape {shape}.")
        return priors.clip(-MOST_PRIOR, MOST_PRIOR)

    def _llrs(self, arrays: list[NDArray[Any]], priors: NDArray[Any] | None) -> NDArray[Any]:
        link = self.link
        llrs = np.empty((*arrays[2].shape, link.tx, link.constellation.bits), np.float32)
        for frames, reception in self._blocks(arrays):
            known = None
            if priors is not None:
                known = priors[frames].reshape(-1, link.bits).T.astype(np.float32, order="C")
            llrs[frames] = self._demodulate(reception, known).T.reshape(-1, *llrs.shape[-2:])
        if np.isnan(llrs).any():
            raise SpecError("The LLRs are NaN. Check the scales of y, h and noise_variance.")
        return llrs

    def _estimates(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        link, variance, bounded = self.link, arrays[2], 0
        levels = np.empty((*variance.shape, link.dimensions))
        for frames, reception in self._blocks(arrays):
            decision = self._decide(reception)
            levels[frames] = to_host(decision.estimates).T
            bounded += 0 if decision.bounded is None else int(decision.bounded.sum())
        if bounded:
            log.warning(
                "The search ran out of nodes on %d of %d vectors, which have the decision of EP. "
                "Allow more, as in ml:nodes=1e8.",
                bounded,
                variance.size,
            )
        symbols = levels / link.constellation.amplitude
        return symbols.view(complex) if link.dimensions > link.tx else symbols

    def _reception(self, y: NDArray[Any], h: NDArray[Any], variance: NDArray[Any]) -> Reception:
        """Turn a batch into the real-valued model of `mimo.link.sampler`."""
        link, parts = self.link, self.link.parts
        y, h = (values.astype(complex if parts == 2 else float) for values in (y, h))
        power = np.mean(np.abs(h) ** 2, axis=(1, 2))
        # A network expects its link's scale. A baseline serves any, so each H is given that scale.
        is_free = isinstance(self.detector, Baseline) & (power > 0)
        scale = np.sqrt(link.rx * np.where(is_free, power, self._entry_power))
        gain = link.constellation.amplitude / scale
        entries, received = h.transpose(1, 2, 0) / scale, y.T * gain
        channel = np.empty((parts * link.rx, parts * link.tx, len(y)))
        channel[::parts, ::parts] = entries.real
        if parts == 2:
            channel[1::2, 1::2], channel[1::2, ::2] = entries.real, entries.imag
            channel[::2, 1::2] = -entries.imag
            received = np.stack([received.real, received.imag], axis=1).reshape(2 * link.rx, -1)
        noise = np.maximum(variance * gain**2 / parts, LEAST_NOISE)
        return Reception(self._general, channel, np.ascontiguousarray(received), noise)

    def _check_scale(self, h: NDArray[Any]) -> None:
        if isinstance(self.detector, Baseline) or math.prod(h.shape[:-2]) < FEWEST_MATRICES:
            return
        if not 0.6 < (ratio := np.mean(np.abs(h) ** 2, dtype=float) / self._entry_power) < 1.7:
            log.warning(
                "The model was made for a mean |h|^2 of %.3g, but this h has %.3g times that. "
                "Divide noise_variance by that factor, and y and h by its square root.",
                self._entry_power,
                ratio,
            )


def _signal(name: str, given: Any, link: Link) -> NDArray[Any]:
    values = read_finite(name, given)
    if link.parts == 2:
        return values
    if values.imag.any():
        raise SpecError(f"{name} is complex, but the link ({link}) is real.")
    return values.real


def _broadcast(
    y: NDArray[Any], h: NDArray[Any], variance: NDArray[Any], link: Link
) -> list[NDArray[Any]]:
    """Return views with the same leading axes."""
    tails = (link.rx,), (link.rx, link.tx), ()
    for name, values, tail, axes in ("y", y, tails[0], "rx"), ("h", h, tails[1], "rx, tx"):
        if values.shape[-len(tail) :] != tail:
            raise SpecError(
                f"{name} has shape {values.shape}, but the link ({link}) needs (..., {axes}) = "
                f"(..., {', '.join(map(str, tail))})."
            )
    try:
        leading = np.broadcast_shapes(y.shape[:-1], h.shape[:-2])
    except ValueError:
        raise SpecError(
            f"y has shape {y.shape} and h has shape {h.shape}, whose leading axes do not broadcast."
        ) from None
    try:
        return [
            np.broadcast_to(a, leading + t) for a, t in zip((y, h, variance), tails, strict=True)
        ]
    except ValueError:
        raise SpecError(
            f"noise_variance has shape {variance.shape}. Give one number, or one for each vector: "
            f"shape {leading}."
        ) from None
