"""The two tree searches, K-best and maximum likelihood. They run on the CPU only."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mimo.detection import algebra
from mimo.detection.detector import Baseline, Decision
from mimo.detection.reception import Reception


@dataclass(frozen=True)
class KBest(Baseline):
    """Breadth-first search that keeps the k best paths at each antenna (Guo and Nilsson 2006).

    As in Sionna's `KBestDetector`, the antenna with the weakest channel comes first. With tx > rx,
    the first symbols would all cost nothing, so the metric gains the MMSE term |x|^2 sigma^2 / Es.
    """

    name = "kbest"
    limits: ClassVar = {"k": (1, 4096)}
    runs_on_gpu = False

    k: int = 64

    def decide(self, reception: Reception) -> Decision:
        from mimo.detection.classical.k_best import k_best

        link = reception.link
        loading = reception.ridge()
        if link.dimensions > link.parts * link.rx:
            loading = loading + reception.noise_variance / link.constellation.energy
        gram, loading, matched = _frames_first(reception, loading, reception.matched())
        return Decision(k_best(gram, loading, matched, link.constellation, self.k).T)


@dataclass(frozen=True)
class MaximumLikelihood(Baseline):
    """The x that minimises |y - Hx|^2, by sphere decoding (Agrell et al. 2002).

    Attributes:
        nodes: The most nodes to visit for one frame, since the worst case is exponential. A frame
            that needs more gets the best x found so far, and is counted as bounded.
    """

    name = "ml"
    limits: ClassVar = {"nodes": (1000, 10**12)}
    runs_on_gpu = False

    nodes: int = 1_000_000

    def decide(self, reception: Reception) -> Decision:
        from mimo.detection.classical.sphere import sphere_decode

        constellation = reception.link.constellation
        # A quarter of the MMSE loading was about the fastest, over links from 6x4 to 60x120.
        loading = reception.ridge() + reception.noise_variance / (4 * constellation.energy)
        vectors = loading, reception.matched(), _slopes(reception, loading)
        gram, loading, matched, slopes = _frames_first(reception, *vectors)
        estimates, bounded = sphere_decode(
            gram, loading, matched, slopes, constellation, self.nodes
        )
        return Decision(estimates.T, bounded)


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


def _frames_first(reception: Reception, *vectors: NDArray[Any]) -> list[NDArray[np.float64]]:
    """Return G and the vectors in double precision, with each frame's values together."""

    def turn(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float64)

    gram = reception.gram()
    return [reception.of_channel.get("gram by frame", lambda: turn(gram)), *map(turn, vectors)]
