"""The receiver of a coded link: detect, decode, and repeat on the frames that are left.

Repeating with the decoder's LLRs as priors is iterative detection and decoding (Hochwald and ten
Brink 2003).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.coding.decoder import LIMIT, SCALE
from mimo.coding.ldpc import Ldpc
from mimo.detection.detector import Decide, Decision, Detector
from mimo.detection.reception import Reception, Shared
from mimo.link.codewords import by_frame, by_vector
from mimo.link.spec import Link


def build_decoding(code: Ldpc, detector: Detector, link: Link, device: str | None) -> Decide:
    """Like `Detector.build`, but the decisions are information bits, of shape (k, frames)."""
    demodulate, codec = detector.build_soft(link, device), code.codec()
    passes, symbol_bits = link.passes if detector.takes_priors else 1, link.constellation.bits

    def decide(reception: Reception) -> Decision:
        llrs = by_frame(demodulate(reception), link)
        frames = np.arange(llrs.shape[-1])
        state = codec.new_state(len(frames)) if passes > 1 else None
        decoded = codec.decode(llrs, symbol_bits, posteriors=passes > 1, state=state)
        bits = decoded.bits
        for left in range(passes - 2, -1, -1):
            if state is None or not len(unsolved := np.flatnonzero(~decoded.solved)):
                break
            priors = decoded.posteriors
            if not detector.wants_posteriors:  # The decoder takes in no LLR beyond its limit.
                priors = priors - llrs.clip(-LIMIT / SCALE, LIMIT / SCALE)
            if len(unsolved) < len(frames):
                reception = _of_frames(reception, unsolved, len(frames))
                frames, state, priors = frames[unsolved], state[unsolved], priors.take(unsolved, 1)
            llrs = by_frame(demodulate(reception, by_vector(priors, link)), link)
            decoded = codec.decode(llrs, symbol_bits, posteriors=left > 0, state=state)
            bits[:, frames] = decoded.bits
        return Decision(bits)

    return decide


def _of_frames(reception: Reception, chosen: NDArray[np.intp], frames: int) -> Reception:
    """Keep the vectors of some of a reception's frames."""
    vectors = (np.arange(reception.link.length)[:, None] * frames + chosen).ravel()

    def keep(values: Any) -> Any:
        return values.take(vectors, -1) if isinstance(values, np.ndarray) else values[..., vectors]

    return replace(
        reception,
        channel=keep(reception.channel),
        received=keep(reception.received),
        noise_variance=keep(reception.noise_variance),
        of_channel=Shared(),
        of_received=Shared(),
        antennas=lambda: tuple(values[vectors] for values in reception.antennas()),
    )
