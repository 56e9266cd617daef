"""The competition between two BER curves.

This is the competition algorithm of Ungku Chulan, Islam and Misran, "Microsimulation of Space Time
Trellis Code", which this package calls the paper.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.stats.draws import block_rng
from mimo.sttc.code import Code

FACTORS = ("first SNR with zero BER", "mean BER", "minimum BER")


def factors(ber: ArrayLike, snr_db: Sequence[float]) -> NDArray[np.float64]:
    """Reduce BER curves to the three `FACTORS`; the first is infinite where BER is never zero.

    Args:
        ber: Curves, shape (..., SNRs).
        snr_db: Their SNRs.

    Returns:
        Shape (..., 3). Lower is better.

    Example:
        >>> factors([0.5, 0.0, 0.25], [0, 10, 20]).tolist()
        [10.0, 0.25, 0.0]
    """
    curves = np.asarray(ber, np.float64)
    zero_snr_db = np.where(curves == 0, snr_db, np.inf).min(-1)
    # Equal error totals must tie, in whatever order rounding met their terms.
    mean = curves.mean(-1).round(14)
    return np.stack([zero_snr_db, mean, curves.min(-1)], axis=-1)


def compete(first: ArrayLike, second: ArrayLike, coin: ArrayLike) -> NDArray[np.bool_]:
    """Say whether the first code wins: the earliest factor that differs decides, else the coin.

    Args:
        first: The first code's `factors`, shape (..., 3).
        second: The second code's.
        coin: True where a full tie goes to the first code, shape (...).

    Example:
        >>> bool(compete([10, 0.3, 0], [12, 0.1, 0], coin=False))
        True
    """
    ours, theirs, wins = np.asarray(first), np.asarray(second), np.asarray(coin, np.bool_)
    for factor in reversed(range(len(FACTORS))):
        a, b = ours[..., factor], theirs[..., factor]
        wins = np.where(a == b, wins, a < b)
    return wins


def first_wins[Entrant: (Code, str)](
    first: Entrant, second: Entrant, scores: Mapping[Entrant, NDArray[np.float64]], seed: int
) -> bool:
    """Judge two simulated codes by their `factors`. The coin ignores the order of the pair."""
    low, high = sorted((first, second))
    low_wins_ties = block_rng(seed, "coin", stream=f"{low} {high}").random() < 0.5
    return bool(compete(scores[first], scores[second], coin=low_wins_ties == (first == low)))
