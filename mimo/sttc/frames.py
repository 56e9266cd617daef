"""Batches of frames in flight: drawn once for all codes, then thinned as frames are settled."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Words, allocate, groups_of, load, splat, store
from mimo.link.fading import frame_sampler
from mimo.link.spec import Link
from mimo.stats.draws import Purpose, block_key
from mimo.stats.streams import FrameStream, in_lanes
from mimo.sttc.code import Code
from mimo.sttc.encoder import pack, transmit, words_of
from mimo.sttc.link import AnyCode, require_fit, step_bytes
from mimo.sttc.unrolled import decoder_for

_BATCH_BYTES = 2**23  # Large enough to hide Python's share, small enough for the last-level cache.


def batch_size(link: Link, code: AnyCode) -> int:
    """Return how many frames to work on at once. Results do not depend on it."""
    frame_bytes = code.steps(link.length) * step_bytes(link, code) + 16 * link.rx * code.tx
    return WIDTH * min(max(_BATCH_BYTES // (frame_bytes * WIDTH), 1), 256)


@dataclass(frozen=True)
class Draws:
    """A batch's random words, channel and unit noise, in lanes, long enough for every code.

    Attributes:
        is_triangular: Whether `channel` holds R of H = QR, and `noise` Q'n. A receiver with the
            true H decides alike on those, and they have at most tx rows.
    """

    link: Link
    trials: range
    stream: Callable[..., FrameStream]  # Further values of these frames, by name.
    words: Words
    channel: Floats
    noise: Floats
    is_triangular: bool = False

    @cached_property
    def power(self) -> NDArray[np.float64]:
        """|H|^2 of each frame, shape (frames,). Its mean, where the fade is not integrated."""
        if not self.link.has_gamma_fade:
            return np.full(len(self.trials), float(self.link.tx * self.link.rx))
        entries = self.channel.reshape(len(self.channel), -1, WIDTH)
        power: NDArray[np.float64] = np.square(entries, dtype=float).sum(axis=1)
        return power.ravel()[: len(self.trials)]

    def estimate(self, snr_db: float) -> Floats:
        """Return H as the receiver has it, laid out like `channel`."""
        if self.link.knows_channel:
            return self.channel
        e = self.link.estimation_error(10 ** (snr_db / 10))
        weights = np.float32(1 - e), np.float32(math.sqrt(e * (1 - e)))
        _blend(weights, self.channel, self._error, estimate := allocate(*self.channel.shape[:-1]))
        return estimate

    @cached_property
    def _error(self) -> Floats:
        """CN(0, 1) for each entry of each distinct H. All SNRs share it, as they do the noise."""
        _, uses, *shape, _ = self.channel.shape
        return in_lanes(self.stream("estimate", uses).normal(*shape, deviation=math.sqrt(0.5)))


def batches(
    codes: Sequence[AnyCode],
    link: Link,
    trials: range,
    seed: int,
    purpose: Purpose,
    *,
    is_triangular: bool = False,
) -> Iterator[tuple[Draws, list[int], slice]]:
    """Yield draws, the positions of the codes that share them, and their place in `trials`."""
    for code in codes:
        require_fit(link, code)
    for tx in sorted({code.tx for code in codes}):
        sharing = [position for position, code in enumerate(codes) if code.tx == tx]
        steps = max(codes[position].steps(link.length) for position in sharing)
        size = min(batch_size(link, codes[position]) for position in sharing)
        sized = replace(link, tx=tx)
        fade = frame_sampler(sized, steps)
        address = f"sttc {tx}x{link.rx} {link.fading}"  # Codes of one size share their streams.
        for start in range(0, len(trials), size):
            part = trials[place := slice(start, start + size)]
            stream = partial(_stream, address, part, seed, purpose)
            words = stream("bits").words(words_of(steps))[:, 0]
            if is_triangular:
                channel = stream("factor", link.distinct_channels(steps)).triangular(link.rx, tx)
            else:
                channel = fade(partial(stream, "channel"))
            noise = stream("noise", steps).normal(channel.shape[2], 2, deviation=math.sqrt(0.5))
            draws = Draws(sized, part, stream, words, channel, in_lanes(noise), is_triangular)
            yield draws, sharing, place


_key = lru_cache(maxsize=64)(block_key)


def _stream(
    address: str, trials: range, seed: int, purpose: Purpose, name: str, uses: int = 1
) -> FrameStream:
    return FrameStream(_key(seed, address, purpose, 0, name), trials, uses)


class Frames:
    """One code's frames of a batch, ready to be decoded at any noise level.

    Attributes:
        index: The position in the batch of each frame that is still here, in lane order.
        symbols: What was sent, packed.
        signal: What arrives before noise.
    """

    def __init__(self, code: Code, draws: Draws) -> None:
        self.code, self.length = code, draws.link.length
        self.steps = self.length + code.tail
        self.index = np.arange(len(draws.trials))
        mask = _data_mask(code.psk, self.length, self.steps)
        self.symbols = np.bitwise_and(draws.words[:, : len(mask)], mask, order="C")
        self.channel, self.noise = draws.channel, draws.noise
        _, uses, rows = self.channel.shape[:3]
        self._decoder = decoder_for(code, self.length, rows, uses == 1, draws.is_triangular)
        self.signal = transmit(
            code, self.symbols, self.channel, self.steps, is_triangular=draws.is_triangular
        )

    def decode(self, scale: float | NDArray[np.float64], estimate: Floats | None = None) -> Words:
        """Decode with the noise multiplied by `scale`: one value, or one for each frame.

        The receiver has the true H, or else `estimate`, which is of the whole batch.
        """
        sigma = np.zeros((groups_of(len(self.index)), WIDTH), np.float32)
        sigma.ravel()[: len(self.index)] = scale
        channel = self.channel if estimate is None else estimate
        return self._decoder(self.signal, self.noise, sigma, channel)

    def bit_errors(self, decided: Words) -> Words:
        """Count each frame's wrong bits."""
        errors = np.empty((len(decided), WIDTH), np.int32)
        _count_differences(self.symbols, decided, errors)
        return errors.ravel()[: len(self.index)]

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Drop the other frames. Frames from the end fill the holes, so few have to move."""
        self.index = self.index[: _compact(wanted, self.index, self._movable)]

    @cached_property
    def _movable(self) -> tuple[Words, ...]:
        """All that belongs to a frame, as rows of lanes. Other codes still need the originals."""
        self.channel, self.noise = _copy(self.channel), _copy(self.noise)
        arrays = self.symbols, self.channel, self.signal, self.noise
        return tuple(array.view(np.int32).reshape(len(array), -1) for array in arrays)


def _copy(array: Floats) -> Floats:
    copy = allocate(*array.shape[:-1])
    copy[...] = array
    return copy


@lru_cache(maxsize=16)
def _data_mask(psk: int, length: int, steps: int) -> Words:
    """Return the mask that turns random words into data symbols and a zero tail."""
    symbols = np.zeros((1, steps), np.uint8)
    symbols[:, :length] = psk - 1
    return pack(symbols).T


@kernel
def _blend(weights: tuple[np.float32, ...], first: Floats, second: Floats, out: Floats) -> None:
    x, y, sums = first.reshape(-1, WIDTH), second.reshape(-1, WIDTH), out.reshape(-1, WIDTH)
    for row in range(len(sums)):
        store(sums, row, weights[0] * load(x, row) + weights[1] * load(y, row))


@kernel
def _count_differences(sent: Words, decided: Words, errors: Words) -> None:
    for group in range(decided.shape[0]):
        total = splat(0)
        for word in range(decided.shape[1]):
            wrong = load(sent, (group, word)) ^ load(decided, (group, word))
            ones = (wrong & 0x11111111) + (wrong >> 1 & 0x11111111) + (wrong >> 2 & 0x11111111)
            total += ((ones + (ones >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24
        store(errors, group, total)


@kernel
def _compact(wanted: NDArray[np.bool_], index: NDArray[np.intp], arrays: tuple[Words, ...]) -> int:
    """Move the wanted frames to the front, and return their number.

    They move eight at a time, since neighbours share their cache lines.
    """
    moves, count = np.empty((wanted.shape[0], 2), np.int64), 0
    hole, end = 0, len(wanted)
    while hole < end:
        if wanted[hole]:
            hole += 1
        else:
            end -= 1
            if wanted[end]:
                index[hole], moves[count, 0], moves[count, 1] = index[end], end, hole
                hole, count = hole + 1, count + 1

    places = np.empty((8, 2), np.uint64)
    for array in arrays:
        flat, group_size = array.ravel(), array.shape[1]
        for first in range(0, count, 8):
            for k in range(8):  # A short last round repeats its last move.
                for side in range(2):
                    frame = moves[min(first + k, count - 1), side]
                    places[k, side] = frame // WIDTH * group_size + frame % WIDTH
            for row in range(group_size // WIDTH):
                offset = np.uint64(row * WIDTH)
                for k in range(8):
                    flat[places[k, 1] + offset] = flat[places[k, 0] + offset]
    return end
