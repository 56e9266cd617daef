"""What must be said wherever a curve is shown: its link, its SNR convention, and any caveat."""

import re
from collections.abc import Iterable, Iterator

from mimo.link.spec import CHANNEL_WORDS, SNR_MEANINGS
from mimo.report.curves import Curve
from mimo.sttc.catalogue import entry_named
from mimo.sttc.code import PSK_NAMES


def link_of(curve: Curve) -> str:
    """A curve's link in words, such as "4x4 QPSK, i.i.d. Rayleigh"."""
    traits = curve.traits
    size = f"{traits['tx']}x{traits['rx']}"
    if is_code(curve):
        fading = f"{traits['fading']} Rayleigh fading"
        return f"{size} {PSK_NAMES[traits['psk']]}, {fading}, {traits['length']} symbols a frame"
    size = f"{size} {traits.get('modulation', '').upper()}".strip()
    return f"{size}, {CHANNEL_WORDS.get(traits['channel'], traits['channel'])}"


def snr_meaning(curve: Curve) -> str:
    """A curve's SNR convention in words."""
    convention = curve.traits["snr_convention"]
    return SNR_MEANINGS.get(convention, f"the convention {convention!r}")


def heading(curve: Curve) -> str:
    """The line above a table. Curves that share it can be compared at one SNR."""
    return f"{link_of(curve)}. SNR: {snr_meaning(curve)}."


def legend_label(curve: Curve) -> str:
    """A curve's label where the user gives none. A model file is known by its name alone."""
    if not is_model(curve):
        return curve.label
    name = re.sub(r"(-[0-9a-f]{16})?\.npz(\?.*)?$", "", curve.label).rpartition("/")[2]
    return f"{name}, our own variant" if _is_own_variant(curve) else name


def is_model(curve: Curve) -> bool:
    """Whether a curve is that of a trained DetNet."""
    return "model_id" in curve.facts


def _is_own_variant(curve: Curve) -> bool:
    return is_model(curve) and curve.facts.get("preset") == "shared"


def is_code(curve: Curve) -> bool:
    """Whether a curve is that of a space-time trellis code."""
    return {"generator", "psk", "fading", "length"} <= curve.traits.keys()


def bounded_frames(curve: Curve) -> int:
    """The frames, over all SNRs, in which a curve's search ran out of nodes."""
    return sum(total.get("bounded_frames", 0) for total in curve.totals)


def bounded_remark(curve: Curve) -> str:
    """What follows the name of a curve with bounded frames, where there is no room for a caveat."""
    return f" (bounded frames: {bounded:,})" if (bounded := bounded_frames(curve)) else ""


def caveats(curves: Iterable[Curve]) -> list[str]:
    """What a reader should know before quoting these curves."""
    return list(dict.fromkeys(note for curve in curves for note in _caveats(curve)))


def _caveats(curve: Curve) -> Iterator[str]:
    entry = entry_named(curve.label)
    if entry and not entry.checked and str(entry.code) == curve.traits.get("generator"):
        yield entry.caveat(curve.label)
    if _is_own_variant(curve):
        yield f"{curve.label} is our own variant of DetNet, with weights shared between antennas."
    if bounded := bounded_frames(curve):
        yield (
            f"{curve.label} stopped its search at the work bound in {bounded:,} frames, so it is "
            "not exact there."
        )
    if unknown := [
        point["snr_db"] for point in curve.points if None in (point["fer"], point["ber"])
    ]:
        yield (
            f"A rate of {curve.label} is unknown at {', '.join(f'{snr:g}' for snr in unknown)} dB: "
            "its frames so far cannot bound it."
        )
