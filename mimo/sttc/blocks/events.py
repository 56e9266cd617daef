"""The error events of a block code: the differences d of two words, each with its A = D^T D*.

D is the difference of the two blocks. Where the code is orthogonal, a block fails only if one
symbol does so on its own, and the events of one symbol are enough.
"""

import itertools
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.link.spec import Link
from mimo.sttc.blocks.code import BlockCode, Complexes
from mimo.sttc.design.pairs import Reals
from mimo.sttc.rare_events.events import Events

_MOST_DIFFERENCES = 6_000_000  # The Golden code has 5.8 million with 16-QAM.
_SHORTEST = 2048


class Spectrum(NamedTuple):
    """A code's events. Counts are the mean numbers that one block can meet.

    Attributes:
        grams: Each distinct A, for a total transmit power of 1, shape (events, tx, tx).
        eigenvalues: Those of each A, ascending.
        shortest: The d with the least traces, shape (differences, unknowns).
        is_complete: False if there are too many events, and only those of one digit are listed.
    """

    grams: Complexes
    eigenvalues: Reals
    counts: Reals
    shortest: Reals
    shortest_counts: Reals
    is_complete: bool


@lru_cache(maxsize=16)
def spectrum(code: BlockCode) -> Spectrum:
    """List a code's events. Each d is a sum of two halves, so no list of them all is needed."""
    points = code.alphabet.points
    gaps = (points[:, None] - points).reshape(-1, points.shape[1])
    _, first, pairs = np.unique(gaps.round(9) + 0, axis=0, return_index=True, return_counts=True)
    gaps, chances = gaps[first], pairs / len(points)
    is_listed = not code.is_orthogonal and len(gaps) ** code.digits <= _MOST_DIFFERENCES

    def spanning(places: range) -> tuple[Reals, Reals]:
        """Return every d that is zero outside these digits, with its count."""
        choices = np.array([*itertools.product(range(len(gaps)), repeat=len(places))], int)
        d = np.zeros((len(choices), code.digits, gaps.shape[1]))
        d[:, places] = gaps[choices]
        return d.reshape(len(d), -1), chances[choices].prod(axis=1)

    if is_listed:
        left, left_counts = spanning(range(code.digits // 2 + code.digits % 2))
        right, right_counts = spanning(range(code.digits // 2 + code.digits % 2, code.digits))
    else:
        singles = [spanning(range(digit, digit + 1)) for digit in range(code.digits)]
        left, left_counts = map(np.concatenate, zip(*singles, strict=True))
        right, right_counts = spanning(range(0))

    def traces(weight: Complexes) -> Reals:
        """Return Re tr(weight A) for every d."""
        form = np.einsum("ita,ba,jtb->ij", code.dispersion, weight, code.dispersion.conj()).real
        values = left @ (form + form.T) @ right.T
        values += ((left @ form) * left).sum(axis=1)[:, None]
        return np.ravel(values + ((right @ form) * right).sum(axis=1))

    def differences(places: NDArray[np.intp]) -> Reals:
        return np.asarray(left[places // len(right)] + right[places % len(right)])

    lengths = traces(np.eye(code.tx, dtype=complex)).round(9)
    counts = np.outer(left_counts, right_counts).ravel()
    nonzero = np.flatnonzero(lengths > 0)
    shortest = nonzero[np.argsort(lengths[nonzero], kind="stable")[:_SHORTEST]]
    # Two A that differ give different traces against a random matrix.
    stir = np.random.default_rng(0).normal(size=(code.tx, 2 * code.tx)).view(complex)
    digests = traces(stir)[nonzero]
    order = np.argsort(digests)
    starts = np.flatnonzero(np.diff(digests[order], prepend=-np.inf) > 1e-10)
    order = nonzero[order]
    blocks = np.tensordot(differences(np.minimum.reduceat(order, starts)), code.dispersion, 1)
    grams = blocks.mT @ blocks.conj()
    eigenvalues = np.linalg.eigvalsh(grams)
    return Spectrum(
        grams,
        np.where(eigenvalues > 1e-11 * eigenvalues[:, -1:], eigenvalues, 0),
        np.add.reduceat(counts[order], starts),
        differences(shortest),
        counts[shortest],
        is_listed or code.is_orthogonal,
    )


def weak_events(code: BlockCode, link: Link, snr: float) -> Events:
    """Return the events as a trellis code's search does. None is found by chance."""
    events = spectrum(code)
    counts = events.counts * code.blocks(link.length) / link.length
    bounds = np.exp(-link.rx * np.log1p(events.eigenvalues * (snr / 4)).sum(axis=1))
    return Events(events.grams, counts, counts, np.ones(len(counts)), bounds.clip(1e-250))


def has_full_rank(code: BlockCode) -> bool | None:
    """Say whether every A has full rank, or return None for a code with too many events."""
    events = spectrum(code)
    return bool(events.eigenvalues.all()) if events.is_complete else None


def design_criteria(code: BlockCode) -> dict[str, int | float | None]:
    """Return the least rank, determinant and trace of A, with a mean power of 1 on each antenna.

    They are None for a code with too many events.

    Example:
        >>> from mimo.sttc.blocks.catalogue import built_in
        >>> design_criteria(built_in("golden"))
        {'rank': 2, 'min_det': 0.8, 'min_trace': 2.0}
    """
    if not (events := spectrum(code)).is_complete:
        return dict.fromkeys(("rank", "min_det", "min_trace"))
    eigenvalues = events.eigenvalues * code.tx
    return {
        "rank": int(np.count_nonzero(eigenvalues, axis=1).min()),
        "min_det": float(f"{eigenvalues.prod(axis=1).min():.8g}"),
        "min_trace": float(f"{eigenvalues.sum(axis=1).min():.8g}"),
    }
