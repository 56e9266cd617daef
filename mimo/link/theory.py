"""Closed-form bit error rates of Gray-labelled BPSK and QAM, and the links on which they hold.

The SNR is the default one: received signal over noise at each receive antenna, with a total
transmit power of 1. Each formula sums, over the decision boundaries, the probability that noise
crosses a boundary times the number of wrong bits that crossing it adds or removes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.link.constellation import Constellation
from mimo.link.spec import Link

Values = NDArray[np.float64]
Receiver = Literal["mrc", "zf", "alamouti"]

_MOST_ENERGIES = 100  # More energies of a vector than this are merged with their neighbours.


def closed_form(
    receiver: Receiver, link: Link, rate: Literal["ber", "ser"] = "ber"
) -> Callable[[ArrayLike], Values] | None:
    """Return a receiver's BER on a link as a function of the SNR in dB, or None if none is known.

    "mrc" is exact for tx = 1, and otherwise is the matched-filter bound on every detector.
    "alamouti" sends from two antennas, whatever the link has. The SER needs a known channel.

    Example:
        >>> closed_form("mrc", Link(1, 2, channel="rician:k=3"))([10]).round(5).tolist()
        [0.00117]
        >>> closed_form("zf", Link(2, 2, channel="rician:k=3")) is None
        True
    """
    is_correlated = link.tx_correlation or link.rx_correlation
    is_unknown = link.detnet or is_correlated or link.outer_code
    if is_unknown or link.model.power_transform(np.zeros(1)) is None:
        return None
    if receiver == "alamouti":
        if link.varies_in_frame or link.pilots == 1:
            return None
        link = replace(link, tx=2)
    order = {"mrc": link.rx, "zf": link.rx - link.tx + 1, "alamouti": 2 * link.rx}[receiver]
    interferes = link.tx > 1 and receiver != "alamouti"
    if order < 1:
        return None
    if rate == "ser":
        is_exact = link.is_iid_gaussian or not (interferes and receiver == "zf")
        return partial(_combined_ser, order, link) if is_exact and link.knows_channel else None
    if not link.knows_channel:
        is_exact = link.is_iid_gaussian and not (interferes and receiver == "mrc")
        return partial(_estimated_ber, order, link) if is_exact else None
    if link.is_iid_gaussian:
        return lambda snr: diversity_ber(order, link.constellation, _per_antenna(snr, link.tx))
    return None if interferes and receiver == "zf" else partial(_combined_ber, order, link)


def diversity_ber(order: int, alphabet: Constellation, snr_db: ArrayLike) -> Values:
    """The BER when a symbol's SNR is snr X, with X a standard Gamma variate of the given order.

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> diversity_ber(1, CONSTELLATIONS["bpsk"], [0, 10]).round(4).tolist()
        [0.1464, 0.0233]
    """
    return _ber(alphabet, _ratio(snr_db)[..., None], partial(_rayleigh_crossing, order))


def mrc_ber(tx: int, rx: int, alphabet: Constellation, snr_db: ArrayLike) -> Values:
    """Maximum-ratio combining of one stream of power 1 / tx, alone on Rayleigh fading.

    It is exact for tx = 1. Otherwise it is the matched-filter bound on every detector.
    """
    return diversity_ber(rx, alphabet, _per_antenna(snr_db, tx))


def zf_ber(tx: int, rx: int, alphabet: Constellation, snr_db: ArrayLike) -> Values:
    """Zero forcing, for rx >= tx: nulling each other stream costs one order of diversity."""
    return diversity_ber(rx - tx + 1, alphabet, _per_antenna(snr_db, tx))


def alamouti_ber(rx: int, alphabet: Constellation, snr_db: ArrayLike) -> Values:
    """Alamouti's block code on two transmit antennas: order 2 rx, at half the power."""
    return diversity_ber(2 * rx, alphabet, _per_antenna(snr_db, 2))


def _combined_ber(branches: int, link: Link, snr_db: ArrayLike) -> Values:
    """Maximum-ratio combining of independent branches (Simon and Alouini 2005, chapter 9).

    By Craig's form of Q, a crossing's probability is half the mean of E exp(-g X / sin^2 t) over
    t from 0 to pi / 2, where X is the branches' total power.
    """
    crossing = partial(_craig, branches, link, np.pi / 2)
    return _ber(link.constellation, _ratio(snr_db)[..., None] / link.tx, crossing)


