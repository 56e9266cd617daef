"""The list of built-in detectors."""

from mimo.detection.classical.linear import BiasedMmse, Lmmse, MatchedFilter, Sic, ZeroForcing
from mimo.detection.classical.message_passing import Amp, ExpectationPropagation, Oamp, Pic
from mimo.detection.classical.tree_search import KBest, MaximumLikelihood
from mimo.detection.detector import Baseline
from mimo.settings import with_settings

_KINDS: tuple[type[Baseline], ...] = (
    MatchedFilter, ZeroForcing, Lmmse, BiasedMmse, Sic, Pic,
    Amp, Oamp, ExpectationPropagation, KBest, MaximumLikelihood,
)  # fmt: skip
BASELINES = {kind.name: kind for kind in _KINDS}


def parse_baseline(text: str) -> Baseline | None:
    """Return the built-in detector that `text` names, or None if it names none.

    Example:
        >>> parse_baseline("ep:iterations=5,damping=0.8")
        ExpectationPropagation(llr='exact', iterations=5, damping=0.8, margin=4.0)
        >>> parse_baseline("ep:my_function") is None  # A function in the user's module `ep`.
        True
    """
    name, _, listed = text.partition(":")
    kind = BASELINES.get(name.strip().lower())
    if kind is None or listed.isidentifier():
        return None
    baseline: Baseline = with_settings(kind, listed, "Detector")
    return baseline
