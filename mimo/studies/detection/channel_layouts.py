"""Undoing how tools store channels: the real block form, and zeros for what is absent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError


def complex_of_blocks(matrices: NDArray[Any]) -> NDArray[Any] | None:
    """Return H if real matrices of shape (count, 2 rx, 2 tx) are [Re H, -Im H; Im H, Re H].

    The rows and columns may also alternate between real and imaginary parts.

    Example:
        >>> complex_of_blocks(np.array([[[1, -3], [2, -4], [3, 1], [4, 2]]])).tolist()
        [[[(1+3j)], [(2+4j)]]]
        >>> complex_of_blocks(np.eye(4)[None]) is None
        True
    """
    _, rows, columns = matrices.shape
    if rows % 2 or columns % 2 or (matrices.dtype.kind == "c" and matrices.imag.any()):
        return None
    values = matrices.real.astype(np.result_type(matrices.real, np.float32), copy=False)
    for (top, bottom), (left, right) in zip(_halves(rows), _halves(columns), strict=True):
        real, imaginary = values[:, top, left], values[:, bottom, left]
        mismatch = max(
            abs(values[:, bottom, right] - real).max(), abs(values[:, top, right] + imaginary).max()
        )
        # Without imaginary parts, these are two equal real channels side by side.
        if mismatch < 1e-4 * abs(imaginary).max():
            return np.asarray(real + 1j * imaginary)
    return None


def _halves(size: int) -> Iterator[tuple[slice, slice]]:
    yield slice(size // 2), slice(size // 2, None)
    yield slice(0, None, 2), slice(1, None, 2)


def may_be_blocks_by_chance(matrices: NDArray[Any]) -> bool:
    """Whether real channels could have the block form, as rotations and orthogonal designs do."""
    if matrices.shape[1:] == (2, 2):
        return True
    sample = matrices[matrices.any(axis=(1, 2))][:100]
    return len(np.unique(abs(sample))) <= 4


def without_zeros(matrices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_], list[str]]:
    """Leave out matrices of zeros, and antennas that are zero in every matrix.

    Ray tracers store blocked users so, and readers of Wi-Fi traces pad to their largest array.

    Returns:
        What is left, which matrices were kept, and sentences that say what was done.
    """
    finite = np.isfinite(matrices).all(axis=(1, 2))
    if not finite.all():
        raise SpecError(
            f"{np.count_nonzero(~finite)} of the {len(finite)} channels hold NaN or infinity, "
            f"first the one at index {finite.argmin()}. Remove them from the file, or if they are "
            "padding, replace them with zeros."
        )
    live = matrices != 0
    kept, rows, columns = (live.any(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    if not kept.any():
        raise SpecError("The channels are all zeros. Check the file, and --variable.")
    notes = [
        f"Left out {np.count_nonzero(~mask):,} of {len(mask):,} {what}."
        for mask, what in (
            (kept, "matrices for being all zeros"),
            (rows, "receive antennas for being zero in every matrix"),
            (columns, "transmit antennas for being zero in every matrix"),
        )
        if not mask.all()
    ]
    if notes:
        matrices = matrices[np.ix_(kept, rows, columns)]
    if unheard := np.count_nonzero(~live.any(axis=1)[np.ix_(kept, columns)].all(axis=1)):
        notes.append(
            f"In {unheard:,} of the matrices used, a transmit antenna is zero. No detector can "
            "recover its stream there, so expect an error floor."
        )
    return matrices, kept, notes