def _combined_ser(branches: int, link: Link, snr_db: ArrayLike) -> Values:
    """The chance that either part of a symbol is wrong. Q^2 is Craig's integral up to pi / 4."""
    alphabet = link.constellation
    g, neighbours = _ratio(snr_db) / (link.tx * alphabet.amplitude**2), 2 - 2 / alphabet.size
    one, both = (_craig(branches, link, np.pi / n, g) for n in (2, 4))
    parts = alphabet.components
    return np.asarray(parts * neighbours * one - (parts - 1) * neighbours**2 * both)


def _craig(branches: int, link: Link, end: float, g: Values) -> Any:
    """Integrate E exp(-g X / sin^2 t) / pi over t from 0 to `end`."""
    nodes, weights = np.polynomial.legendre.leggauss(128)
    transform: Any = link.model.power_transform(g[..., None] / np.sin(end / 2 * (nodes + 1)) ** 2)
    return transform**branches @ weights * end / (2 * np.pi)


def _estimated_ber(order: int, link: Link, snr_db: ArrayLike) -> Values:
    """Zero forcing or combining with the LMMSE estimate of a Rayleigh H (Wang et al. 2007).

    The estimate has the variance 1 - e, and its error is independent of it. So for a given vector
    x, the error only adds white noise of variance e |x|^2 / tx. The mean is taken over |x|^2.
    """
    alphabet, snr = link.constellation, _ratio(snr_db)[..., None]
    error, own = link.estimation_error(snr), np.square(alphabet.levels)
    total = np.zeros(snr.shape[:-1])
    for others, chance in zip(*_energies(alphabet, link.dimensions - 1), strict=True):
        noise = 1 / snr + error * (own + others) / (link.dimensions * alphabet.energy)
        effective = (1 - error) / (link.tx * noise)
        total += chance * _ber(alphabet, effective, partial(_rayleigh_crossing, order))
    return total


def _energies(alphabet: Constellation, count: int) -> tuple[Values, Values]:
    """Return the values that the sum of `count` squared levels takes, and their probabilities."""
    one = np.bincount(np.square(alphabet.levels) // 8) / alphabet.size  # An odd square is 8i + 1.
    chances = np.polynomial.polynomial.polypow(one, count, maxpower=count)
    likely = np.flatnonzero(chances > 1e-15)
    merged = np.arange(len(likely)) * min(len(likely), _MOST_ENERGIES) // len(likely)
    totals = np.bincount(merged, chances[likely]).astype(float)
    return np.bincount(merged, chances[likely] * (8 * likely + count)) / totals, totals


def _ber(alphabet: Constellation, snr: Values, crossing: Callable[[Values], Any]) -> Values:
    """Sum over the boundaries. The last axis of `snr` has one value, or one for each level sent.

    Args:
        crossing: Gives the probability of crossing a boundary at the distance d, in units of the
            symbol's root mean square, from g = snr d^2.
    """
    levels = np.array(alphabet.levels, dtype=float)
    wrong = alphabet.bit_errors(*np.meshgrid(levels, levels)).astype(float)  # (sent, decided)
    offsets = (levels[:-1] + 1) - levels[:, None]  # (sent, boundary)
    added = np.diff(wrong, axis=1) * np.sign(offsets)
    chances = crossing(snr[..., None] * (offsets / alphabet.amplitude) ** 2)
    errors = (added * chances).sum(axis=(-2, -1)) / alphabet.size
    return np.asarray(errors * alphabet.components / alphabet.bits)


def _rayleigh_crossing(order: int, g: Values) -> Any:
    """Return E Q(sqrt(2 g X)) = I_p(L, L) for a Gamma variate X of order L.

    I is the regularised incomplete beta function, and p = (1 - sqrt(g / (1 + g))) / 2.
    """
    from scipy.special import betainc

    p = 0.5 / ((1 + g) * (1 + np.sqrt(g / (1 + g))))  # The same p, without the cancellation.
    return betainc(order, order, p)


def _ratio(snr_db: ArrayLike) -> Values:
    return np.asarray(10 ** (np.asarray(snr_db, dtype=float) / 10))


def _per_antenna(snr_db: ArrayLike, tx: int) -> Values:
    return np.asarray(snr_db, dtype=np.float64) - 10 * math.log10(tx)
