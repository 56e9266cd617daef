"""What must be said wherever a curve is shown: its link, its SNR convention, and any caveat."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mimo.coding.ldpc import Ldpc
from mimo.learning.networks import NETWORKS
from mimo.link.names import is_fading, model_words
from mimo.link.outer_code import CODE_SETTINGS, code_words, rate_text
from mimo.link.spec import CHANNEL_WORDS, OPTIONAL_SETTINGS, SNR_MEANINGS
from mimo.report.curves import LINK_TRAITS, Curve
from mimo.report.selection import value_text
from mimo.sttc.catalogue import entry_named

CORRELATIONS = {"tx_correlation": "transmit correlation", "rx_correlation": "receive correlation"}
PHRASES = {
    **{name: f"{words} {{}}" for name, words in CORRELATIONS.items()},
    "doppler": "normalised Doppler shift {}",
    "csi_error": "channel estimation error {}",
    "pilots": "channel estimated from {} pilots",
    "length": "{} symbols a frame",
}
SETTING_WORDS = {
    **{name: words.capitalize() for name, words in CORRELATIONS.items()},
    "tx": "Transmit antennas",
    "rx": "Receive antennas",
    "psk": "PSK order",
    "bits_per_use": "Bits per channel use",
    "doppler": "Normalised Doppler shift",
    "csi_error": "Variance of the channel estimation error",
    "pilots": "Pilot symbols",
    "length": "Symbols a frame",
    "rician_k": "Rician K-factor",
    "nakagami_m": "Nakagami m",
    "spacing": "Subcarrier spacing",
    "k": "K",
    "code": "Outer code",
    "ldpc_k": "Information bits k",
    "ldpc_n": "Codeword length n",
    "ldpc_iterations": "Decoder iterations",
    "passes": "Passes of detection and decoding",
    "us_per_vector": "Time per vector (\N{MICRO SIGN}s)",
}
MODEL_LETTERS = {"rician_k": "K", "nakagami_m": "m"}
COUNTED = {
    "passes": ("pass", "passes"),
    "ldpc_iterations": ("decoder iteration", "decoder iterations"),
}
OWN_VARIANT = ", our own variant"
UNITS = {"delay_spread": ("ns", 1e-9), "spacing": ("kHz", 1e3)}


def link_of(curve: Curve) -> str:
    """All of a curve's link in words, such as "4x4 QPSK, i.i.d. Rayleigh".

    What varies along a joined curve is left out.
    """
    link = {name: curve.traits[name] for name in curve.link}
    size = [f"{link[name]} {name}" for name in ("tx", "rx") if link[name]]
    antennas = f"{link['tx']}x{link['rx']}" if len(size) == 2 else "".join(size)
    modulation = link.get("modulation") or ""
    words = [f"{antennas} {modulation.upper()}".strip(), _fading(link)]
    stated = (name for name in model_settings(curve) if link[name] is not None)
    words += [phrase(MODEL_LETTERS.get(name, name), link[name]) for name in stated]
    words += [PHRASES[name].format(value_text(link[name])) for name in PHRASES if link.get(name)]
    return ", ".join(filter(None, [*words, *(_outer_code(link) if is_coded(curve) else ())]))


def _outer_code(link: Mapping[str, Any]) -> Iterator[str]:
    """Passes are left out: they belong to the receiver, and each curve's name states them."""
    sizes = [f"{letters(name)}={link[name]}" for name in ("ldpc_k", "ldpc_n") if link[name]]
    if not sizes and link["code_rate"]:
        sizes = [phrase("code_rate", link["code_rate"])]
    yield code_words(link["code"]) if link["code"] else " ".join(["LDPC", *sizes])
    if link["ldpc_iterations"] not in (None, Ldpc.iterations):
        yield phrase("ldpc_iterations", link["ldpc_iterations"])


def _fading(link: Mapping[str, Any]) -> str:
    model = link["channel_model"]
    if "fading" not in link or not is_fading(model):
        return model_words(model, all(link.get(name) == 0 for name in CORRELATIONS))
    pace = link["fading"] if link.get("doppler", 0) == 0 else None
    if pace and model and (model in CHANNEL_WORDS or model.startswith("file(")):
        return f"{model_words(model)}, {pace} fading"
    return " ".join([*filter(None, [pace, model_words(model)]), "fading"] if pace or model else [])


