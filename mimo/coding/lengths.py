"""Which lengths n are of use: those that can be decoded, and that fill whole symbols."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from mimo.coding.graph import Graph
from mimo.coding.ldpc import Ldpc
from mimo.errors import SpecError


def nearby_lengths(code: Ldpc, multiple: int) -> str:
    """Advise on the usable multiples on either side of n.

    Example:
        >>> nearby_lengths(Ldpc(128, 250), 16), nearby_lengths(Ldpc(128, 140), 8)
        ('Use n=240 or n=256.', 'Use n=144.')
    """
    below, nearby = code.n - code.n % multiple, []
    for n in below, below + multiple:
        with suppress(SpecError):
            require_decodable(replace(code, n=n))
            nearby.append(f"n={n}")
    return f"Use {' or '.join(nearby) or 'a multiple of that'}."


def require_decodable(code: Ldpc) -> None:
    """Refuse a code whose unsent bits hold a stopping set (Di et al. 2002), which no SNR cures."""
    if not _peels(code):
        least = next(n for n in count(code.n) if _peels(replace(code, n=n)))
        raise SpecError(
            f"k={code.k} and n={code.n} leave too few parity bits: the decoder could not recover "
            f"the bits that 5G never sends, at any SNR. Raise n to {least} or more."
        )


@cache
def _peels(code: Ldpc) -> bool:
    """Let each check with one unknown bit settle it, until the information bits are all known."""
    graph, k = Graph.of(code), code.k
    z, unknown = graph.z, np.ones(graph.columns * graph.z, bool)
    unknown[graph.selected] = unknown[k : graph.systematic * z] = False
    checks = [np.array([c * z + (np.arange(z) + s) % z for c, s in row]) for row in graph.rows]
    while unknown[:k].any():
        before = unknown.sum()
        for bits in checks:
            unknown[bits[:, unknown[bits].sum(0) == 1]] = False
        if unknown.sum() == before:
            return False
    return True
