"""Probes: a detector's outputs on a few fixed frames, which show whether it still behaves the same.

At a high SNR any good detector returns the symbols that were sent, whatever its weights. So most
frames of a probe have much stronger noise than the variance that comes with them.
"""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.plugins.calling import Built, require_finite
from mimo.link.antennas import at_antennas
from mimo.link.sampler import Sampler
from mimo.stats.draws import block_key, block_rng

# A row for each frame: its estimates in levels, or asinh of its LLRs.
Outputs = NDArray[np.float32]

SYMBOLS, FEWEST_FRAMES, MOST_FRAMES = 2048, 32, 256
# Each is a change in levels, and the share of the frames that rounding may move so far: single
# precision loses most of its digits on the odd ill-conditioned channel.
_TOLERANCES = ((1e-3, 0.2), (3e-2, 0.05), (0.5, 0.0))


class Prober:
    """Puts fixed frames to a built detector. They depend on the link alone."""

    def __init__(self, built: Built) -> None:
        from mimo.stats.streams import BlockStream

        self.built, link = built, built.link.uncoded if built.link.outer_code else built.link
        self._count = min(max(SYMBOLS // link.tx, FEWEST_FRAMES), MOST_FRAMES)
        stream = BlockStream(block_key(0, link.key, stream="trial"), self._count)
        draw = Sampler(link).draw(stream, stream, stream)
        self._frames = at_antennas(draw)
        self._sent = self._frames.sent
        self._outputs: dict[float, Outputs] = {}

    def estimate(
        self, snr_db: float, frames: slice, noise_gain: Any = 1.0, priors: Any = None
    ) -> NDArray[Any]:
        """Its estimates or LLRs of some frames, with their noise multiplied by `noise_gain`."""
        y, h, variance = (values[frames] for values in self._frames.at(snr_db))
        signal = (h @ self._sent[frames, :, None])[..., 0]
        if not (np.any(noise_gain) or self.built.link.knows_channel):
            # Such frames have no estimation error either, which would bias it at every SNR.
            variance[:] = 10 ** (-snr_db / 10)
        rng = block_rng(0, self.built.link.key, stream="probe")
        return self.built(signal + noise_gain * (y - signal), h, variance, snr_db, rng, priors)

    def without_noise(self, snr_db: float) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Its estimates of frames that have no noise, and their symbols. None if it fails."""
        frames = slice(FEWEST_FRAMES)
        estimates = self._attempt(snr_db, frames, 0.0)
        return (estimates, self._sent[frames]) if np.isfinite(estimates).all() else None

    def in_doubt(self, snr_db: float, first_prior: float | None = None) -> NDArray[Any] | None:
        """Its LLRs of some frames, perhaps with a prior on their first bit. None if it fails."""
        frames, priors = slice(FEWEST_FRAMES), None
        if first_prior is not None:
            priors = np.zeros(self._shape(frames))
            priors[:, 0, 0] = first_prior
        llrs = self._attempt(snr_db, frames, 1.0, priors)
        return llrs if np.isfinite(llrs).all() else None

    def outputs(self, snr_db: float) -> Outputs:
        """The probe of one point. It raises what the detector does on that point's own frames."""
        if snr_db not in self._outputs:
            built, quarter = self.built, self._count // 4
            alphabet, rest, priors = built.link.constellation, slice(quarter, self._count), None
            usual = require_finite(self.estimate(snr_db, slice(quarter)))
            # This much noise carries one matched-filter output in six across a boundary.
            _, h, variance = (values[rest] for values in self._frames.at(snr_db))
            energy = np.sum(np.abs(h) ** 2, axis=1).mean(axis=1)
            gain = np.sqrt(energy * built.link.parts / variance) / alphabet.amplitude
            if built.gives_llrs and built.takes_priors:
                rng = block_rng(0, built.link.key, stream="priors")
                priors = rng.normal(0, 3, self._shape(rest))
            noisy = self._attempt(snr_db, rest, np.maximum(gain, 1)[:, None], priors)
            both = np.concatenate([usual, noisy])
            if built.gives_llrs:  # A change of scale then shows alike in LLRs of any size.
                outputs = np.nan_to_num(np.arcsinh(both.reshape(self._count, -1)), nan=100)
            else:
                parts = np.concatenate([both.real, both.imag][: alphabet.components], axis=1)
                levels = np.clip(parts * alphabet.amplitude, -alphabet.size, alphabet.size)
                outputs = np.nan_to_num(levels, nan=2 * alphabet.size)
            self._outputs[snr_db] = outputs.astype(np.float32)
        return self._outputs[snr_db]

    def outputs_if_any(self, snr_db: float) -> Outputs | None:
        """The probe of a point that was not asked for, and that the detector need not serve."""
        with suppress(Exception, SystemExit):
            return self.outputs(snr_db)
        return None

    def _attempt(
        self, snr_db: float, frames: slice, noise_gain: Any, priors: Any = None
    ) -> NDArray[Any]:
        """A sound detector may fail on noise that belies its variance. That gives NaN."""
        with suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
            return self.estimate(snr_db, frames, noise_gain, priors)
        return np.full(self._shape(frames), np.nan)

    def _shape(self, frames: slice) -> tuple[int, ...]:
        """That of its result for these frames."""
        bits = [self.built.link.constellation.bits] * self.built.gives_llrs
        return *self._sent[frames].shape, *bits


def are_alike(first: Outputs | None, second: Outputs) -> bool:
    """Whether two probes differ by no more than the rounding of two machines does."""
    if first is None or first.shape != second.shape:
        return False
    change = np.abs(first - second).max(axis=1)
    # Where soft estimates repeat to the last bit, rounding does not explain the few that do not.
    if np.mean(change == 0) > 0.9 and np.unique(second).size > second.size / 4:
        return bool(change.max() <= _TOLERANCES[1][0])
    return all(np.sum(change > size) <= max(share * len(change), 1) for size, share in _TOLERANCES)


def summary(outputs: Outputs) -> list[float]:
    """A few digits that follow a probe's outputs, and that rounding will seldom change."""
    weights = np.cos(np.arange(1, 4)[:, None] * np.arange(outputs.size) ** 2)
    return [round(float(mean), 4) + 0.0 for mean in weights @ outputs.ravel() / outputs.size]
