"""A link as space-time codes use it. Each code brings its own transmit antennas and modulation."""

from dataclasses import replace
from typing import Any

from mimo.errors import SpecError
from mimo.link.checks import Fading
from mimo.link.names import code_channel_name
from mimo.link.spec import Link
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.code import Code

AnyCode = Code | BlockCode

MAX_RX = 64
MAX_FRAME_BYTES = 2**25  # Frames are decoded 32 at a time, so a worker stays under 1 GiB of them.
_WORDS = {
    "tx_correlation": "tx correlation {:g}",
    "rx_correlation": "rx correlation {:g}",
    "doppler": "Doppler {:g}",
    "csi_error": "estimation error {:g}",
    "pilots": "{} pilots",
}


def trellis_link(
    rx: int = 1, length: int = 130, fading: Fading = "quasi-static", **flags: Any
) -> Link:
    """Return a link, on i.i.d. Rayleigh fading unless `flags` for `Link.with_flags` say otherwise.

    A zero tail follows the `length` data symbols.
    """
    if not 1 <= rx <= MAX_RX:
        raise SpecError(f"rx={rx} is not supported. Use 1 to {MAX_RX} receive antennas.")
    return Link(1, rx, length=length, fading=fading).with_flags(**flags)


_USUAL = trellis_link().to_json()


def trellis_key(link: Link) -> dict[str, Any]:
    """Return the link's part of an id: the fields of version 1, and others that are set."""
    given = link.to_json(origin=False).items()
    others = {name: value for name, value in given if value != _USUAL.get(name)}
    first = {"rx": link.rx, "length": link.length, "fading": link.fading}
    # An id may hold only this dictionary's values, so the others go into one, with their names.
    further = {name: value for name, value in others.items() if name not in first}
    return first | ({"further": further} if further else {})


def link_columns(link: Link) -> dict[str, Any]:
    """Return the stored columns that describe a code's link, besides its settings."""
    channel = code_channel_name(link)
    return {"rx": link.rx, "length": link.length, "fading": link.fading, "channel": channel}


def describe_link(link: Link) -> str:
    """Say in words what a code is sent over.

    Example:
        >>> describe_link(trellis_link(2, rx_correlation=0.5, doppler=0.01, pilots=4))
        '2 rx, Rayleigh fading, rx correlation 0.5, Doppler 0.01, 4 pilots, 130 symbols a frame'
        >>> describe_link(trellis_link(1, 1, channel="awgn"))
        '1 rx, AWGN, 1 symbol a frame'
    """
    is_plain = link.fading == "fast" or not link.varies_in_frame
    channel = f"{link.fading} {link.model}" if is_plain and link.model.fades else str(link.model)
    frame = f"{link.length} symbol{'s' * (link.length > 1)} a frame"
    settings = [
        words.format(value) for name, words in _WORDS.items() if (value := getattr(link, name))
    ]
    return ", ".join([f"{link.rx} rx", channel, *settings, frame])


def why_counted(link: Link) -> str | None:
    """Say why the rare-event estimator does not hold on a link, or return None where it does."""
    if link.has_gamma_fade or link.has_independent_rayleigh_uses:
        return None
    if not link.knows_channel:
        return "a receiver that estimates H can fail a frame that it gets right at a lower SNR"
    if link.doppler or link.model.has_subcarriers:
        return "H is neither constant over a frame nor independent from one symbol to the next"
    return "the entries of H are not independent and Rayleigh"


def counts_on_factor(link: Link) -> bool:
    """Whether counting draws each H as its triangular factor, which pays under fast fading."""
    return link.has_independent_rayleigh_uses and link.rx > 1


def require_estimator(link: Link) -> None:
    """Refuse the rare-event estimator on a link for which it was not derived."""
    if cause := why_counted(link):
        raise SpecError(
            f"--estimator fade does not hold on this link, since {cause}. "
            "Drop it, so that errors are counted."
        )


def frame_bits(link: Link, code: AnyCode) -> int:
    """Return the number of data bits in a frame."""
    return code.frame_bits(link.length)


def step_bytes(link: Link, code: AnyCode) -> int:
    """Bound the memory that one symbol of one frame takes while it is simulated."""
    if isinstance(code, BlockCode):
        return code.step_bytes(link.rx, link.varies_in_frame)
    signals = 4 * 8 * link.rx  # The noise, its working copy, and two paths' signals.
    copies = 2 if link.knows_channel else 4  # H, and a working copy or an estimate's terms.
    channels = copies * 8 * link.rx * code.tx if link.varies_in_frame else 0
    return signals + channels + 4 + code.states * code.psk // 16


def require_fit(link: Link, code: AnyCode) -> None:
    """Refuse a link that does not suit the code's antennas, and frames too long for memory."""
    replace(link, tx=code.tx)  # A link checks itself.
    longest = MAX_FRAME_BYTES // step_bytes(link, code) - (code.steps(link.length) - link.length)
    if link.length > longest:
        raise SpecError(
            f"Frames of {link.length:,} symbols would take more than 1 GiB with {code} and "
            f"rx={link.rx}. Use a length of at most {longest:,}."
        )
