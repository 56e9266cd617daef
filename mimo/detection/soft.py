"""Baselines that also give LLRs."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from mimo.detection.detector import Baseline, Decision, Demodulate, Detector
from mimo.detection.reception import Reception
from mimo.errors import SpecError
from mimo.kernels.arrays import Array, like
from mimo.link.mapping import Llrs, demap, logits_from_llrs
from mimo.link.spec import Link


@dataclass(frozen=True)
class SoftBaseline(Baseline):
    """A built-in detector with soft output.

    Attributes:
        llr: `exact` sums the probabilities of all that a bit's value allows, and `max-log` takes
            the greatest. It changes no hard decision.
    """

    llr: str = field(default="exact", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.llr not in ("exact", "max-log"):
            raise SpecError(
                f"Detector '{self.name}' cannot have llr={self.llr}. Use exact or max-log."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the LLRs, the keyword-only ones, are in no curve's id at their defaults."""
        settings = super().settings
        for each in fields(self):
            if each.kw_only and settings[each.name] == each.default:
                del settings[each.name]
        return settings

    @property
    def is_exact(self) -> bool:
        return self.llr == "exact"

    def serving_soft(self, link: Link) -> Detector:
        return self.serving(link)

    def build_soft(self, link: Link, device: str | None) -> Demodulate:
        return self.demodulate

    @abstractmethod
    def demodulate(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs: ...


class Equalised(NamedTuple):
    """Each level, as if seen through Gaussian noise alone.

    Attributes:
        precision: Returns one over that noise's variance. Hard decisions never pay for it.
    """

    estimates: Array
    precision: Callable[[], Array]


@dataclass(frozen=True)
class Equaliser(SoftBaseline):
    """A detector that ends in a Gaussian estimate of each level, which is sliced or demapped."""

    @abstractmethod
    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        """`logits` are the levels' priors, as `logits_from_llrs` gives them, if there are any."""

    def decide(self, reception: Reception) -> Decision:
        return Decision(self.equalise(reception, None).estimates)

    def demodulate(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs:
        constellation, logits = reception.link.constellation, None
        if priors is not None:
            logits = logits_from_llrs(constellation, like(priors, reception.received))
        estimates, precision = self.equalise(reception, logits)
        return demap(constellation, estimates, precision(), priors, self.is_exact)
