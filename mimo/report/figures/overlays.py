"""What can be drawn beside stored curves: theory, and the lecture notebook's own results."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.link import theory
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.spec import NAMED_LINKS
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import is_code, link_of
from mimo.report.figures import printing
from mimo.report.selection import group, tell_apart
from mimo.sttc.code import PSK_NAMES, bits_per_symbol
from mimo.sttc.notation import parse_code

Theory = Literal["outage", "mrc", "zf", "alamouti", "union"]
Values = NDArray[np.float64]

NOTEBOOK_CREDIT = (
    "the printed output of the DetNet notebook in kit-cel/lecture-examples (Karlsruhe Institute "
    "of Technology), with 1.5e8 bits a point"
)
NOTEBOOK_SNR_DB = (8.0, 9.0, 10.0, 11.0, 12.0, 13.0)
NOTEBOOK_BER = {
    "DetNet": (1.316e-2, 5.921e-3, 2.342e-3, 8.067e-4, 2.413e-4, 6.577e-5),
    "ZF": (4.028e-2, 2.564e-2, 1.499e-2, 7.913e-3, 3.727e-3, 1.518e-3),
}

SCOPES = {
    "outage": "codes in quasi-static fading",
    "mrc": "detectors on the i.i.d. channel",
    "zf": "detectors on the i.i.d. channel with at least as many receive as transmit antennas",
    "alamouti": "BPSK and QPSK codes in quasi-static fading, and detectors on the i.i.d. channel",
    "union": "trellis codes, as their FER or BER",
}
SMOOTH_POINTS = 80


@dataclass(frozen=True, eq=False)
class Overlay:
    """Rates that do not come from the results folder."""

    label: str
    rate: Rate
    snr_db: Values
    values: Values
    ebn0_minus_snr_db: float
    is_measured: bool = False


def theory_overlays(name: Theory, curves: Sequence[Curve], rates: Sequence[Rate]) -> list[Overlay]:
    """The theoretical curves that describe these curves' links or, for "union", their codes."""
    snrs = [total["snr_db"] for curve in curves for total in curve.totals]
    margin = 0.5 if min(snrs) == max(snrs) else 0
    grid = np.linspace(min(snrs) - margin, max(snrs) + margin, SMOOTH_POINTS)
    lines = _union(curves, rates, grid) if name == "union" else _by_link(name, curves, rates, grid)
    overlays = {(line.label, line.rate): line for line in lines}
    if not overlays:
        raise SpecError(
            f"--theory {name} does not describe the link {link_of(curves[0])!r}. It is for "
            f"{SCOPES[name]}."
        )
    return list(overlays.values())


def is_notebook_link(curve: Curve) -> bool:
    """Whether a curve was measured on the lecture notebook's link."""
    link, stored = NAMED_LINKS["detnet"], [curve.traits[name] for name in ("channel", "tx", "rx")]
    return stored == [link.channel_name, link.tx, link.rx]


def notebook_overlays(curves: Sequence[Curve], rates: Sequence[Rate]) -> list[Overlay]:
    """The notebook's BER of DetNet and of zero forcing."""
    on_link = list(filter(is_notebook_link, curves))
    if not on_link or "ber" not in rates:
        raise SpecError(
            "The notebook gives the BER on the link 'detnet' (30x60) only. Draw the BER of curves "
            "on that link, or drop --notebook."
        )
    snr_db, shift = np.array(NOTEBOOK_SNR_DB), _ebn0_minus_snr_db(on_link[0])
    return [
        Overlay(f"KIT notebook: {name}", "ber", snr_db, np.array(ber), shift, is_measured=True)
        for name, ber in NOTEBOOK_BER.items()
    ]


def _by_link(
    name: Theory, curves: Sequence[Curve], rates: Sequence[Rate], grid: Values
) -> Iterator[Overlay]:
    rate: Rate = "fer" if name == "outage" else "ber"
    if rate not in rates:
        raise SpecError(f"--theory {name} is a {rate.upper()} curve. Add --rate {rate}.")
    for first, *_ in group(curves, link_of).values():
        for label, formula, ebn0_minus_snr_db in _theories(name, first):
            yield Overlay(label, rate, grid, formula(grid), ebn0_minus_snr_db)


def _union(curves: Sequence[Curve], rates: Sequence[Rate], grid: Values) -> Iterator[Overlay]:
    from mimo.sttc.design.union_bound import fast_fading_bound, truncated_bound

    kinds = {
        "fast": ("union bound", fast_fading_bound),
        "quasi-static": ("truncated union bound", truncated_bound),
    }
    cases = group(
        filter(is_code, curves), lambda curve: (curve.traits["generator"], link_of(curve))
    )
    firsts = [first for first, *_ in cases.values()]
    for curve, name in tell_apart({first: first.label for first in firsts}).items():
        traits, (words, bound) = curve.traits, kinds[curve.traits["fading"]]
        code = parse_code(traits["generator"], traits["psk"])
        values = bound(code, traits["rx"], traits["length"], grid)
        label = printing.literal(f"{words}, {name}", printing.COLUMN_INCHES)
        for rate in (rate for rate in rates if rate in values):
            shown = np.where(values[rate] < 1, values[rate], np.nan)  # A bound of 1 says nothing.
            yield Overlay(label, rate, grid, shown, _ebn0_minus_snr_db(curve))


def _theories(name: Theory, curve: Curve) -> Iterator[tuple[str, Callable[[Values], Any], float]]:
    """Yield the label, the formula and Eb/N0 - SNR, if the theory applies to a curve's link."""
    traits = curve.traits
    tx, rx, shift = traits["tx"], traits["rx"], _ebn0_minus_snr_db(curve)
    if is_code(curve):
        if traits["fading"] != "quasi-static" or name in ("mrc", "zf"):
            return
        alphabet = CONSTELLATIONS.get(PSK_NAMES[traits["psk"]].lower())
        bits = bits_per_symbol(traits["psk"])
    else:
        alphabet = CONSTELLATIONS.get(traits.get("modulation", ""))
        if not alphabet or not theory.describes(traits["channel"]) or name == "outage":
            return
        bits = tx * alphabet.bits

    if name == "outage":
        from mimo.link.outage import outage_probability

        label = f"outage, {tx}x{rx}, {bits} bit/s/Hz"
        yield label, lambda snr_db: outage_probability(tx, rx, bits, snr_db), shift
    elif alphabet:
        link = f"x{rx} {alphabet.name.upper()}"
        if name == "alamouti":
            # It sends one symbol in a channel use, whatever the curve beside it sends.
            shift += 10 * math.log10(bits / alphabet.bits)
            yield f"Alamouti, 2{link}", lambda snr: theory.alamouti_ber(rx, alphabet, snr), shift
        elif name == "mrc":
            label = f"{'MRC theory' if tx == 1 else 'matched-filter bound'}, {tx}{link}"
            yield label, lambda snr: theory.mrc_ber(tx, rx, alphabet, snr), shift
        elif rx >= tx:
            yield f"ZF theory, {tx}{link}", lambda snr: theory.zf_ber(tx, rx, alphabet, snr), shift


def _ebn0_minus_snr_db(curve: Curve) -> float:
    return float(curve.totals[0]["ebn0_db"] - curve.totals[0]["snr_db"])
