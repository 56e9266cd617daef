"""Which settings make a link, and what to say of those that do not."""

from typing import TYPE_CHECKING, Literal, get_args

from mimo.errors import SpecError
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.outer_code import MOST_PASSES

if TYPE_CHECKING:
    from mimo.link.spec import Link

Fading = Literal["quasi-static", "fast"]

MAX_TX, MAX_RX = 256, 1024
# Each of these is at least 0, and below its limit.
FRACTIONS = {"tx_correlation": 1, "rx_correlation": 1, "csi_error": 1, "doppler": 0.5}


def require_symbols(link: "Link") -> None:
    """Check the antennas and the modulation, from which a codeword's length follows."""
    for name, count, most in (("tx", link.tx, MAX_TX), ("rx", link.rx, MAX_RX)):
        if not 1 <= count <= most:
            raise SpecError(f"{name}={count} is out of range: use 1 to {most} antennas.")
    if link.modulation not in CONSTELLATIONS:
        raise SpecError(
            f"Unknown modulation '{link.modulation}'. Use one of {', '.join(CONSTELLATIONS)}."
        )
    if link.detnet and link.modulation != "bpsk":
        raise SpecError(
            f"The DetNet links are real and carry bpsk, not '{link.modulation}'. "
            "Drop --link, and give --tx, --rx and --modulation."
        )


def require_consistent(link: "Link") -> None:
    """Check the other settings, each alone and against the rest."""
    if not 1 <= link.passes <= MOST_PASSES:
        raise SpecError(f"passes={link.passes} is out of range: use 1 to {MOST_PASSES}.")
    if link.passes > 1 and not link.outer_code:
        raise SpecError("--passes alternates the detector with a decoder. Add a --code.")
    if link.length < 1:
        raise SpecError(f"length={link.length} leaves no data. Use 1 symbol or more.")
    if link.fading not in get_args(Fading):
        raise SpecError(f"fading={link.fading!r} is unknown. Use 'quasi-static' or 'fast'.")
    if (link.channel == "file") != (link.channels is not None):
        raise SpecError("The channel 'file' and a set of channels go together: give both.")
    if link.detnet and not link.model.can_be_real:
        raise SpecError(f"The DetNet links are real, but the channel '{link.channel}' is not.")
    link.model.check(link)
    for name, limit in FRACTIONS.items():
        value = getattr(link, name)
        if not 0 <= value < limit:
            raise SpecError(f"{name}={value} is out of range: use a value from 0 to below {limit}.")
        if value and name.endswith("_correlation") and name not in link.model.correlations:
            raise SpecError(
                f"{name}={value} has no meaning on the channel '{link.channel}'. "
                "Drop it, or use --channel kronecker."
            )
    if link.doppler and link.fading == "fast":
        raise SpecError("--doppler and --fading fast both say how H changes. Drop one.")
    if link.doppler and not link.model.can_drift:
        raise SpecError(
            f"--doppler has no meaning on the channel '{link.channel}'. "
            "Drop it, or use Rayleigh, Rician or Nakagami fading."
        )
    if link.detnet and not link.knows_channel:
        raise SpecError(
            "The DetNet links set the noise from the true H, so they have no estimation error. "
            "Describe another link with --tx, --rx and --modulation."
        )
    if link.pilots and link.csi_error:
        raise SpecError("--pilots and --csi-error both set the estimation error. Drop one.")
    if link.pilots < 0:
        raise SpecError(f"pilots={link.pilots} is negative. Give a number of channel uses.")
    if link.pilots and link.pilots < link.tx:
        raise SpecError(
            f"pilots={link.pilots} cannot tell {link.tx} transmit antennas apart. "
            f"Use {link.tx} or more."
        )
