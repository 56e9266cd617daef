"""The SNRs that a network is trained at, unless the user names others."""

import math

import numpy as np

from mimo.link.spec import Link

SAMPLED_CHANNELS = 256
MOST_LOSS_DB = 20


def iid_snr_db(link: Link) -> tuple[float, float]:
    """Return the SNRs over which a good detector goes from many errors to few, on i.i.d. channels.

    They are the notebook's 7 to 13 dB, moved so that the noise is as large against the distance
    between levels as it is there. Links with few spare receive antennas fade more deeply, and
    get up to 10 dB more at the top.

    Example:
        >>> iid_snr_db(Link(30, 60, "bpsk", detnet=True)), iid_snr_db(Link(4, 4, "16qam"))
        ((7, 13), (14, 30))
    """
    shift = round(10 * math.log10(link.noise_at_0_db))
    diversity = max(link.rx - link.tx + 1, 1)
    return 7 + shift, 13 + shift + min(24 // diversity, 10)


def usual_snr_db(link: Link) -> tuple[float, float]:
    """Return that range, moved up by what correlation or a line of sight costs."""
    low, high = iid_snr_db(link)
    loss = 0 if link.detnet or link.is_iid_gaussian else _loss_db(link, (low + high) / 2)
    return low + loss, high + loss


def _loss_db(link: Link, snr_db: float) -> int:
    """Return the whole decibels that it needs to match an i.i.d. link's capacity at this SNR."""
    iid = Link(link.tx, link.rx, link.modulation)
    snrs_db = snr_db + np.arange(MOST_LOSS_DB + 1)
    wanted = _capacities(iid, snrs_db[:1] - link.path_loss_db)
    return int(np.abs(_capacities(link, snrs_db) - wanted).argmin())


def _capacities(link: Link, snrs_db: np.ndarray) -> np.ndarray:
    """Return the mean of log det(I + H'H / N0) at each SNR."""
    h = link.sample(SAMPLED_CHANNELS, float(snrs_db[-1])).h
    gains = np.linalg.svdvals(h)[..., None] ** 2
    return np.asarray(np.log1p(gains * 10 ** (snrs_db / 10)).sum(1).mean(0))