def model_settings(curve: Curve) -> list[str]:
    """The names of the settings of a curve's channel model, such as `rician_k`."""
    shared = (*LINK_TRAITS, *OPTIONAL_SETTINGS, *CODE_SETTINGS, "channel_model")
    return [name for name in curve.link if name not in shared]


def setting_words(name: str) -> str:
    """A setting as the name of an axis or a column, with its unit."""
    words = SETTING_WORDS.get(name, name.replace("_", " ").capitalize())
    return f"{words} ({UNITS[name][0]})" if name in UNITS else words


def in_units(name: str, value: Any) -> Any:
    """A setting's value in the unit that `setting_words` names."""
    return value / UNITS[name][1] if name in UNITS and isinstance(value, float) else value


def phrase(name: str, value: Any) -> str:
    """A setting with its value.

    Example:
        >>> phrase("rx", 2), phrase("delay_spread", 3e-7), phrase("rician_k", 3.0)
        ('rx=2', 'delay spread 300 ns', 'Rician K=3')
    """
    if name == "code":
        return code_words(value)
    if name == "code_rate":
        return f"rate {rate_text(value)}"
    if name in COUNTED:
        return f"{value} {COUNTED[name][value != 1]}"
    if name in MODEL_LETTERS:
        name = f"{model_words(name.partition('_')[0])} {MODEL_LETTERS[name]}"
    if name in UNITS and isinstance(value, float):
        return f"{name.replace('_', ' ')} {value_text(in_units(name, value))} {UNITS[name][0]}"
    return f"{'LDPC ' * name.startswith('ldpc_')}{letters(name)}={value_text(value)}"


def letters(name: str) -> str:
    """A column, or a ratio of two, with the outer code's sizes as plain k and n."""
    return name.replace("ldpc_", "")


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
    return name + _departure(curve)


def is_model(curve: Curve) -> bool:
    """Whether a curve is that of a trained network."""
    return "model_id" in curve.facts


def _departure(curve: Curve) -> str:
    """How a built-in network differs from its paper's, as its label says in brackets."""
    name = f"{curve.facts['detector']}-{curve.facts.get('preset', '')}".rstrip("-")
    remark = name in NETWORKS and NETWORKS[name].label.partition("(")[2].rstrip(")")
    return f", {remark}" if remark else ""


def _is_own_variant(curve: Curve) -> bool:
    return is_model(curve) and curve.facts.get("preset") == "shared"


def is_code(curve: Curve) -> bool:
    """Whether a curve is that of a space-time code."""
    return {"generator", "psk", "fading", "length"} <= curve.traits.keys()


def is_coded(curve: Curve) -> bool:
    """Whether a curve is that of a detector with an outer code, whose frame is one codeword."""
    return all("ldpc_n" in part.link for part in curve.parts)


def is_block_code(curve: Curve) -> bool:
    return is_code(curve) and curve.parts[0].traits["psk"] is None


def bounded_frames(curve: Curve) -> int:
    """The frames, over all SNRs, in which a curve's search ran out of nodes."""
    return sum(total.get("bounded_frames", 0) for total in curve.totals)


def bounded_remark(curve: Curve) -> str:
    """What follows the name of a curve with bounded frames, where there is no room for a caveat."""
    return f" (bounded frames: {bounded:,})" if (bounded := bounded_frames(curve)) else ""


def caveats(curves: Iterable[Curve], lines: Mapping[Curve, str] | None = None) -> list[str]:
    """What a reader should know before quoting these curves, which may lie on labelled `lines`."""
    notes = (_caveats(curve, lines[curve] if lines else curve.label) for curve in curves)
    return list(dict.fromkeys(note for each in notes for note in each))


def _caveats(curve: Curve, line: str) -> Iterator[str]:
    entry = entry_named(curve.label)
    if entry and not entry.checked and str(entry.code) == curve.traits.get("generator"):
        yield entry.caveat(curve.label)
    if _is_own_variant(curve):
        yield f"{line} is our own variant of DetNet, with weights shared between antennas."
    elif is_model(curve) and (departure := _departure(curve)):
        yield f"{line} departs from its paper's network: {departure.removeprefix(', ')}."
    if (count := len(curve.parts)) > 1:
        yield (
            f"{line} is the mean of {count} curves. Its interval runs from the least of "
            "them to the greatest."
        )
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
