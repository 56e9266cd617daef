"""The pair-state diagram of a code, on which an error event is a walk.

An error event is two paths that part and meet again. Many codes are not geometrically uniform, so
comparing with the zero path would not do. The diagram follows both paths (Biglieri 1984,
"High-level modulation and coding for nonlinear satellite channels").
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mimo.sttc.code import Code
from mimo.sttc.trellis import build_trellis, phasors

Complexes = NDArray[np.complex128]
Indices = NDArray[np.intp]
Reals = NDArray[np.float64]

ZERO = 1e-9
# A step's cost under fast fading. No sum of logarithms comes near it, so that one number orders
# events by their symbol Hamming distance first, and by their product distance second.
_SYMBOL_COST = 1000


class Pairs:
    """Tables over pairs of branches, of shape (state, input, other state, other input).

    Attributes:
        next_state: Shape (states, psk).
        sent: With unit energy on each antenna, shape (states, psk, tx).
    """

    def __init__(self, code: Code) -> None:
        trellis = build_trellis(code)
        self.code, self.next_state = code, trellis.next_state
        self.sent: Complexes = (phasors(code) * np.sqrt(code.tx))[trellis.output]

    @cached_property
    def distances(self) -> Reals:
        """The squared Euclidean distance between two branches."""
        states, psk, tx = self.sent.shape
        signals = self.sent.reshape(-1, tx)
        squares = 2 * tx - 2 * (signals @ signals.conj().T).real
        return np.where(squares < ZERO, 0, squares).reshape(states, psk, states, psk)

    @cached_property
    def product_costs(self) -> Reals:
        """Costs whose sum over an event `hamming_and_product` reads."""
        differs = self.distances > 0
        return np.asarray(differs * _SYMBOL_COST + np.log(np.where(differs, self.distances, 1)))

    @cached_property
    def ahead(self) -> NDArray[np.int64]:
        """The pair of states that two branches lead to, as state * states + other state."""
        return self.next_state[:, :, None, None] * len(self.next_state) + self.next_state

    def grams(self, first: Indices, u: Indices, second: Indices, v: Indices) -> Complexes:
        """What each of these pairs of branches adds to A = B B^H, shape (pairs, tx, tx)."""
        step = self.sent[first, u] - self.sent[second, v]
        return step[:, :, None] * step[:, None].conj()

    def least(self, costs: Reals) -> tuple[float, Reals]:
        """Return the least cost of an event, and that of finishing one from each pair of states.

        This is the Bellman-Ford algorithm, run back from where the paths meet.
        """
        states, psk = self.next_state.shape
        left = np.where(np.eye(states), 0, np.inf)
        while True:
            before, through = left, costs + left.ravel()[self.ahead]
            left = through.min(axis=1).min(axis=2)
            if np.array_equal(left, before):
                parting = np.einsum("susv->suv", through)[:, ~np.eye(psk, dtype=bool)]
                return float(parting.min()), left

    def is_ambiguous(self) -> bool:
        """Whether two paths can part and meet again with the same signal."""
        # The distance between the branches of one state is the same for every state.
        parts_unseen = bool(np.count_nonzero(self.distances[0, :, 0] == 0) > self.code.psk)
        return parts_unseen and self.least(self.distances)[0] == 0

    def is_catastrophic(self) -> bool:
        """Whether two paths can stay apart for ever and send the same signal."""
        first, u, second, v = np.nonzero(self.distances == 0)
        source, target = first * len(self.next_state) + second, self.ahead[first, u, second, v]
        lasting = first != second
        while lasting.any() and not lasting.all():
            source, target = source[lasting], target[lasting]
            lasting = np.isin(target, source)
        return bool(lasting.any())


def hamming_and_product(cost: Reals | float) -> tuple[NDArray[np.int64], Reals]:
    """Return the steps in which an event's paths differ, and the product of those distances."""
    steps = np.round(np.divide(cost, _SYMBOL_COST))
    return steps.astype(np.int64), np.exp(cost - steps * _SYMBOL_COST)
