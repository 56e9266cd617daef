"""The whole chain: draw frames, add noise at each SNR, detect, count the errors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection import algebra
from mimo.detection.decoding import build_decoding
from mimo.detection.detector import Decide, Decision, Detector
from mimo.detection.portions import least_frames
from mimo.detection.reception import Reception, Shared, shape_of
from mimo.kernels import hermitian
from mimo.kernels.arrays import Array, to_host
from mimo.kernels.devices import fitting
from mimo.link.antennas import Antennas, at_antennas
from mimo.link.codewords import CodewordSampler
from mimo.link.sampler import (
    Draw,
    Sampler,
    Weights,
    as_real,
    block_frames,
    keeps_complex,
    real_shape,
)
from mimo.link.spec import Link
from mimo.stats.draws import block_rng, blocks

_GPU_ENTRIES = 2**24  # Of the channels in one batch on a GPU: 128 MiB for each matrix-sized array.
# With few antennas that would be millions of frames: too many for CUDA's batched factorisations,
# and for the activations of a user's network.
_GPU_BLOCKS = 16
_GPU_BYTES = 8 * 16 * 4  # Free for each entry: doubles, in 16 arrays, in 4 tasks that share a card.

DetectorSnr = tuple[str, float]  # A detector's key, and an SNR in dB.


@dataclass
class Tally:
    """The counts of one detector at one SNR. A frame is one channel use, or one codeword."""

    frame_errors: int = 0
    symbol_errors: int = 0
    symbol_errors_squared: int = 0
    bit_errors: int = 0
    bit_errors_squared: int = 0
    bounded_frames: int = 0
    detector_seconds: float = 0.0

    def add(self, draw: Draw, decision: Decision, counted: slice) -> None:
        constellation, decided = draw.link.constellation, decision.estimates[:, counted]
        if draw.message is None:
            wrong = constellation.bit_errors(decided, draw.sent[:, counted])
            symbols = wrong[::2] | wrong[1::2] if constellation.components == 2 else wrong
        else:
            wrong = decided ^ draw.message[:, counted]
            symbols = wrong[:0]  # A decoder decides no symbols.
        self.add_frames(*(v.sum(0, np.uint16).astype(np.int64) for v in (wrong, symbols > 0)))
        if decision.bounded is not None:
            self.bounded_frames += int(decision.bounded[counted].sum())

    def add_frames(self, bits: NDArray[np.int64], symbols: NDArray[np.int64]) -> None:
        """Add the wrong bits and symbols of each of the next frames."""
        self.frame_errors += int(np.count_nonzero(bits))
        self.symbol_errors += int(symbols.sum())
        self.symbol_errors_squared += int(symbols @ symbols)
        self.bit_errors += int(bits.sum())
        self.bit_errors_squared += int(bits @ bits)


@dataclass(frozen=True)
class _Batch:
    """Frames that are decided together, of which `counted` belong to the wanted trials.

    `peak` is that of their whole blocks, so that no cut changes a frame's precision.
    """

    draw: Draw
    antennas: Antennas | None
    rng: Callable[[], np.random.Generator]
    counted: slice
    factor_seconds: float
    peak: float


class Chain:
    """Counts the errors of several detectors on one link, all on the same draws.

    Args:
        device: The torch device for the detectors that can use one. With None, all work on NumPy
            arrays. Frames are drawn on the host either way.

    Example:
        >>> from mimo.detection.classical.linear import ZeroForcing
        >>> chain = Chain(Link(2, 8), {"zf": ZeroForcing()})
        >>> chain.count([("zf", 30.0)], range(1000))["zf", 30.0].bit_errors
        0
    """

    def __init__(
        self,
        link: Link,
        detectors: Mapping[str, Detector],
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        self.link, self.detectors, self.seed, self.device = link, detectors, seed, device
        code = link.outer_code
        self._sampler = CodewordSampler(link, code) if code else Sampler(link)
        self._sampler.draw_block(seed, 0)  # Loading its kernels must not be on a detector's clock.
        self._rounded = self._sampler.rounded()
        self._built: dict[str, Decide] = {}
        self._warm: set[tuple[str, type]] = set()

    def device_of(self, key: str) -> str | None:
        return self.device if self.detectors[key].runs_on_gpu else None

    def count(
        self, points: Sequence[DetectorSnr], trials: range, new_tally: Callable[[], Tally] = Tally
    ) -> dict[DetectorSnr, Tally]:
        """Run frames `trials` at each point. A frame's errors depend on no other point or frame."""
        tallies = {point: new_tally() for point in points}
        for batch in self._batches([self.detectors[key] for key, _ in points], trials, points):
            plan: dict[tuple[str | None, type], dict[float, list[str]]] = {}
            for key, snr_db in tallies:
                where = self.device_of(key), self._precision(key, snr_db, batch.peak)
                plan.setdefault(where, {}).setdefault(snr_db, []).append(key)
            for (device, precision), sweep in plan.items():
                for snr_db, reception in _receive(batch, list(sweep), precision, device):
                    for key in sweep[snr_db]:
                        if (key, precision) not in self._warm:
                            self._warm_up(key, batch, snr_db, precision)
                        self._run(key, batch, reception, tallies[key, snr_db])
        return tallies

    def _precision(self, key: str, snr_db: float, peak: float) -> type:
        """Use single precision only where its rounding of H'H is far below the noise.

        `Reception.ridge` bounds that rounding. Over LMMSE's loading, it is 4.8e-7 times the
        strength: under 1% here.
        """
        link, weights = self.link, Weights.at(self.link, snr_db, 1.0)
        strength = link.array_gain * link.gain * peak * weights.channel**2 / weights.stated
        return np.float32 if self._may_round(key) and 1e-3 < strength < 2e4 else np.float64

    def _may_round(self, key: str) -> bool:
        link, detector = self.link, self.detectors[key]
        if detector.needs_antennas:  # Rounding would break the symmetries of a fixed H.
            return not link.model.omits_rows
        suits = link.is_triangular or (keeps_complex(link) and detector.is_regularised)
        return suits and not self.device_of(key)

    def _warm_up(self, key: str, batch: _Batch, snr_db: float, precision: type) -> None:
        """Decide one frame off the clock, so that loading and compiling are not timed."""
        if key not in self._built:
            detector, code = self.detectors[key], self.link.outer_code
            build = partial(build_decoding, code, detector) if code else detector.build
            self._built[key] = build(self.link, self.device_of(key))
        for _, reception in _receive(_cut(batch, 0, 2), [snr_db], precision, self.device_of(key)):
            self._built[key](reception)
        self._warm.add((key, precision))

    def _run(self, key: str, batch: _Batch, reception: Reception, tally: Tally) -> None:
        started = perf_counter()
        estimates, bounded = self._built[key](reception)
        decision = Decision(to_host(estimates), bounded)
        seconds = perf_counter() - started
        seconds += reception.of_channel.settle() + reception.of_received.settle()
        if not self.detectors[key].needs_antennas:
            seconds += batch.factor_seconds
        share = (batch.counted.stop - batch.counted.start) / batch.draw.frames
        tally.detector_seconds += seconds * share
        tally.add(batch.draw, decision, batch.counted)

    def _draw(self, block: int, points: Sequence[DetectorSnr]) -> tuple[Draw, float]:
        """Return a block, with F in each precision that these points need, and its peak."""
        if not any(self._may_round(key) for key, _ in points):
            return self._sampler.draw_block(self.seed, block), 1.0
        draw = (self._rounded or self._sampler).draw_block(self.seed, block)
        peak = _peak(draw)
        precisions = {self._precision(*point, peak) for point in points}
        # On a GPU, the block may yet be joined to one with a higher peak.
        if self._rounded and (np.float64 in precisions or self.device):
            draw = replace(self._sampler.draw_block(self.seed, block), rounded=draw.channel)
        return draw, peak

    def _batches(
        self, detectors: Sequence[Detector], trials: range, points: Sequence[DetectorSnr] = ()
    ) -> Iterator[_Batch]:
        size, unit = block_frames(self.link), least_frames(self.link, detectors)
        # A generator is seeded by block, and a block of long frames interleaves their vectors.
        is_alone = self.link.length > 1 or any(detector.takes_rng for detector in detectors)
        entries = fitting(self.device, _GPU_BYTES, _GPU_ENTRIES) if self.device else 0
        pending: list[_Batch] = []
        for block, part in blocks(trials, size):
            started = perf_counter()
            draw, peak = self._draw(block, points)
            # An i.i.d. channel is drawn factorised, so this stands in for the factorisation.
            seconds = perf_counter() - started if self.link.is_triangular else 0.0
            antennas = None
            if any(detector.needs_antennas for detector in detectors):
                antennas = at_antennas(draw, self.seed, block)
            rng = partial(block_rng, self.seed, self.link.key, "test", block, "detector")
            start, stop = part.start // unit * unit, math.ceil(part.stop / unit) * unit
            whole = _Batch(draw, antennas, rng, part, seconds, peak)
            pending.append(_cut(whole, start, min(stop, size)))
            is_last = (block + 1) * size >= trials.stop
            room = entries / (size * math.prod(real_shape(draw.channel)))
            is_full = len(pending) >= min(room, _GPU_BLOCKS)
            if is_alone or is_last or is_full:
                yield _join(pending)
                pending = []


