"""From the LINK flags of `mimo detect` and `mimo detnet train` to a `Link`."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from mimo.errors import SpecError
from mimo.link.channels.channel_set import Normalize
from mimo.link.checks import Fading
from mimo.link.outer_code import UNCODED, parse_outer_code
from mimo.link.spec import NAMED_LINKS, Link
from mimo.studies.channel_flags import ChannelFlags, FrameFlags, given_flags
from mimo.studies.detection.channel_files import read_channels

DEFAULT_LINK = Link(4, 4, "qpsk")
_KNOWLEDGE: dict[str, Any] = {"csi_error": 0.0, "pilots": 0}


class LinkFlags(ChannelFlags, total=False):
    """The flags that describe a link. None stands for a flag that was not given.

    Args:
        link: A named link: detnet or detnet-fixed (30x60, real BPSK, the papers' SNR convention).
        tx: Transmit antennas, one stream each. Default 4.
        rx: Receive antennas. Default 4.
        modulation: bpsk, qpsk (default), 16qam, 64qam or 256qam.
        channels: Your own channel matrices: a NumPy, MATLAB, HDF5, torch or CSV file.
        axes: The order of the file's axes, such as batch,rx,tx or rx,tx,batch. An axis
            named path or tap is summed.
        normalize: Scale the file to mean |h|^2 = 1 as a whole (ensemble, the default), matrix by
            matrix (each), or not at all (none).
        variable: The array to read, if the file holds several; or real and imaginary parts, as in
            re,im.
    """

    link: Any
    tx: int | None
    rx: int | None
    modulation: str | None
    channels: Any
    axes: str | None
    normalize: Normalize | None
    variable: str | None


class CodedLinkFlags(LinkFlags, FrameFlags, total=False):
    """The same for a link that may have an outer code.

    Args:
        code: An outer code: ldpc:k=1152,n=2304 is the 5G NR LDPC code with k information bits in
            n. Add iterations=20 to set its decoder's limit. A frame is then one codeword.
        passes: With --code, let a detector that takes priors, such as pic, and the decoder take
            turns up to this many times. Default 1.
        fading: With --code, one channel for each channel use (fast, the default), or for each
            codeword (quasi-static, the default on the subcarriers of TDL and CDL).
    """

    code: str | None
    passes: int | None
    fading: Fading | None


def with_outer_code(link: Link, options: Mapping[str, Any]) -> Link:
    """Add to the link of one channel use what a study's options say of codewords."""
    flags = given_flags(CodedLinkFlags, options)
    given = {name: flags[name] for name in flags.keys() - LinkFlags.__annotations__.keys()}
    if not parse_outer_code(given.get("code", UNCODED)):
        for name in sorted(given.keys() & {"fading", "doppler"}):
            raise SpecError(
                f"--{name} says how H changes within a frame, but without --code a frame is one "
                "channel use. Drop it, or add a code, such as --code ldpc:k=1152,n=2304."
            )
    elif not (link.model.has_subcarriers or "doppler" in given):
        given.setdefault("fading", "fast")
    return replace(link, **given)


def resolve_link(default: Link = DEFAULT_LINK, /, **flags: Unpack[LinkFlags]) -> Link:
    """Return the link that the flags describe, or `default` if there are none.

    From Python, `link` may also be a `Link`, and `channels` an array.

    Example:
        >>> str(resolve_link(tx=2, rx=8, modulation="16-QAM", rx_correlation=0.5))
        '2x8 16qam, kronecker(0, 0.5)'
    """
    given = given_flags(LinkFlags, flags)
    knowledge = {name: given.pop(name) for name in _KNOWLEDGE if name in given}
    link = _transmission(default, given)
    return replace(link, **(_KNOWLEDGE | knowledge)) if knowledge else link


def _transmission(default: Link, given: dict[str, Any]) -> Link:
    """Return the link of all flags but those for the receiver's knowledge, which suit any link."""
    if not given:
        return _with_matrices(default)
    if "modulation" in given:
        spelling = given["modulation"].lower().replace("-", "").replace("_", "")
        spelling = re.sub(r"^qam(\d+)$", r"\1qam", spelling)
        given["modulation"] = "qpsk" if spelling == "4qam" else spelling
    if "link" in given:
        return _named(given.pop("link"), given)
    if "channels" in given:
        return _from_file(given)
    _refuse(given, ("axes", "normalize", "variable"), "without --channels FILE")
    return DEFAULT_LINK.with_flags(**given)


def _named(name: object, given: dict[str, Any]) -> Link:
    link = name if isinstance(name, Link) else NAMED_LINKS.get(str(name).lower())
    if link is None:
        raise SpecError(
            f"Unknown link '{name}'. Use {' or '.join(NAMED_LINKS)}, or describe one with "
            "--tx, --rx and --modulation."
        )
    if link.outer_code:
        raise SpecError(
            "Give the link without its outer code. `detect` and `compare` take that as an option "
            f"of its own: code='{link.code}'."
        )
    if link.length > 1:
        raise SpecError(f"A detector's frame is one channel use, but the link has {link.length}.")
    if link.doppler:
        raise SpecError("A detector's frame is one channel use, so Doppler has no meaning for it.")
    resizable = ("modulation",) if link.channels else ("tx", "rx", "modulation")
    _refuse(given, tuple(given.keys() - resizable), f"with --link {name}")
    return _with_matrices(replace(link, **given))


def _from_file(given: dict[str, Any]) -> Link:
    _refuse(given, ("channel", "tx_correlation", "rx_correlation"), "with --channels")
    if not isinstance(given["channels"], str | os.PathLike):
        _refuse(given, ("variable",), "with an array of channels")
    how = {
        name: given[name] for name in given.keys() & {"axes", "variable", "tx", "rx", "normalize"}
    }
    channels = read_channels(given["channels"], **how)
    _, rx, tx = channels.select("all").shape
    return Link(tx, rx, given.get("modulation", "qpsk"), "file", channels=channels)


def _with_matrices(link: Link) -> Link:
    """Read again the channel file of a link that came from a model, which holds only its hash."""
    known = link.channels
    if known is None or known.matrices is not None:
        return link
    path = known.origin.get("path")
    advice = f"Give them with --channels FILE --modulation {link.modulation}."
    if path is None:
        raise SpecError(f"The model was trained on an array of channels. {advice}")
    try:
        axes, variable = known.origin["axes"], known.origin["variable"]
        found = read_channels(path, axes, variable, link.tx, link.rx, known.normalize, again=True)
    except SpecError as error:
        raise SpecError(f"The model's channels cannot be read: {error} {advice}") from error
    if found != known:
        changes = " ".join([*found.origin["notes"], advice])
        raise SpecError(f"'{path}' no longer holds the channels of the model's link. {changes}")
    return replace(link, channels=found.split_like([known]))


def _refuse(given: dict[str, Any], names: tuple[str, ...], when: str) -> None:
    for name in sorted(given.keys() & names):
        raise SpecError(f"--{name.replace('_', '-')} has no meaning {when}. Drop one or the other.")


def default_snr(link: Link) -> str:
    """Return the grid that `mimo detect` uses when it is given none."""
    if link.outer_code:  # Start where the streams could carry its rate if they did not fade.
        streams = min(link.tx, link.rx)
        needed = 2 ** (link.bits * link.code_rate / streams * 2 / link.parts) - 1
        first = math.floor(10 * math.log10(needed * streams / link.array_gain / link.gain))
        return f"{first}:{first + 12}" if link.fading == "fast" else f"{first}:2:{first + 24}"
    first = 10 * round(link.path_loss_db / 10)
    return "8:13" if link.detnet else f"{first}:4:{first + 24}"
