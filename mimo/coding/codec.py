"""The encoder and decoder of one code, on batches whose last axis counts blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.coding.decoder import CERTAIN, MAX_DEGREE, SCALE, decode_blocks
from mimo.coding.encoder import Encoder
from mimo.coding.graph import Graph
from mimo.coding.layout import lay_out
from mimo.coding.ldpc import Ldpc
from mimo.errors import SpecError
from mimo.kernels.lanes import WIDTH
from mimo.kernels.shorts import zeros
from mimo.kernels.transposition import pick


class Decoded(NamedTuple):
    """What the decoder made of a batch.

    Attributes:
        bits: The decided information bits, shape (k, blocks).
        solved: Whether each block ended on a codeword, though perhaps not the one sent.
        iterations: How many each block took.
        posteriors: The LLRs of the bits sent, shape (n, blocks), or no rows if not asked for.
    """

    bits: NDArray[np.uint8]
    solved: NDArray[np.bool_]
    iterations: NDArray[np.int32]
    posteriors: NDArray[np.float32]


class Codec:
    """Encodes, matches the rate and interleaves, and undoes all three. An LLR is log P(1) / P(0).

    No block's result depends on the others in its batch, or on the CPU.
    """

    def __init__(self, code: Ldpc) -> None:
        self.code, self._graph = code, Graph.of(code)
        self._encoder, self._layout = Encoder(self._graph), lay_out(self._graph)

    def encode(self, bits: NDArray[np.uint8], bits_per_symbol: int) -> NDArray[np.uint8]:
        """Turn bits of shape (k, blocks) into those sent, shape (n, blocks)."""
        return self._encoder.words(bits).take(self._sent(bits_per_symbol), axis=0)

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
            llrs: Shape (n, blocks), in the order sent. Those beyond 20 count as 20.
            bits_per_symbol: The number of rows of the interleaver.
            posteriors: Whether to return them.
            state: From `new_state`. The checks start from the messages in it and leave their last
                ones there, so that a later call can go on with better LLRs.
        """
        code, graph, blocks = self.code, self._graph, llrs.shape[-1]
        sent, keep = self._sent(bits_per_symbol), state is not None
        memories = self.new_state(1) if state is None else state
        if len(llrs) != code.n or (keep and memories.shape != (blocks, self._layout.size)):
            raise ValueError(f"The LLRs or the state are not those of {blocks} blocks of {code}.")
        if np.isnan(llrs.min(initial=0)):
            raise SpecError("Some LLRs are NaN. Give 0 for a bit of which nothing is known.")
        received = pick(np.ascontiguousarray(llrs, np.float32), np.arange(code.n), -SCALE)
        channel = np.zeros(graph.columns * graph.z, np.int16)
        channel[code.k : graph.systematic * graph.z] = CERTAIN
        bits = np.empty((blocks, code.k), np.uint8)
        beliefs = np.empty((blocks, code.n * posteriors), np.float32)
        taken, solved = np.empty(blocks, np.int32), np.empty(blocks, np.bool_)
        decode_blocks(
            self._layout, code.iterations, sent.astype(np.uint32), self._layout.homes[sent],
            received, channel, zeros(MAX_DEGREE * WIDTH), memories, keep,
            bits, beliefs, taken, solved,
        )  # fmt: skip
        soft = pick(beliefs, np.arange(blocks), 1 / SCALE) if beliefs.size else beliefs.T
        return Decoded(bits.T, solved, taken, soft)

    def _sent(self, bits_per_symbol: int) -> NDArray[np.int64]:
        """Return the place in the word of each bit sent, after the interleaver of 5.4.2.2."""
        return self._graph.selected.reshape(bits_per_symbol, -1).T.ravel()
