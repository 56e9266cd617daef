"""What the chain and the fade estimator find for each frame, where the product keeps only sums."""

from functools import partial

import numpy as np

from mimo.sttc.chain import sweep
from mimo.sttc.frames import batches
from mimo.sttc.link import counts_on_factor
from mimo.sttc.rare_events.conditional import frame_estimates, frame_thresholds


def bit_errors(codes, link, snr_db, trials, seed=0):
    """Shape (codes, SNRs, frames)."""
    return _gather(partial(sweep, snr_db=snr_db), codes, link, trials, seed, counts_on_factor(link))


def thresholds(codes, link, trials):
    """Shape (codes, frames)."""
    return _gather(frame_thresholds, codes, link, trials)


def weights(codes, link, snr_db, trials):
    """Shape (codes, SNRs, 2, frames)."""
    each = [_gather(partial(frame_estimates, snr_db=snr), codes, link, trials) for snr in snr_db]
    return np.stack(each, axis=1)


def _gather(measure, codes, link, trials, seed=0, is_triangular=False):
    parts = [[] for _ in codes]
    for draws, sharing, _ in batches(
        codes, link, trials, seed, "test", is_triangular=is_triangular
    ):
        for position in sharing:
            parts[position].append(measure(codes[position], draws))
    return np.array([np.concatenate(each, axis=-1) for each in parts])
