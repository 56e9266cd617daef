"""The built-in detectors by name, and the notation for their settings: `kbest:k=16`."""

from dataclasses import fields

from mimo.detection.classical.linear import Lmmse, MatchedFilter, Sic, ZeroForcing
from mimo.detection.classical.message_passing import Amp, ExpectationPropagation
from mimo.detection.classical.tree_search import KBest, MaximumLikelihood
from mimo.detection.detector import Baseline
from mimo.errors import SpecError

_KINDS: tuple[type[Baseline], ...] = (
    MatchedFilter, ZeroForcing, Lmmse, Sic, Amp, ExpectationPropagation, KBest, MaximumLikelihood,
)  # fmt: skip
BASELINES = {kind.name: kind for kind in _KINDS}


def parse_baseline(text: str) -> Baseline | None:
    """Return the built-in detector that `text` names, or None if it names none.

    Example:
        >>> parse_baseline("ep:iterations=5,damping=0.8")
        ExpectationPropagation(iterations=5, damping=0.8)
        >>> parse_baseline("ep:my_function") is None  # A function in the user's module `ep`.
        True
    """
    name, _, listed = text.partition(":")
    kind = BASELINES.get(name.strip().lower())
    if kind is None or listed.isidentifier():
        return None
    defaults = {field.name: field.default for field in fields(kind)}
    settings = {}
    for item in filter(None, listed.split(",")):
        setting, _, value = (part.strip() for part in item.partition("="))
        if setting not in defaults:
            known = ", ".join(f"{key}={default}" for key, default in defaults.items())
            advice = f"Its settings are written {kind.name}:{known}." if known else "It has none."
            raise SpecError(f"Detector '{kind.name}' has no setting '{setting}'. {advice}")
        whole = isinstance(defaults[setting], int)
        try:
            number = float(value)
        except ValueError:
            number = None
        if number is None or (whole and not number.is_integer()):
            wanted = "a whole number" if whole else "a number"
            raise SpecError(
                f"In '{text}', {setting} must be {wanted}, such as {defaults[setting]}."
            )
        settings[setting] = int(number) if whole else number
    return kind(**settings)
