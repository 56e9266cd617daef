"""A link as trellis codes use it. Each code brings its own transmit antennas and PSK order."""

from typing import Any

from mimo.errors import SpecError
from mimo.link.spec import Fading, Link
from mimo.sttc.code import Code

MAX_RX = 64
MAX_FRAME_BYTES = 2**25  # Frames are decoded 32 at a time, so a worker stays under 1 GiB of them.


def trellis_link(rx: int = 1, length: int = 130, fading: Fading = "quasi-static") -> Link:
    """Return the link on i.i.d. Rayleigh fading. A zero tail follows the `length` data symbols."""
    if not 1 <= rx <= MAX_RX:
        raise SpecError(f"rx={rx} is not supported. Use 1 to {MAX_RX} receive antennas.")
    return Link(1, rx, length=length, fading=fading)


_USUAL = trellis_link().to_json()


def trellis_key(link: Link) -> dict[str, Any]:
    """Return the link's part of an id: the fields of version 1, and others that are set."""
    given = link.to_json(origin=False).items()
    others = {name: value for name, value in given if value != _USUAL.get(name)}
    return {"rx": link.rx, "length": link.length, "fading": link.fading} | others


def link_columns(link: Link) -> dict[str, Any]:
    """Return the stored columns that describe a code's link, besides its settings."""
    channel = "rayleigh" if link.channel == "iid" else link.channel_name
    return {"rx": link.rx, "length": link.length, "fading": link.fading, "channel": channel}


def describe_link(link: Link) -> str:
    """Say in words what a code is sent over."""
    return f"{link.rx} rx, {link.fading} Rayleigh fading, {link.length} symbols a frame"


def frame_bits(link: Link, code: Code) -> int:
    """Return the number of data bits in a frame."""
    return link.length * code.bits_per_symbol


def step_bytes(link: Link, code: Code) -> int:
    """Bound the memory that one symbol of one frame takes while it is simulated."""
    signals = 4 * 8 * link.rx  # The noise, its working copy, and two paths' signals.
    channels = 2 * 8 * link.rx * code.tx if link.varies_in_frame else 0
    return signals + channels + 4 + code.states * code.psk // 16


def require_fit(link: Link, code: Code) -> None:
    """Refuse frames that would not fit in memory."""
    longest = MAX_FRAME_BYTES // step_bytes(link, code) - code.tail
    if link.length > longest:
        raise SpecError(
            f"Frames of {link.length:,} symbols would take more than 1 GiB with {code} and "
            f"rx={link.rx}. Use a length of at most {longest:,}."
        )