def _receive(
    batch: _Batch, sweep: Sequence[float], precision: type, device: str | None
) -> Iterator[tuple[float, Reception]]:
    def place(values: NDArray[Any]) -> Array:
        if device is None:
            return values.astype(precision, copy=False)
        import torch

        tensor = torch.as_tensor(values, device=device).double()
        return as_real(tensor) if tensor.ndim == 4 else tensor

    drawn = replace(batch.draw.for_precision(precision), message=None)
    antennas = batch.antennas and replace(batch.antennas, draw=drawn, precision=precision)
    draw = drawn.mapped(place)
    signal = algebra.multiply(draw.channel, draw.inputs(), shape_of(draw.link))
    power, channel, of_channel = draw.power(), None, Shared()
    for snr_db in sweep:
        weights = Weights.at(draw.link, snr_db, power)
        if channel is None or draw.link.pilots:  # Pilots give a better estimate at a higher SNR.
            channel, of_channel = draw.estimate(weights), Shared()
        seen = partial(antennas.at, snr_db) if antennas else tuple
        arrays = channel, *draw.received(signal, weights)
        yield (
            snr_db,
            Reception(draw.link, *arrays, of_channel, Shared(), seen, snr_db, batch.rng),
        )


def _peak(draw: Draw) -> float:
    """Return the greatest entry of any F'F, or for i.i.d. channels its diagonal's mean, 1."""
    return float(hermitian.powers(draw.channel).max()) if keeps_complex(draw.link) else 1.0


