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

Outputs = NDArray[np.float32]  # In levels, shape (frames, real unknowns).

SYMBOLS, FEWEST_FRAMES, MOST_FRAMES = 2048, 32, 256
# Each is a change in levels, and the share of the frames that rounding may move so far: single
# precision loses most of its digits on the odd ill-conditioned channel.
_TOLERANCES = ((1e-3, 0.2), (3e-2, 0.05), (0.5, 0.0))


class Prober:
    """Puts fixed frames to a built detector. They depend on the link alone."""

    def __init__(self, built: Built) -> None:
        from mimo.stats.streams import BlockStream

        self.built, link = built, built.link
        self._count = min(max(SYMBOLS // link.tx, FEWEST_FRAMES), MOST_FRAMES)
        stream = BlockStream(block_key(0, link.key, stream="trial"), self._count)
        draw = Sampler(link).draw(stream, stream, stream)
        self._frames = at_antennas(draw)
        self._sent = self._frames.sent
        self._outputs: dict[float, Outputs] = {}

    def estimate(self, snr_db: float, frames: slice, noise_gain: Any = 1.0) -> NDArray[Any]:
        """Its estimates of some frames, with their noise multiplied by `noise_gain`."""
        y, h, variance = (values[frames] for values in self._frames.at(snr_db))
        signal = (h @ self._sent[frames, :, None])[..., 0]
        if not (np.any(noise_gain) or self.built.link.knows_channel):
            # Such frames have no estimation error either, which would bias it at every SNR.
            variance[:] = 10 ** (-snr_db / 10)
        rng = block_rng(0, self.built.link.key, stream="probe")
        return self.built(signal + noise_gain * (y - signal), h, variance, snr_db, rng)

    def without_noise(self, snr_db: float) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Its estimates of frames that have no noise, and their symbols. None if it fails."""
        frames = slice(FEWEST_FRAMES)
        estimates = self._attempt(snr_db, frames, 0.0)
        return (estimates, self._sent[frames]) if np.isfinite(estimates).all() else None

    def outputs(self, snr_db: float) -> Outputs:
        """The probe of one point. It raises what the detector does on that point's own frames."""
        if snr_db not in self._outputs:
            alphabet, quarter = self.built.link.constellation, self._count // 4
            rest = slice(quarter, self._count)
            usual = require_finite(self.estimate(snr_db, slice(quarter)))
            # This much noise carries one matched-filter output in six across a boundary.
            _, h, variance = (values[rest] for values in self._frames.at(snr_db))
            energy = np.sum(np.abs(h) ** 2, axis=1).mean(axis=1)
            gain = np.sqrt(energy * self.built.link.parts / variance) / alphabet.amplitude
            noisy = self._attempt(snr_db, rest, np.maximum(gain, 1)[:, None])
            both = np.concatenate([usual, noisy])
            parts = np.concatenate([both.real, both.imag][: alphabet.components], axis=1)
            levels = np.clip(parts * alphabet.amplitude, -alphabet.size, alphabet.size)
            self._outputs[snr_db] = np.nan_to_num(levels, nan=2 * alphabet.size).astype(np.float32)
        return self._outputs[snr_db]

    def outputs_if_any(self, snr_db: float) -> Outputs | None:
        """The probe of a point that was not asked for, and that the detector need not serve."""
        with suppress(Exception, SystemExit):
            return self.outputs(snr_db)
        return None

    def _attempt(self, snr_db: float, frames: slice, noise_gain: Any) -> NDArray[Any]:
        """A sound detector may fail on noise that belies its variance. That gives NaN."""
        with suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
            return self.estimate(snr_db, frames, noise_gain)
        return np.full(self._sent[frames].shape, np.nan)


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
