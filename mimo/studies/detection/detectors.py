"""From the DETECTOR arguments of `mimo detect` to detectors."""

import difflib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from mimo.detection.classical.baselines import BASELINES, parse_baseline
from mimo.detection.detector import Decide, Demodulate, Detector
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import MissingModel, SpecError
from mimo.learning.model import Model
from mimo.learning.networks import NETWORKS
from mimo.link.mapping import llrs_from_logits
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint
from mimo.studies.detection.plugins import NOTATION, plugin_from_object, plugin_from_text
from mimo.studies.training.models import load_model, names_model


@dataclass(frozen=True)
class Trained(Detector):
    """A network from a model file."""

    model: Model

    needs_whole_blocks = True

    @property
    def needs_antennas(self) -> bool:  # type: ignore[override]
        return self.model.spec.own is not None

    @property
    def takes_rng(self) -> bool:  # type: ignore[override]
        return bool((own := self.model.spec.own) and own.code.takes_rng)

    @property
    def kind(self) -> str:
        return self.model.kind

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.settings

    @property
    def version(self) -> str:
        return self.model.fingerprint

    def version_on(self, link: Link) -> str:
        """A tied DetNet once ran in torch, which rounds otherwise than its kernel."""
        has_kernel = getattr(self.model.spec.architecture, "has_kernel", False)
        return fingerprint(self.version, "kernel") if has_kernel else self.version

    def serving(self, link: Link) -> "Trained":
        self.model.check(link)
        return self

    def build(self, link: Link, device: str | None) -> Decide:
        from mimo.detection.tensors import network_detector

        network = self.model.restored(device or "cpu")
        if self.model.spec.own:
            return cast(Decide, network.detector())
        return network_detector(network.frozen(), device)

    def serving_soft(self, link: Link) -> "Trained":
        model = self.serving(link.uncoded).model
        if not (model.restored().is_soft if model.spec.own else model.spec.listing.is_soft):
            others = ", ".join(name for name, listing in NETWORKS.items() if listing.is_soft)
            raise SpecError(
                f"{model.label} gives only estimates, but LLRs are needed. Use a network that "
                f"gives logits: {others}, or your own."
            )
        return self

    def build_soft(self, link: Link, device: str | None) -> Demodulate:
        from mimo.detection.tensors import on_products

        network = self.model.restored(device or "cpu")
        if self.model.spec.own:
            return cast(Demodulate, network.demodulator())
        logits = on_products(network.eval().logits, device)
        return lambda reception, priors=None: llrs_from_logits(
            link.constellation, logits(reception)
        )


def resolve_detectors(arguments: Sequence[Any]) -> dict[str, Detector]:
    """Return the detectors by label: the text as typed, a callable's name, or a mapping's key."""
    found: dict[str, Detector] = {}
    identities: dict[str, object] = {}
    for given, argument in _labelled(arguments):
        detector = resolve_detector(argument)
        own = detector.label if isinstance(detector, Plugin) else detector.kind
        label, numbers = own if given is None else given, itertools.count(2)
        while given is None and label in found:
            label = f"{own} #{next(numbers)}"
        if isinstance(detector, Plugin):
            name = detector.name if given in (None, own) else label
            detector = replace(detector, name=name, label=label)
        known = id(argument) if callable(argument) else detector.version or detector.kind
        if identities.setdefault(label, (known, detector.settings)) != (known, detector.settings):
            raise SpecError(f"Two detectors have the label '{label}'. Give each its own.")
        found[label] = detector
    if not found:
        raise SpecError(f"Name at least one detector, such as {', '.join(BASELINES)}.")
    return found


def _labelled(arguments: Sequence[Any]) -> Iterator[tuple[str | None, Any]]:
    for argument in arguments:
        if isinstance(argument, Mapping):
            yield from ((str(label), value) for label, value in argument.items())
        else:
            is_text = isinstance(argument, str | os.PathLike)
            yield os.fspath(argument) if is_text else None, argument


def resolve_detector(argument: Any) -> Detector:
    """Return the baseline, model or plug-in that one argument stands for."""
    if isinstance(argument, Model):
        return Trained(argument)
    if callable(argument):
        return plugin_from_object(argument)
    argument = getattr(argument, "model", argument)  # What `train` returned.
    if not isinstance(argument, str | os.PathLike):
        raise SpecError(f"{argument!r:.80} is not a detector. Give a name, a path or a function.")
    text = os.fspath(argument)
    if baseline := parse_baseline(text):
        return baseline
    has_settings = (parts := NOTATION.fullmatch(text)) and parts["settings"]
    is_source = text.endswith(".py") or ".py:" in text or has_settings
    if not is_source and names_model(text):
        return Trained(load_model(text))
    if is_source or ":" in text:
        return plugin_from_text(text)
    nearest = difflib.get_close_matches(text.lower(), BASELINES, n=1)
    # An earlier step of a study file may be about to train a model of this name.
    raise MissingModel(
        f"Unknown detector '{text}'. {f'Did you mean {nearest[0]!r}? ' if nearest else ''}"
        f"Use {', '.join(BASELINES)}, a model from 'mimo train', or file.py:name."
    )
