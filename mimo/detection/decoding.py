"""The receiver of a coded link: detect, decode, and repeat on the frames that are left.

Repeating with the decoder's LLRs as priors is iterative detection and decoding (Hochwald and ten
Brink 2003).
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from mimo.coding.codec import MOST_LLR
from mimo.coding.ldpc import Ldpc
from mimo.detection.detector import Decide, Decision, Demodulate, Detector
from mimo.detection.reception import Reception
from mimo.link.codewords import by_frame, by_vector
from mimo.link.mapping import Llrs
from mimo.link.sampler import block_frames, block_size
from mimo.link.spec import Link

_MOST_GRAM_ENTRIES = 2**22  # For a baseline in one call. Pieces share no products between SNRs.


def build_decoding(code: Ldpc, detector: Detector, link: Link, device: str | None) -> Decide:
    """Like `Detector.build`, but the decisions are information bits, of shape (k, frames)."""
    demodulate, codec = detector.build_soft(link, device), code.codec()
    is_large = block_frames(link) * link.length * link.tx**2 > _MOST_GRAM_ENTRIES
    if is_large or detector.needs_whole_blocks or detector.needs_antennas:
        demodulate = partial(_in_pieces, demodulate)
    passes, symbol_bits = link.passes if detector.takes_priors else 1, link.constellation.bits

    def decide(reception: Reception) -> Decision:
        # Every piece and pass reads the same antennas, and goes on with the same generator.
        reception = replace(reception, antennas=cache(reception.antennas), rng=cache(reception.rng))
        llrs = by_frame(demodulate(reception), link)
        frames = np.arange(llrs.shape[-1])
        state = codec.new_state(len(frames)) if passes > 1 else None
        decoded = codec.decode(llrs, symbol_bits, posteriors=passes > 1, state=state)
        bits = decoded.bits
        for left in reversed(range(passes - 1)):
            if state is None or not len(unsolved := np.flatnonzero(~decoded.solved)):
                break
            priors = decoded.posteriors
            if not detector.wants_posteriors:  # The decoder takes in no LLR beyond its limit.
                priors = priors - llrs.clip(-MOST_LLR, MOST_LLR)
            if len(unsolved) < len(frames):
                vectors = np.arange(link.length)[:, None] * len(frames) + unsolved
                reception = reception.part(vectors.ravel())
                frames, state, priors = frames[unsolved], state[unsolved], priors.take(unsolved, 1)
            llrs = by_frame(demodulate(reception, by_vector(priors, link)), link)
            decoded = codec.decode(llrs, symbol_bits, posteriors=left > 0, state=state)
            bits[:, frames] = decoded.bits
        return Decision(bits)

    return decide


def _in_pieces(demodulate: Demodulate, reception: Reception, priors: Llrs | None = None) -> Llrs:
    """Give a detector no more vectors at once than without a code, which bounds its memory."""
    count, size = reception.received.shape[-1], block_size(reception.link)
    pieces = np.split(np.arange(count), range(size, count, size))
    llrs = [
        demodulate(reception.part(piece), None if priors is None else priors.take(piece, 1))
        for piece in pieces
    ]
    return np.concatenate(llrs, axis=1)
