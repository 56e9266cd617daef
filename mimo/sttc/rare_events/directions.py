"""Importance sampling of the direction of a quasi-static channel.

An error event with matrix A causes errors mainly where tr(H A H^H) is small, which may be a tiny
share of all directions. So each row of H is drawn from CN(0, M^-1), with M = I + s snr A / 4 for
one of many events. Against a uniform one, the direction U = H / |H| then has the density

    det(M)^rx tr(U M U^H)^-(tx rx),

the angular central Gaussian (Tyler 1987). A frame's weight is one over the mixture's density. A
share of the draws keeps M = I, which bounds the weights (Hesterberg 1995).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import from_lanes, load, store, to_lanes
from mimo.link.spec import Link
from mimo.stats.draws import block_rng
from mimo.sttc.design.pairs import Complexes, Reals
from mimo.sttc.frames import Draws
from mimo.sttc.rare_events.events import Events

UNIFORM_SHARE = 0.25
# An event is covered where it would give a frame at most this many times the mean estimate.
_COVERED = 20


@dataclass(frozen=True, eq=False)
class Candidates:
    """Events that a mixture may include.

    Attributes:
        counts: How many of each a frame holds, on average.
        unseen: For each, how many events like it the search has missed, on average.
    """

    link: Link
    grams: Complexes
    eigenvalues: Reals
    counts: Reals
    unseen: Reals

    @classmethod
    def among(cls, events: Events, link: Link, most: int) -> "Candidates":
        """Keep `most` events by priority sampling."""
        priority = events.bounds * np.minimum(events.counts * link.length, 1)
        keys = priority / (1 - block_rng(0, "candidates").random(len(priority)))
        order = np.argsort(-keys, kind="stable")
        kept, threshold = order[:most], keys[order[most]] if len(keys) > most else 0.0
        stands_for = np.maximum(threshold / priority[kept], 1) - events.chances[kept]
        unseen = stands_for * events.totals[kept] / events.counts[kept]
        grams = events.grams[kept]
        eigenvalues: Any = np.linalg.eigvalsh(grams)
        eigenvalues[eigenvalues < 1e-12] = 0
        return cls(link, grams, eigenvalues, events.counts[kept] * link.length, unseen)

    def bounds(self, snr: Any) -> tuple[Reals, Reals, Reals]:
        """Bound the FER that each event causes, by N^s det(I + s snr A / 4)^-rx (Gallager 1965).

        It holds for any s from 0 to 1. Among N events in one fade, many fail together, and the
        best s is near the event's diversity over ln N. Returns the bounds, s and the diversities,
        each of shape (*snr.shape, events).
        """
        strengths = np.multiply.outer(snr, self.eigenvalues) / 4
        diversity = self.link.rx * (strengths / (1 + strengths)).sum(-1)
        s = np.minimum(diversity / np.log(np.maximum(self.counts, 1 + 1e-9)), 1)
        logs = s * np.log(self.counts) - self.link.rx * np.log1p(s[..., None] * strengths).sum(-1)
        return np.exp(logs).clip(1e-250, self.counts), s, diversity


@dataclass(frozen=True, eq=False)
class Mixture:
    """The distribution from which directions are drawn. Its first component is the uniform one.

    Attributes:
        bounds: Each event's bound on the FER.
        precisions: Each event's M.
        diversity: The mean slope of the bounds against the SNR.
        chosen: The places of the other components among `events`.
    """

    events: Candidates
    bounds: Reals
    precisions: Complexes
    chosen: NDArray[np.intp]
    diversity: float

    @classmethod
    def of(cls, events: Candidates, snr: float, size: int) -> "Mixture":
        """Mix the `size` events with the largest bounds."""
        bounds, s, diversity = events.bounds(snr)
        precisions = np.eye(events.grams.shape[-1]) + events.grams * (s * snr / 4)[:, None, None]
        # Rounding hides the last digits, in which equal bounds differ from one CPU to another.
        chosen = np.argsort(-np.log(bounds).round(6), kind="stable")[:size]
        return cls(events, bounds, precisions, chosen, float(bounds @ diversity / bounds.sum()))

    @cached_property
    def shares(self) -> Reals:
        """How often each component is drawn: more evenly than the bounds, which are only rough."""
        shares = self.bounds[self.chosen] ** 0.75
        shares *= (1 - UNIFORM_SHARE) / (shares.sum() or 1)
        return np.append(1 - shares.sum(), shares)

    def left_out(self, rate: float) -> float:
        """Return the union bound over the events whose weak directions are seldom drawn.

        One such direction of each event is drawn, to see how often the other events lead there.
        `rate` is the FER as the bounds measure it.
        """
        own_shares = np.zeros(len(self.bounds))
        own_shares[self.chosen] = self.shares[1:]
        missing = self.bounds * (self.events.unseen + (own_shares == 0))
        if not len(some := np.flatnonzero(missing)):
            return 0.0
        precisions = self.precisions[some]
        shape = len(some), self.events.link.rx, 2 * precisions.shape[-1]
        h = block_rng(0, "left out").normal(size=shape).view(complex) @ _roots(precisions)
        traces = (_features(h.conj().mT @ h, unit_trace=True) * _features(precisions)).sum(-1)
        own = (_volumes(precisions) / traces) ** h[0].size
        others = self.density(h)[0] - own_shares[some] * own
        return float(missing[some] @ (self.bounds[some] * own > _COVERED * rate * others))

    def apply(self, draws: Draws) -> tuple[Draws, Reals, Reals]:
        """Turn a batch's channels. Returns the batch, its weights, and `density`'s depths."""
        count = len(draws.trials)
        uniforms = draws.stream("component").uniform().ravel()[:count]
        component = np.searchsorted(np.cumsum(self.shares)[:-1], uniforms)
        h = _to_complex(from_lanes(draws.channel, count)[:, 0]) @ self._components[0][component]
        h = (h / np.linalg.norm(h, axis=(1, 2), keepdims=True)).astype(np.complex64)
        density, depths = self.density(h.astype(complex))
        channel = to_lanes(h[:, None, ..., None].view(np.float32), np.float32)
        return replace(draws, channel=channel), 1 / density, depths

    def density(self, h: Complexes) -> tuple[Reals, Reals]:
        """Return the density of each direction, and the mean |H|^2 at which its events fail."""
        features = to_lanes(_features(h.conj().mT @ h, unit_trace=True), np.float64)
        sums = np.zeros((2, len(features), features.shape[-1]))
        _add_densities(features, *self._components[1:], self.shares, h[0].size, sums)
        density, moment = sums.reshape(2, -1)[:, : len(h)]
        return density + self.shares[0], h[0].size * moment / density.clip(1e-300)

    @cached_property
    def _components(self) -> tuple[Complexes, Reals, Reals]:
        mixed = np.concatenate([[np.eye(self.precisions.shape[-1])], self.precisions[self.chosen]])
        return _roots(mixed), _features(mixed), _volumes(mixed)


def _to_complex(parts: Any) -> Complexes:
    return np.ascontiguousarray(parts, float).view(complex)[..., 0]


def _roots(precisions: Complexes) -> Any:
    return np.linalg.inv(np.linalg.cholesky(precisions))


def _volumes(precisions: Complexes) -> Any:
    """Return det(M)^(1 / tx)."""
    return np.exp(np.linalg.slogdet(precisions).logabsdet / precisions.shape[-1])


def _features(hermitian: Complexes, *, unit_trace: bool = False) -> Any:
    """Flatten matrices to tx^2 real numbers, whose dot product is the trace of their product."""
    flat = (hermitian.real + hermitian.imag).reshape(len(hermitian), -1)
    diagonal = flat[:, :: math.isqrt(flat.shape[1]) + 1]
    return flat / diagonal.sum(-1, keepdims=True) if unit_trace else flat


@kernel
def _add_densities(
    features: Reals, components: Reals, volumes: Reals, shares: Reals, order: int, sums: Reals
) -> None:
    for group in range(len(features)):
        density, moment = load(sums, (0, group)), load(sums, (1, group))
        for k in range(1, len(components)):
            trace = load(features, (group, 0)) * components[k, 0]
            for i in range(1, components.shape[1]):
                trace += load(features, (group, i)) * components[k, i]
            inverse = 1 / trace
            term, factor, left = trace * 0 + shares[k], inverse * volumes[k], order
            while left:
                term, factor, left = term * factor if left & 1 else term, factor * factor, left >> 1
            density, moment = density + term, moment + term * inverse
        store(sums, (0, group), density)
        store(sums, (1, group), moment)
