"""The two tree searches, K-best and maximum likelihood. They run on the CPU only."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mimo.detection import algebra
from mimo.detection.classical.linear import Lmmse
from mimo.detection.classical.message_passing import ExpectationPropagation
from mimo.detection.detector import Decision
from mimo.detection.reception import Reception
from mimo.detection.soft import SoftBaseline
from mimo.errors import SpecError
from mimo.kernels.arrays import like
from mimo.link.mapping import Llrs, llrs_from_logits, logits_from_llrs
from mimo.link.sampler import GROUP
from mimo.link.spec import Link

Doubles = NDArray[np.float64]

FIRST_NODES = 20_000  # Frames that finish within these never pay for a run of EP.
MOST_SOFT_BITS = 24  # In one channel use, for the LLRs of `ml`.


@dataclass(frozen=True)
class KBest(SoftBaseline):
    """Breadth-first search that keeps the k best paths at each antenna (Guo and Nilsson 2006).

    As in Sionna's `KBestDetector`, the antenna with the weakest channel comes first. With tx > rx,
    the first symbols would all cost nothing, so the metric gains the MMSE term |x|^2 sigma^2 / Es.

    The LLRs come from a list (Hochwald and ten Brink 2003): every child of the last k paths. Where
    the list lacks one of a bit's values, that paper clips the LLR. Here LMMSE fills the gap.
    """

    name = "kbest"
    limits: ClassVar = {"k": (1, 4096)}
    runs_on_gpu = False

    k: int = 64

    def decide(self, reception: Reception) -> Decision:
        from mimo.detection.classical.k_best import k_best

        return Decision(k_best(self._problem(reception), reception.link.constellation, self.k).T)

    def demodulate(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs:
        from mimo.detection.classical.k_best import list_weights

        link, noise = reception.link, reception.noise_variance.astype(float)
        constellation, problem = link.constellation, self._problem(reception)
        weights = list_weights(problem, noise, constellation, self.k, self.is_exact, _is_wide(link))
        with np.errstate(divide="ignore"):
            logits = np.log(weights / weights.sum(0))
        if self.k < 2 ** (link.bits - constellation.bits):
            logits = _with_unlisted(logits, reception, self.k)
        return llrs_from_logits(constellation, logits, None, self.is_exact)

    def _problem(self, reception: Reception) -> list[Doubles]:
        loading = reception.ridge()
        if _is_wide(link := reception.link):
            loading = loading + reception.noise_variance / link.constellation.energy
        return _frames_first(reception, loading, reception.matched())


def _is_wide(link: Link) -> bool:
    return link.dimensions > link.parts * link.rx


def _with_unlisted(listed: NDArray[Any], reception: Reception, k: int) -> NDArray[Any]:
    """Add to the levels' log-probabilities a share for the paths that a list of k has dropped.

    LMMSE's beliefs spread that share over the levels. With H their entropy, e^H vectors are
    plausible, and the share is 0.3 e^(H / 2) / k of the list's own, or at most twice the list's.
    That rule is empirical: see docs/detection.md.
    """
    estimates, precision = Lmmse().equalise(reception, None)
    levels = like(reception.link.constellation.levels, estimates)[:, None, None]
    beliefs = (estimates - levels / 2) * levels * precision()
    beliefs = (beliefs - beliefs.max(0)).astype(np.float32, copy=False)
    weights = np.exp(beliefs.clip(-40))
    total = weights.sum(0)
    beliefs -= np.log(total)
    entropy = -((weights * beliefs).sum(0) / total).sum(0)
    beliefs += (entropy / 2 + math.log(0.3 / k)).clip(None, math.log(2))
    greater = np.maximum(listed, beliefs)  # NumPy's logaddexp is many times slower.
    gap = np.minimum(listed, beliefs) - greater
    return np.asarray(greater + np.log(1 + np.exp(gap.clip(-40))))


@dataclass(frozen=True)
class MaximumLikelihood(SoftBaseline):
    """The x that minimises |y - Hx|^2, by sphere decoding (Agrell et al. 2002).

    A frame that a short search leaves open also gets the decision of expectation propagation. It
    is then searched again, within the radius of the better of the two.

    Its LLRs come from every x, with no search.

    Attributes:
        nodes: The most nodes to visit for one frame, since the worst case is exponential. A frame
            that needs more is counted as bounded, and keeps the decision of EP. An unfinished
            search may have found an x of lower metric, but those often have more wrong bits.
    """

    name = "ml"
    limits: ClassVar = {"nodes": (1000, 10**12)}
    runs_on_gpu = False
    takes_priors = True

    nodes: int = 1_000_000

    @property
    def version(self) -> str:
        return "ml-2"  # Raise it with any change to the decisions of this detector alone.

    def decide(self, reception: Reception) -> Decision:
        from mimo.detection.classical.sphere import sphere_decode

        constellation = reception.link.constellation
        # A quarter of the MMSE loading was about the fastest, over links from 6x4 to 60x120.
        loading = reception.ridge() + reception.noise_variance / (4 * constellation.energy)
        problem = _frames_first(
            reception, loading, reception.matched(), _slopes(reception, loading)
        )
        first = min(FIRST_NODES, self.nodes // 2)
        estimates, bounded = sphere_decode(problem, constellation, first)
        if len(hard := np.flatnonzero(bounded)):
            ep, problem = _ep_decisions(reception, hard), [part[hard] for part in problem]
            start = _likelier(problem, estimates[hard], ep)
            found, bounded[hard] = sphere_decode(problem, constellation, self.nodes - first, start)
            estimates[hard] = np.where(bounded[hard, None], ep, found)
        return Decision(estimates.T, bounded)

    def serving_soft(self, link: Link) -> "MaximumLikelihood":
        if link.bits > MOST_SOFT_BITS:
            raise SpecError(
                f"Detector 'ml' gives LLRs for at most {MOST_SOFT_BITS} bits a channel use, but "
                f"{link.tx} streams of {link.modulation} carry {link.bits}. Use 'kbest' or 'ep'."
            )
        return self

    def demodulate(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs:
        from mimo.detection.classical.enumeration import marginals

        constellation = reception.link.constellation
        known = None if priors is None else logits_from_llrs(constellation, priors)
        problem = reception.gram(), reception.ridge(), reception.matched()
        logits = marginals(*problem, reception.noise_variance, constellation, known, self.is_exact)
        return llrs_from_logits(constellation, logits, priors, self.is_exact)


def _likelier(problem: list[Doubles], one: Doubles, other: Doubles) -> Doubles:
    """Return for each frame the x of lower |y - Hx|^2, which is x'Gx - 2 z'x and a constant."""
    gram, _, matched, _ = problem
    costs = [(x * ((gram @ x[..., None])[..., 0] - 2 * matched)).sum(-1) for x in (one, other)]
    return np.where((costs[0] < costs[1])[:, None], one, other)


def _ep_decisions(reception: Reception, frames: NDArray[np.intp]) -> Doubles:
    """Return what `ep` decides in some frames, shape (frames, n)."""
    # In whole SIMD groups, a frame's rounding does not depend on which others are taken.
    some = reception.part(np.resize(frames, -(-len(frames) // GROUP) * GROUP))
    levels = reception.link.constellation.nearest(ExpectationPropagation().decide(some).estimates)
    return np.ascontiguousarray(levels.T[: len(frames)], np.float64)


def _slopes(reception: Reception, loading: NDArray[Any]) -> Any:
    """Return the sphere decoder's b: one step of dual ascent on min |y - Hx|^2 over a box.

    b pushes each linear estimate that lies beyond the outermost levels back towards them. The
    step's length maximises the lower bound that b gives, so that is never worse than with b = 0.
    """
    gram, edge = reception.gram(), reception.link.constellation.levels[-1]
    estimates, variances, _ = algebra.solve(gram, loading, reception.matched())
    shortfall = estimates.clip(-edge, edge) - estimates
    direction = shortfall / variances
    curvature = (direction * algebra.solve(gram, loading, direction).values).sum(0)
    return direction * ((direction * shortfall).sum(0) / curvature.clip(1e-30))


def _frames_first(reception: Reception, *vectors: NDArray[Any]) -> list[Doubles]:
    """Return G and the vectors in double precision, with each frame's values together."""

    def turn(values: NDArray[Any]) -> Doubles:
        return np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float64)

    gram = reception.gram()
    return [reception.of_channel.get("gram by frame", lambda: turn(gram)), *map(turn, vectors)]
