"""What `mimo detect` and `mimo compare` settle before they count: the link, and each curve's id."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mimo.batch.job import Table
from mimo.detection.detector import VERSION, Detector
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import SpecError
from mimo.link.channels.models import parse_model
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint
from mimo.stats.stopping import CODEWORD_CAP, DEFAULT_CAP
from mimo.studies.channel_flags import given_flags
from mimo.studies.detection.detectors import Trained
from mimo.studies.detection.links import LinkFlags, resolve_link, with_outer_code
from mimo.studies.detection.versions import Versioned
from mimo.studies.framework.repeats import repeating

Prepared = Callable[[Sequence[float]], Detector]  # Returns the detector for counting at some SNRs.

CODED_VERSION = 2  # Raise it with any change to the draws of codewords, to LLRs or to the decoder.

log = logging.getLogger(__name__)


def curve_id(link: Link, detector: Detector, seed: int) -> str:
    """Hash all that changes a curve's counts."""
    which, code = detector.version_on(link) or detector.kind, link.outer_code
    decoding = (CODED_VERSION, code.iterations, passes_of(link, detector)) if code else ()
    return fingerprint(VERSION, link.key, seed, which, detector.settings, *decoding)


def passes_of(link: Link, detector: Detector) -> dict[str, int]:
    """Return the setting `passes`, which a curve has only if more passes could change it."""
    return {"passes": link.passes} if link.outer_code and detector.takes_priors else {}


def usual_cap(link: Link) -> int:
    """Return the most frames that a point gets, unless the user says otherwise."""
    return CODEWORD_CAP if link.outer_code else DEFAULT_CAP


def prepared(
    label: str, detector: Detector, link: Link, snr_db: Sequence[float], table: Table
) -> Prepared:
    """Check that a detector can serve the link, and that it is the one that a record names."""
    recorded = repeating.get()
    versioned = None
    if isinstance(detector, Plugin):
        versioned = Versioned(detector, link, snr_db, recorded.folder if recorded else None)
    serving = detector.serving_soft if link.outer_code else detector.serving
    detector = versioned.at(snr_db) if versioned else serving(link)
    if recorded and isinstance(detector, Plugin | Trained if recorded.has_probes else Trained):
        recorded.require_curve(table.name, curve_id(link, detector, recorded.seed), label)
    return versioned.at if versioned else lambda _: detector


def choose_link(
    detectors: Mapping[str, Detector], held_out: bool, options: Mapping[str, Any]
) -> Link:
    """Return the link that the flags describe, and where they are silent, that of the models."""
    trained = {label: d.model.link for label, d in detectors.items() if isinstance(d, Trained)}
    flags = given_flags(LinkFlags, options)
    link = _link_of_models(trained, flags) if trained else resolve_link(**flags)
    link = with_outer_code(link, options)
    if held_out and not link.channels:
        raise SpecError("--held-out picks a part of a channel file. Give one with --channels.")
    seen = [other.channels for other in trained.values() if other.channels]
    if held_out or (link.channels and any(map(link.channels.is_same_data, seen))):
        channels = link.channels and link.channels.split_like(seen)
        return replace(link, channels=channels).for_part("test")
    if link.channels and seen:
        log.warning(
            "Testing on all of these channels. If they are a copy of those that a model was "
            "trained on, add --held-out."
        )
    return link


def _link_of_models(trained: Mapping[str, Link], flags: dict[str, Any]) -> Link:
    """Return the link that the models bring, changed only in what the flags name."""
    if "link" in flags:
        return resolve_link(**flags)
    distinct = {own.key: own for own in trained.values()}  # A file is read only once.
    changed = {key: _changed(own.for_part("all"), flags) for key, own in distinct.items()}
    links = {label: changed[own.key] for label, own in trained.items()}
    link, *others = links.values()
    if any(other != link for other in others):
        listing = "; ".join(f"{label}: {other}" for label, other in links.items())
        raise SpecError(
            f"The models bring different links ({listing}). Choose one, by giving a flag for each "
            "setting in which they differ, such as --channel, --rx-correlation or --csi-error."
        )
    return link


def _changed(own: Link, flags: Mapping[str, Any]) -> Link:
    """Return a model's link with these flags."""
    trained_with: dict[str, Any] = {"csi_error": own.csi_error, "pilots": own.pilots}
    knowledge = {name: flags[name] for name in trained_with if name in flags} or trained_with
    flags = {name: value for name, value in flags.items() if name not in trained_with}
    names_a_channel = flags.keys() - {"tx", "rx", "modulation"}
    if own.parts == 1 and names_a_channel:
        return resolve_link(**flags | knowledge)
    kept: Any = {"modulation": own.modulation}
    if "channels" not in flags:
        kept |= {"tx": own.tx, "rx": own.rx}
        if _keeps_correlation(own, flags.get("channel")):
            kept |= own.channel_flags()
    link = resolve_link(**kept | flags | knowledge)
    is_resized = (link.tx, link.rx, link.modulation) != (own.tx, own.rx, own.modulation)
    return link if is_resized or names_a_channel else resolve_link(own, **knowledge)


def _keeps_correlation(own: Link, channel: str | None) -> bool:
    """Whether a link's correlations mean the same under another `--channel`, if one is given."""
    if channel is None:
        return True
    return parse_model(channel).correlations == own.model.correlations


def require_priors(link: Link, detectors: Mapping[str, Detector]) -> None:
    """Refuse further passes if they would change nothing."""
    if link.passes > 1 and not any(detector.takes_priors for detector in detectors.values()):
        raise SpecError(
            f"--passes {link.passes} gives the decoder's LLRs back to the detector, but "
            f"{' and '.join(detectors)} cannot take them. Use pic, or drop --passes."
        )


def link_notes(link: Link, detectors: Mapping[str, Detector]) -> list[str]:
    """Say what a reader of the results should know of these detectors on this link."""
    notes = [
        f"{label}: {d.model.label}." for label, d in detectors.items() if isinstance(d, Trained)
    ]
    if link.passes > 1:
        notes += [
            f"{label} makes up to {link.passes} passes."
            if detector.takes_priors
            else f"{label} takes no priors, so it makes one pass."
            for label, detector in detectors.items()
        ]
    if channels := link.channels:
        notes.append(channels.describe(link.part))
    if not link.is_iid_gaussian and any(detector.kind == "amp" for detector in detectors.values()):
        notes.append(
            "AMP is derived for i.i.d. channels. On others it may diverge, to a BER of 0.5."
        )
    return notes


def training_notes(detectors: Mapping[str, Detector], snr_db: Mapping[str, float]) -> list[str]:
    """Name the models that decode below their training range, given each label's lowest SNR."""
    return [
        f"{label} was trained at {low:g} to {high:g} dB, but already decodes at {at:g} dB. "
        "It may do better if `mimo train --snr` includes that."
        for label, at in snr_db.items()
        if isinstance(detector := detectors[label], Trained)
        for low, high in [detector.model.spec.snr_db]
        if at < low
    ]
