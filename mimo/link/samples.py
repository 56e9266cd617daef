"""A link's frames as arrays or tensors, for users' own programs."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import Array, to_host
from mimo.link.antennas import at_antennas
from mimo.link.labels import label_bits, nearest_labels
from mimo.link.sampler import Sampler, block_size
from mimo.link.snr import parse_snr
from mimo.link.spec import Link
from mimo.stats.draws import block_rng, blocks


class Sample(NamedTuple):
    """Frames of y = Hx + n, the first three as a plug-in gets them.

    Attributes:
        y: Shape (count, rx).
        h: H as the receiver knows it, shape (count, rx, tx).
        noise_variance: E|n|^2 at each antenna, plus any estimation error, shape (count,).
        x: The symbols sent, at unit mean energy, shape (count, tx).
        bits: Their labels in 3GPP TS 38.211, shape (count, tx, bits in a symbol).
    """

    y: Array
    h: Array
    noise_variance: Array
    x: Array
    bits: Array


def sample(link: Link, count: int, snr: Any, seed: int, device: Any) -> Sample:
    """Return the first `count` frames that detectors meet with this seed. See `Link.sample`."""
    for name, value, least in ("count", count, 1), ("seed", seed, 0):
        if not (isinstance(value, Integral) and least <= int(value) < 2**63):
            raise SpecError(f"{name} cannot be {value!r:.60}. Give a whole number from {least}.")
    if link.length > 1:
        raise SpecError(f"A sample's frame is one channel use, but the link has {link.length}.")
    count, seed, size = int(count), int(seed), block_size(link)
    low, high = _snr_limits(link, snr, count)
    sampler, alphabet, arrays = Sampler(link), link.constellation, list[NDArray[Any]]()
    for block, part in blocks(range(count), size):
        frames = np.minimum(np.arange(size) + block * size, count - 1)
        share = block_rng(seed, link.key, "test", block, "snr").random(size)
        seen = at_antennas(sampler.draw_block(seed, block), seed, block)
        received = seen.at(low[frames] + share * (high[frames] - low[frames]))
        labels = nearest_labels(alphabet, seen.sent)
        drawn: list[NDArray[Any]] = [
            *received,
            alphabet.points[labels],
            label_bits(alphabet, labels),
        ]
        arrays = arrays or [_room_for(count, values) for values in drawn]
        for whole, values in zip(arrays, drawn, strict=True):
            whole[frames[part]] = values[part]
    return Sample(*(arrays if device is None else (_as_tensor(each, device) for each in arrays)))


def _room_for(count: int, frames: NDArray[Any]) -> NDArray[Any]:
    """Ask for all the memory at once, so that too many frames fail before any is filled."""
    try:
        return np.empty((count, *frames.shape[1:]), frames.dtype)
    except (MemoryError, ValueError):
        raise SpecError(
            f"{count:,} frames do not fit in memory. Draw fewer at a time, with other seeds."
        ) from None


def _snr_limits(link: Link, snr: Any, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the lowest and the highest SNR of each frame."""
    forms = f"Give a number of dB, a range (low, high), or an array of {count}, one for each frame."
    try:
        values = np.asarray(to_host(snr))
    except ValueError:
        values = np.asarray(None)
    is_range = isinstance(snr, tuple) and values.shape == (2,)
    if values.dtype.kind not in "iuf" or not (is_range or values.shape in ((), (count,))):
        raise SpecError(f"snr cannot be {snr!r:.60}. {forms}")
    parse_snr([float(values.min()), float(values.max())], link.path_loss_db)
    low, high = values.astype(float) if is_range else [values.astype(float)] * 2
    if np.any(low > high):
        raise SpecError(f"The SNR range {snr!r} is reversed. {forms}")
    return np.broadcast_to(low, count), np.broadcast_to(high, count)


def _as_tensor(values: NDArray[Any], device: Any) -> Array:
    import torch

    single = {"f": torch.float32, "c": torch.complex64}.get(values.dtype.kind)
    try:
        return torch.as_tensor(values, dtype=single).to(torch.device(device))
    except (RuntimeError, AssertionError, TypeError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise SpecError(f"Cannot put tensors on the device {device!r}: {reason}.") from None
