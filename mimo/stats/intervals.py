"""Error rates and their 95% intervals, from counts. The frame is the trial."""

from collections.abc import Mapping
from typing import Any

TAIL = 0.025


def count_rates(totals: Mapping[str, Any]) -> dict[str, float]:
    """Derive FER and BER, each with a 95% interval.

    The FER interval is Clopper and Pearson's. Bit errors come in bursts, so the BER interval
    extends it to the fraction of wrong bits in each frame, with the variance between frames.
    Without errors the rates are zero and only the upper ends say anything.

    Args:
        totals: frames, frame_errors, bits, bit_errors and bit_errors_squared, summed over a point.

    Example:
        >>> none = dict(frames=1000, frame_errors=0, bits=260_000, bit_errors=0)
        >>> round(count_rates({**none, "bit_errors_squared": 0})["fer_high"], 5)
        0.00368
    """
    frames, failed = totals["frames"], totals["frame_errors"]
    frame_bits = totals["bits"] / frames
    total = totals["bit_errors"] / frame_bits
    squares = totals["bit_errors_squared"] / frame_bits**2
    # The next burst might fill the frame while few have been seen. Their lengths have a heavy tail,
    # so the allowance only slowly shrinks to the burst in which a typical wrong bit lies.
    typical = squares / total if total else 0.0
    burst = typical + (1 - typical) / (1 + failed) ** 0.25
    return {
        "fer": failed / frames,
        "fer_low": mean_bound(frames, failed, failed, 0.0, TAIL),
        "fer_high": mean_bound(frames, failed, failed, 1.0, 1 - TAIL),
        "ber": totals["bit_errors"] / totals["bits"],
        "ber_low": mean_bound(frames, total, squares, 0.0, TAIL),
        "ber_high": mean_bound(frames, total, squares, burst, 1 - TAIL),
    }


def mean_bound(count: int, total: float, squares: float, extra: float, level: float) -> float:
    """A quantile of the mean of `count` values in [0, 1] and one `extra`, under random weights.

    With flat Dirichlet weights that mean has the moments below. For values 0 and 1 it is exactly
    the Beta variable of Clopper and Pearson; otherwise we match a Beta to it.
    """
    from scipy.special import betaincinv

    mean = (total + extra) / (count + 1)
    variance = ((squares + extra**2) / (count + 1) - mean**2) / (count + 2)
    if variance <= 0:
        return mean
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, level))