def _cut(batch: _Batch, start: int, stop: int) -> _Batch:
    frames = batch.draw.frames

    def cut(values: NDArray[Any]) -> NDArray[Any]:
        rows, uses = values.shape[:-1], values.shape[-1] // frames
        kept = np.ascontiguousarray(values.reshape(*rows, uses, frames)[..., start:stop])
        return kept.reshape(*rows, uses * (stop - start))

    return replace(
        batch,
        draw=batch.draw.mapped(cut),
        antennas=batch.antennas and batch.antennas.mapped(cut),
        counted=slice(batch.counted.start - start, batch.counted.stop - start),
        factor_seconds=batch.factor_seconds * (stop - start) / frames,
    )


def _join(batches: list[_Batch]) -> _Batch:
    """Join consecutive blocks, because a GPU needs far more than one to be busy."""
    if len(batches) == 1:
        return batches[0]

    def join(*parts: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(parts, axis=-1)

    antennas = [batch.antennas for batch in batches if batch.antennas]
    first, frames = batches[0].counted.start, sum(b.counted.stop - b.counted.start for b in batches)
    return _Batch(
        batches[0].draw.mapped(join, *(batch.draw for batch in batches[1:])),
        antennas[0].mapped(join, *antennas[1:]) if antennas else None,
        batches[0].rng,
        slice(first, first + frames),
        sum(batch.factor_seconds for batch in batches),
        max(batch.peak for batch in batches),
    )
