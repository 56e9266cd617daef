"""Which axis of a user's array of channels is which."""

import re
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError

_SPELLINGS = {
    "rx": re.compile(r"nr|(n|num)?rx(ant\w*)?"),
    "tx": re.compile(r"nt|(n|num)?tx(ant\w*)?"),
    "complex": re.compile(r"complex|iq|ri|reim|realimag"),
}


def parse_axes(axes: str, array: NDArray[Any], subject: str) -> list[str]:
    """Return a name for each axis: `rx`, `tx`, `complex`, or the user's word for any other."""
    words = re.findall(r"\w+", axes.lower().replace("_", ""))
    names = [
        next((name for name, spelling in _SPELLINGS.items() if spelling.fullmatch(word)), word)
        for word in words
    ]
    if len(names) != array.ndim or names.count("rx") != 1 or names.count("tx") != 1:
        example = ",".join(["batch"] * (array.ndim - 2) + ["rx", "tx"])
        raise SpecError(
            f"{subject}, so --axes needs {array.ndim} names, with rx and tx once each, such as "
            f"{example}. It is '{axes}'."
        )
    sized = list(zip(names, array.shape, strict=True))
    parts = [size for name, size in sized if name == "complex"]
    if parts and (parts != [2] or array.dtype.kind == "c"):
        raise SpecError(f"{subject}, but 'complex' must name one axis of 2 in a real array.")
    for name, size in sized:
        if (
            size == 2
            and not parts
            and array.dtype.kind != "c"
            and name not in (*_SPELLINGS, "batch")
        ):
            raise SpecError(
                f"{subject} and is real. Call the axis '{name}' 'complex' if it holds real and "
                "imaginary parts, or else 'batch'."
            )
    return names


def infer_axes(array: NDArray[Any], tx: int | None, rx: int | None, subject: str) -> list[str]:
    """Name the axes by their sizes, if only one way fits."""
    fits = [
        ["rx" if axis == i else "tx" if axis == j else "batch" for axis in range(array.ndim)]
        for i, j in permutations(range(array.ndim), 2)
        if (array.shape[i], array.shape[j]) == (rx, tx)
    ]
    # In a real array, a further axis of 2 could hold the real and imaginary parts.
    split = array.dtype.kind != "c" and array.shape.count(2) > (rx, tx).count(2)
    if len(fits) == 1 and not split:
        return fits[0]
    if tx and rx and not fits:
        raise SpecError(f"{subject}, which has no axes of rx={rx} and tx={tx}. Correct them.")
    others = ["batch"] * (array.ndim - 2)
    choices = (
        ",".join([*others, "rx", "tx"]),
        ",".join(["rx", "tx", *others] if others else ["tx,rx"]),
    )
    raise SpecError(
        f"{subject}, and the order of its axes is ambiguous. Name them with --axes, such as "
        f"{' or '.join(choices)}."
        + (" Call an axis of real and imaginary parts 'complex'." if split else "")
    )


def counting_axes(names: list[str]) -> list[int]:
    """Return the axes that count matrices. The held-out part is cut along the first of these.

    That should be the axis of independent draws, since a cut between subcarriers would leave each
    draw on both sides. It is `batch`, or else the one farthest from the antennas: people put it
    first in NumPy, and last in MATLAB.

    Example:
        >>> counting_axes(["rx", "tx", "subcarrier", "time"])
        [3, 2]
    """
    middle = (names.index("rx") + names.index("tx")) / 2
    counting = [axis for axis, name in enumerate(names) if name not in _SPELLINGS]
    return sorted(counting, key=lambda axis: (names[axis] != "batch", -abs(axis - middle)))


def arrange(array: NDArray[Any], names: list[str]) -> NDArray[Any]:
    """Return the matrices, shape (count, rx, tx)."""
    roles = [names.index(name) for name in _SPELLINGS if name in names]
    array = array.transpose(*counting_axes(names), *roles)
    if "complex" in names:
        array = array[..., 0] + 1j * array[..., 1]
    return np.reshape(array, (-1, *array.shape[-2:]))
