"""The outer code, the mapper and the demapper for users' own programs."""

from typing import Literal

from mimo.coding.coder import Coder
from mimo.coding.ldpc import Ldpc
from mimo.link.constellation import Constellation
from mimo.link.modem import Demapper, Mapper
from mimo.studies.detection.links import resolve_link
from mimo.studies.framework.study import checked


@checked
def ldpc(k: int, n: int, modulation: str = "bpsk", *, iterations: int = Ldpc.iterations) -> Coder:
    """Return one code block of the 5G NR LDPC code, with the methods `encode` and `decode`.

    Args:
        k: Information bits.
        n: Bits sent.
        modulation: What the bits are interleaved for. With bpsk they stay in order.
        iterations: The most that the decoder may take.

    Example:
        >>> ldpc(k=40, n=120, modulation="qpsk").encode([[1] * 40] * 3).shape
        (3, 120)
    """
    return Coder(Ldpc(k, n, iterations), _constellation(modulation).bits)


@checked
def mapper(modulation: str) -> Mapper:
    """Return a function from bits to symbols, with the labels of 3GPP TS 38.211, 5.1.

    Example:
        >>> mapper("qpsk")([0, 0, 1, 0]).round(2).tolist()
        [(0.71+0.71j), (-0.71+0.71j)]
    """
    return Mapper(_constellation(modulation))


@checked
def demapper(modulation: str, *, llr: Literal["exact", "max-log"] = "exact") -> Demapper:
    """Return a function from y and noise_variance, and any priors, to the LLRs of the bits.

    Example:
        >>> demapper("bpsk")([0.5, -1.0], 0.25).tolist()
        [-4.0, 8.0]
    """
    return Demapper(_constellation(modulation), llr == "exact")


def _constellation(modulation: str) -> Constellation:
    return resolve_link(modulation=modulation).constellation
