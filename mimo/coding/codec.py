"""The encoder and decoder of one code, on batches whose last axis counts blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.coding.decoder import CERTAIN, LIMIT, MAX_DEGREE, SCALE, Decoded, decode_blocks
from mimo.coding.encoder import Encoder
from mimo.coding.graph import Graph
from mimo.coding.layout import Addresses, lay_out
from mimo.coding.ldpc import Ldpc
from mimo.errors import SpecError
from mimo.kernels.lanes import WIDTH
from mimo.kernels.shorts import zeros
from mimo.kernels.transposition import pick

MOST_LLR = LIMIT / SCALE  # One from the channel that is greater counts as this.


class _Order(NamedTuple):
    """Where the bits go under one interleaver.

    Attributes:
        places: For each bit sent, its place in the word.
        homes: For each bit sent, the address of its belief.
        rows: For each bit selected, when it is sent.
        sources: For each entry of the home slots, when its bit is first sent, or 0 if never.
    """

    places: NDArray[np.int64]
    homes: Addresses
    rows: NDArray[np.int64]
    sources: NDArray[np.int64]


class Codec:
    """Encodes, matches the rate and interleaves, and undoes all three. An LLR is log P(1) / P(0).

    No block's result depends on the others in its batch, or on the CPU.
    """

    def __init__(self, code: Ldpc) -> None:
        graph = Graph.of(code)
        self.code, self._graph, self._orders = code, graph, dict[int, _Order]()
        self._encoder, self._layout = Encoder(graph), lay_out(graph)
        self._lap = len(np.unique(graph.selected))  # After so many bits, the same are sent again.
        bounds = np.zeros((graph.columns * graph.z, 2), np.float32)
        bounds[graph.selected] = -LIMIT, LIMIT
        bounds[code.k : graph.systematic * graph.z] = CERTAIN
        self._bounds = bounds[self._layout.owners].T.copy()

    def encode(self, bits: NDArray[np.uint8], bits_per_symbol: int) -> NDArray[np.uint8]:
        """Turn bits of shape (k, blocks) into those sent, shape (n, blocks)."""
        return self._encoder.words(bits).take(self._order(bits_per_symbol).places, axis=0)

    def new_state(self, blocks: int) -> NDArray[np.int16]:
        """Return the state of a decoder that has not begun, with one row for each block."""
        return zeros(blocks * self._layout.size).reshape(blocks, self._layout.size)

    def decode(
        self,
        llrs: NDArray[np.float32],
        bits_per_symbol: int,
        *,
        posteriors: bool = False,
        state: NDArray[np.int16] | None = None,
    ) -> Decoded:
        """Decode each block until it is a codeword, or the iterations are spent.

        Args:
            llrs: Shape (n, blocks), in the order sent.
            bits_per_symbol: The number of rows of the interleaver.
            posteriors: Whether to return them.
            state: From `new_state`. The checks start from the messages in it and leave their last
                ones there, so that a later call can go on with better LLRs.
        """
        code, blocks, keep = self.code, llrs.shape[-1], state is not None
        memories = self.new_state(1) if state is None else state
        if len(llrs) != code.n or (keep and memories.shape != (blocks, self._layout.size)):
            raise ValueError(f"The LLRs or the state are not those of {blocks} blocks of {code}.")
        if np.isnan(llrs.min(initial=0)):
            raise SpecError("Some LLRs are NaN. Give 0 for a bit of which nothing is known.")
        order = self._order(bits_per_symbol)
        wanted = order.homes[: code.n * posteriors]
        received = pick(self._combined(llrs, order), order.sources, -SCALE)
        result = Decoded(
            np.empty((blocks, code.k), np.uint8),
            np.empty(blocks, np.bool_),
            np.empty(blocks, np.int32),
            np.empty((blocks, len(wanted)), np.float32),
        )
        decode_blocks(
            self._layout, code.iterations, received, self._bounds, wanted, memories, keep,
            zeros(MAX_DEGREE * WIDTH), result,
        )  # fmt: skip
        soft = result.posteriors
        soft = pick(soft, np.arange(blocks), 1 / SCALE) if soft.size else soft.T
        return result._replace(bits=result.bits.T, posteriors=soft)

    def _combined(self, llrs: NDArray[np.float32], order: _Order) -> NDArray[np.float32]:
        """Add the LLRs of each bit that was sent more than once, in the row of its first."""
        llrs, lap = np.ascontiguousarray(llrs, np.float32), self._lap
        if lap < self.code.n:
            llrs = llrs.clip(-MOST_LLR, MOST_LLR)  # Opposite infinities have no sum.
            for start in range(lap, self.code.n, lap):
                again = order.rows[start : start + lap]
                llrs[order.rows[: len(again)]] += llrs[again]
        return llrs

    def _order(self, bits_per_symbol: int) -> _Order:
        if bits_per_symbol not in self._orders:
            selected, layout = self._graph.selected, self._layout
            interleaver = np.arange(self.code.n).reshape(bits_per_symbol, -1).T.ravel()  # 5.4.2.2.
            places, rows = selected[interleaver], interleaver.argsort()
            sources = np.zeros(len(layout.homes), np.int64)
            sources[selected[: self._lap]] = rows[: self._lap]
            order = _Order(places, layout.homes[places], rows, sources[layout.owners])
            self._orders[bits_per_symbol] = order
        return self._orders[bits_per_symbol]
