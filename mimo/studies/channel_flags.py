"""The flags for the channel and the receiver's knowledge of it, for codes and detectors alike."""

from collections.abc import Mapping
from typing import Any, TypedDict


class ChannelFlags(TypedDict, total=False):
    """What `Link.with_flags` takes. None stands for a flag that was not given.

    Args:
        channel: iid (Rayleigh, the default), rician:k=3, nakagami:m=2, tdl-a to tdl-e, cdl-a to
            cdl-e, awgn (no fading), or fixed.
        tx_correlation: r in the correlation r^|i-j| between transmit antennas.
        rx_correlation: The same between receive antennas.
        csi_error: The variance of the error in the receiver's estimate of H, from 0 to below 1.
        pilots: Estimate H from this many channel uses of pilots instead, at the data's SNR.
    """

    channel: str | None
    tx_correlation: float | None
    rx_correlation: float | None
    csi_error: float | None
    pilots: int | None


class FrameFlags(ChannelFlags, total=False):
    """The same for frames of several channel uses.

    Args:
        doppler: Let H drift within a frame, as in Clarke's model. This is the greatest Doppler
            shift times the duration of a channel use, such as 0.01.
    """

    doppler: float | None


def given_flags(group: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Pick from a study's options those that belong to a group of flags and were given.

    Example:
        >>> given_flags(FrameFlags, {"doppler": 0.01, "pilots": None, "out": "results"})
        {'doppler': 0.01}
    """
    return {name: options[name] for name in group.__annotations__ if options.get(name) is not None}
