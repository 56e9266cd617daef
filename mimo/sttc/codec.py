"""Encode and decode your own arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.errors import SpecError
from mimo.kernels.lanes import WIDTH, Floats, from_lanes, to_lanes
from mimo.link.checks import Fading
from mimo.sttc.code import Code
from mimo.sttc.encoder import identity_channel, pack, transmit, unpack
from mimo.sttc.frames import batch_size
from mimo.sttc.link import frame_bits, require_fit, trellis_link
from mimo.sttc.notation import parse_code
from mimo.sttc.viterbi import viterbi


def encode(
    code: Code | ArrayLike, bits: ArrayLike, *, psk: int | None = None
) -> NDArray[np.complex64]:
    """Encode frames from state zero, and append the zero tail that leads back to it.

    Args:
        code: A catalogue name, or a generator as text or as an array.
        bits: Zeros and ones, shape (..., length * b); each symbol's most significant bit first.
        psk: The PSK order of a generator: 2, 4 (the default) or 8. Names bring their own.

    Returns:
        What the antennas send, shape (..., length + tail, tx), with a total power of 1.

    Example:
        >>> (encode("tarokh-4", [0, 1, 1, 0]) * 2**0.5).round().astype(complex).tolist()
        [[(1+0j), 1j], [1j, (-1+0j)], [(-1+0j), (1+0j)]]
    """
    code = parse_code(code, psk)
    data, b = _numbers("bits", bits), code.bits_per_symbol
    if data.ndim == 0 or data.shape[-1] == 0 or data.shape[-1] % b:
        raise SpecError(
            f"bits has shape {data.shape}. Its last axis is a frame, and must hold one or more "
            f"whole symbols of {b} bits."
        )
    ones = data == 1
    if (wrong := data[~ones & (data != 0)]).size:
        raise SpecError(f"bits holds {wrong[0]}. Give only zeros and ones.")

    length, steps = data.shape[-1] // b, data.shape[-1] // b + code.tail
    ones = ones.reshape(-1, length, b).view(np.uint8)
    symbols = np.zeros((len(ones), steps), np.uint8)
    for bit in range(b):
        symbols[:, :length] |= ones[..., bit] << (b - 1 - bit)
    words = to_lanes(pack(symbols), np.int32)
    identity = identity_channel(code, len(words))
    sent = np.ascontiguousarray(from_lanes(transmit(code, words, identity, steps), len(symbols)))
    return sent.view(np.complex64).reshape(*data.shape[:-1], steps, code.tx)


def decode(
    code: Code | ArrayLike,
    received: ArrayLike,
    channel: ArrayLike,
    fading: Fading = "quasi-static",
    *,
    psk: int | None = None,
) -> NDArray[np.uint8]:
    """Return the bits that minimise the sum of |y - Hx|^2 over a frame: maximum likelihood.

    The arithmetic is float32. Of an ambiguous code's equal paths, the same one always wins.

    Args:
        code: A catalogue name, or a generator as text or as an array.
        received: y, tail included, shape (..., length + tail, rx).
        channel: H, shape (..., rx, tx), or (..., length + tail, rx, tx) under fast fading.
            Leading axes broadcast to those of `received`.
        fading: Which of those two shapes `channel` has.
        psk: As for `encode`.

    Returns:
        Bits, shape (..., length * b).

    Example:
        >>> h = np.array([[1, 0.5j]])
        >>> decode("tarokh-4", encode("tarokh-4", [0, 1, 1, 0]) @ h.T + 0.1, h).tolist()
        [0, 1, 1, 0]
    """
    code = parse_code(code, psk)
    y, h = _numbers("received", received), _numbers("channel", channel)
    if y.ndim < 2 or y.shape[-2] <= code.tail:
        raise SpecError(
            f"received has shape {y.shape}. Give (..., steps, rx), where the steps are the data "
            f"symbols and then a tail of {code.tail}. For one antenna, pass received[..., None]."
        )
    *leading, steps, rx = y.shape
    link = trellis_link(rx, steps - code.tail, fading)
    require_fit(link, code)
    frames, b = math.prod(leading), code.bits_per_symbol
    h = _broadcast_channel(h, y.shape, code.tx, fading)
    h = h.reshape(frames, steps if fading == "fast" else 1, rx, code.tx)
    y = y.reshape(frames, steps, rx)

    bits, size = np.empty((frames, link.length, b), np.uint8), batch_size(link, code)
    for start in range(0, frames, size):
        part = slice(start, start + size)
        signal, fades = _normalised_lanes(y[part], h[part])
        silence = np.zeros((len(signal), WIDTH), np.float32)
        decided = viterbi(code, link.length, signal, signal, silence, fades)
        symbols = unpack(from_lanes(decided, len(y[part])))[:, : link.length]
        for bit in range(b):
            bits[part, :, bit] = (symbols >> (b - 1 - bit)) & 1
    return bits.reshape(*leading, frame_bits(link, code))


def _numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise SpecError(f"{name} is ragged. Give all its frames the same length.") from error
    if array.dtype.kind not in "biufc":
        raise SpecError(f"{name} holds {array.dtype} values. Give an array of numbers.")
    return array


def _broadcast_channel(
    h: NDArray[Any], received: tuple[int, ...], tx: int, fading: Fading
) -> NDArray[Any]:
    shapes = {"quasi-static": (*received[:-2], received[-1], tx), "fast": (*received, tx)}
    wanted = shapes[fading]
    sizes = zip(reversed(h.shape[:-2]), reversed(wanted[:-2]), strict=False)
    if (
        h.shape[-2:] != wanted[-2:]
        or h.ndim > len(wanted)
        or any(a not in (1, b) for a, b in sizes)
    ):
        raise SpecError(
            f"channel has shape {h.shape}, but received has {received} and the code has tx={tx}. "
            f"Give {shapes['quasi-static']} with fading='quasi-static', or {shapes['fast']} "
            "with fading='fast'."
        )
    return np.broadcast_to(h, wanted)


def _normalised_lanes(y: NDArray[Any], h: NDArray[Any]) -> tuple[Floats, Floats]:
    """Lay frames out in lanes, each scaled so that its squares fit float32, whatever the units."""
    real = np.float32 if y.dtype == h.dtype == np.complex64 else np.float64
    kind = np.result_type(real, np.complex64)
    both = [to_lanes(np.ascontiguousarray(a, kind)[..., None].view(real), real) for a in (y, h)]
    rows = [part.reshape(len(part), -1, WIDTH) for part in both]
    peaks = [np.abs(part).max(axis=1, keepdims=True) for part in rows]
    for name, peak in zip(("received", "channel"), peaks, strict=True):
        if not np.isfinite(peak).all():
            raise SpecError(f"{name} holds NaN or infinity. Remove or replace those frames.")
    factor = np.ldexp(real(1), -np.frexp(np.maximum(*peaks))[1].clip(np.finfo(real).minexp))
    for part in rows:
        part *= factor
    return both[0].astype(np.float32, copy=False), both[1].astype(np.float32, copy=False)
