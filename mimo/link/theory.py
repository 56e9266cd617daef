"""Closed-form bit error rates of Gray-labelled BPSK and QAM in i.i.d. Rayleigh fading.

The SNR is the default one: received signal over noise at each receive antenna, with a total
transmit power of 1.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.link.channels.models import MODELS
from mimo.link.constellation import Constellation


def describes(channel_name: str) -> bool:
    """Whether these formulas hold on the channel that a stored curve names."""
    return channel_name in MODELS and MODELS[channel_name].is_iid_gaussian


def diversity_ber(order: int, alphabet: Constellation, snr_db: ArrayLike) -> NDArray[np.float64]:
    """The BER when a symbol's SNR is snr X, with X a standard Gamma variate of the given order.

    Noise crosses a decision boundary at distance d (in units of the symbol's root mean square)
    with probability E Q(sqrt(2 g X)) = I_p(L, L). Here g = snr d^2, L is the order, I is the
    regularised incomplete beta function, and p = (1 - sqrt(g / (1 + g))) / 2. Each boundary
    counts by the number of wrong bits that crossing it adds or removes.

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> diversity_ber(1, CONSTELLATIONS["bpsk"], [0, 10]).round(4).tolist()
        [0.1464, 0.0233]
    """
    from scipy.special import betainc

    levels = np.array(alphabet.levels, dtype=float)
    wrong = alphabet.bit_errors(*np.meshgrid(levels, levels)).astype(float)  # (sent, decided)
    offsets = (levels[:-1] + 1) - levels[:, None]  # (sent, boundary)
    added = np.diff(wrong, axis=1) * np.sign(offsets)

    snr = 10 ** (np.asarray(snr_db, dtype=float) / 10)
    g = snr[..., None, None] * (offsets / alphabet.amplitude) ** 2
    p = 0.5 / ((1 + g) * (1 + np.sqrt(g / (1 + g))))  # The same p, without the cancellation.
    errors = (added * betainc(order, order, p)).sum(axis=(-2, -1)) / alphabet.size
    return np.asarray(errors * alphabet.components / alphabet.bits)


def mrc_ber(tx: int, rx: int, alphabet: Constellation, snr_db: ArrayLike) -> NDArray[np.float64]:
    """Maximum-ratio combining of one stream of power 1 / tx, free of the other streams.

    It is exact for tx = 1. Otherwise it is the matched-filter bound on every detector.
    """
    return diversity_ber(rx, alphabet, _per_antenna(snr_db, tx))


def zf_ber(tx: int, rx: int, alphabet: Constellation, snr_db: ArrayLike) -> NDArray[np.float64]:
    """Zero forcing, for rx >= tx: nulling each other stream costs one order of diversity."""
    return diversity_ber(rx - tx + 1, alphabet, _per_antenna(snr_db, tx))


def alamouti_ber(rx: int, alphabet: Constellation, snr_db: ArrayLike) -> NDArray[np.float64]:
    """Alamouti's block code on two transmit antennas: order 2 rx, at half the power."""
    return diversity_ber(2 * rx, alphabet, _per_antenna(snr_db, 2))


def _per_antenna(snr_db: ArrayLike, tx: int) -> NDArray[np.float64]:
    return np.asarray(snr_db, dtype=np.float64) - 10 * math.log10(tx)
