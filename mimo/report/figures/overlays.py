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
from mimo.link.spec import NAMED_LINKS, Link
from mimo.link.stored import stored_link
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import is_block_code, is_code, is_coded, link_of
from mimo.report.figures import printing
from mimo.report.names import details, for_readers, varying
from mimo.report.selection import group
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

_KNOWN = "uncorrelated Rayleigh fading that the receiver knows"
SCOPES = {
    "outage": f"codes and coded links on quasi-static, {_KNOWN}",
    "mrc": "uncoded detectors on uncorrelated fading, and with an estimated channel only for the "
    "BER of one transmit antenna on Rayleigh fading",
    "zf": "uncoded detectors on i.i.d. Rayleigh fading with at least as many receive as transmit "
    "antennas, and with an estimated channel only for the BER",
    "alamouti": "uncoded BPSK and QAM on uncorrelated, quasi-static fading, and with an estimated "
    "channel only for the BER on Rayleigh fading",
    "union": f"trellis codes, as their FER or BER, on quasi-static or fast, {_KNOWN}",
}
IN_EVERY_LABEL = ("tx", "rx", "psk", "modulation", "bits_per_use", "length")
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
    """Whether a curve was measured on the lecture notebook's link, which has no outer code."""
    link, stored = NAMED_LINKS["detnet"], [curve.traits[name] for name in ("channel", "tx", "rx")]
    return stored == [link.channel_name, link.tx, link.rx] and not is_coded(curve)


def notebook_overlays(curves: Sequence[Curve], rates: Sequence[Rate]) -> list[Overlay]:
    """The notebook's BER of DetNet and of zero forcing."""
    on_link = list(filter(is_notebook_link, curves))
    if not on_link or not {"ber", "ser"} & set(rates):
        raise SpecError(
            "The notebook gives the BER on the link 'detnet' (30x60) only. Draw the BER of curves "
            "on that link, or drop --notebook."
        )
    snr_db, shift = np.array(NOTEBOOK_SNR_DB), _ebn0_minus_snr_db(on_link[0])
    return [
        Overlay(f"KIT notebook: {name}", rate, snr_db, np.array(ber), shift, is_measured=True)
        for name, ber in NOTEBOOK_BER.items()
        for rate in rates
        if rate != "fer"  # A symbol of BPSK is one bit.
    ]


def _by_link(
    name: Theory, curves: Sequence[Curve], rates: Sequence[Rate], grid: Values
) -> Iterator[Overlay]:
    offered: tuple[Rate, ...] = ("fer",) if name == "outage" else ("ber", "ser")
    if not set(offered) & set(rates):
        raise SpecError(
            f"--theory {name} is a {offered[0].upper()} curve. Add --rate {offered[0]}."
        )
    # The label says which of the figure's links a formula is for.
    settings = dict.fromkeys(trait for curve in curves for trait in curve.link)
    differing = varying(curves, (trait for trait in settings if trait not in IN_EVERY_LABEL))
    for first, *_ in group(curves, lambda c: (link_of(c), c.traits.get("bits_per_use"))).values():
        for rate in (rate for rate in offered if rate in rates):
            for label, formula, ebn0_minus_snr_db in _theories(name, first, rate):
                label = ", ".join(filter(None, [label, details(first, differing)]))
                yield Overlay(label, rate, grid, formula(grid), ebn0_minus_snr_db)


def _union(curves: Sequence[Curve], rates: Sequence[Rate], grid: Values) -> Iterator[Overlay]:
    from mimo.sttc.design.union_bound import fast_fading_bound, truncated_bound

    codes = (curve for curve in curves if is_code(curve) and not is_block_code(curve))
    cases = group(codes, lambda curve: (curve.traits["generator"], link_of(curve)))
    for curve, name in for_readers({first: first.label for first, *_ in cases.values()}).items():
        traits, link = curve.traits, _link(curve)
        if not link or not (link.has_gamma_fade or link.has_independent_rayleigh_uses):
            continue
        words = "truncated union bound" if link.has_gamma_fade else "union bound"
        bound = truncated_bound if link.has_gamma_fade else fast_fading_bound
        values = bound(parse_code(traits["generator"], traits["psk"]), link.rx, link.length, grid)
        label = printing.literal(f"{words}, {name}", printing.COLUMN_INCHES)
        for rate in (rate for rate in rates if rate in values):
            shown = np.where(values[rate] < 1, values[rate], np.nan)  # A bound of 1 says nothing.
            yield Overlay(label, rate, grid, shown, _ebn0_minus_snr_db(curve))


def _theories(
    name: Theory, curve: Curve, rate: Any
) -> Iterator[tuple[str, Callable[[Values], Any], float]]:
    """Yield the label, the formula and Eb/N0 - SNR, if the theory holds on a curve's link."""
    if not (link := _link(curve)):
        return
    tx, rx, shift = link.tx, link.rx, _ebn0_minus_snr_db(curve)
    bits = curve.traits.get("bits_per_use", link.bits * link.code_rate)
    if name == "outage" and (is_code(curve) or link.outer_code) and link.has_rayleigh_outage:
        from mimo.link.outage import outage_probability

        label = f"outage, {tx}x{rx}, {bits:g} bit/s/Hz"
        yield label, lambda snr_db: outage_probability(tx, rx, bits, snr_db), shift
    if name in ("outage", "union") or curve.traits.get("modulation") not in CONSTELLATIONS:
        return
    if (name == "alamouti" or not is_code(curve)) and (
        formula := theory.closed_form(name, link, rate)
    ):
        words = {"zf": "ZF theory", "mrc": "MRC theory" if tx == 1 else "matched-filter bound"}
        head = f"{words[name]}, {tx}" if name in words else "Alamouti, 2"
        if name == "alamouti":
            # It sends one symbol in a channel use, whatever the curve beside it sends.
            shift += 10 * math.log10(bits / link.constellation.bits)
        yield f"{head}x{rx} {link.modulation.upper()}", formula, shift


def _link(curve: Curve) -> Link | None:
    """A curve's link. One with 8PSK, which is no `Link`'s constellation, has the default."""
    is_known = curve.traits.get("modulation") in CONSTELLATIONS
    return stored_link({**curve.traits, **({} if is_known else {"modulation": None})})


def _ebn0_minus_snr_db(curve: Curve) -> float:
    return float(curve.totals[0]["ebn0_db"] - curve.totals[0]["snr_db"])
