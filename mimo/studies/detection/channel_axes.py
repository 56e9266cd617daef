"""Which axis of a user's array of channels is which."""

import math
import re
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError

# Names are compared in lower case, without spaces or signs, and with or without n, no or num
# before, and s or index after. They include those in Sionna's documentation.
_ROLES = {
    "rx": "rx(ant.*)?",
    "tx": "tx(ant.*)?|streamspertx",
    "complex": "complex|iq|ri|reim|realimag",
    "path": "(multi|sub)?(path|ray)|(delay|channel)?tap|cluster|delay(bin)?|tau|cir|lag|mpc|ltot|"
    "lmaxlmin1",
    "batch": "batch(size)?",
    "draw": "draw|reali[sz]ation|drop|sample|snapshot|user|ue|position|time(step)?|packet|frame",
    "symbol": "(ofdm)?symbol",
    "frequency": "(effective|active|used)?(sub)?carrier|sub|sc|tone|f|freq(uency|uencie)?|"
    "fft(size)?|(freq(uency)?)?bin|(sub)?band|p?rb",
}
_MATRIX_ROLES = ("path", "rx", "tx", "complex")  # All other axes count matrices.
_MOST_PATHS = 64


def word_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def role_of(word: str) -> str:
    """Return what an axis of this name is, or nothing if the name is not known.

    Example:
        >>> [role_of(word_of(name)) for name in ("num_rx_ant", "Nt", "fft size", "taps", "k")]
        ['rx', 'tx', 'frequency', 'path', '']
    """
    word = {"nr": "rx", "nt": "tx"}.get(word, word)
    spelling = "(n|no|num)?({})(s|id|idx|index)?"
    fits = (role for role, names in _ROLES.items() if re.fullmatch(spelling.format(names), word))
    return next(fits, "")


def split_axes(axes: str) -> list[str]:
    """Return a name for each axis: `rx`, `tx`, `complex`, or the user's word for any other."""
    words = filter(None, map(word_of, re.split("," if "," in axes else r"\W+", axes)))
    return [role if (role := role_of(word)) in ("rx", "tx", "complex") else word for word in words]


def check_axes(names: list[str], array: NDArray[Any], subject: str) -> None:
    """Refuse names that do not fit the array, or that leave real and imaginary parts in doubt."""
    if len(names) != array.ndim or "rx" not in names or "tx" not in names:
        example = ",".join(["batch"] * (array.ndim - 2) + ["rx", "tx"])
        raise SpecError(
            f"{subject}, so --axes needs {max(array.ndim, 2)} names that include rx and tx, such "
            f"as {example}. It is '{','.join(names)}'. If there is one transmit antenna and it "
            "has no axis, name it last and add --tx 1."
        )
    sized = list(zip(names, array.shape, strict=True))
    parts = [size for name, size in sized if name == "complex"]
    if parts and (parts != [2] or array.dtype.kind == "c"):
        raise SpecError(f"{subject}, but 'complex' must name one axis of 2 in a real array.")
    for name, size in sized:
        if size == 2 and not parts and array.dtype.kind != "c" and not role_of(name):
            raise SpecError(
                f"{subject} and is real. Call the axis '{name}' 'complex' if it holds real and "
                "imaginary parts, or else 'batch'."
            )


def fitting_axes(shape: Sequence[int], cells: int, rx: int, tx: int) -> list[list[str]]:
    """Return every way to name axes so that the antennas number rx and tx.

    Up to three axes may multiply to one of these, as users and their antennas do. A single antenna
    needs no axis, and is then named last.

    Example:
        >>> fitting_axes((500, 8, 2, 2, 4), 0, rx=8, tx=4)[:2]
        [['batch', 'rx', 'batch', 'batch', 'tx'], ['batch', 'rx', 'tx', 'tx', 'batch']]
    """
    free = [axis for axis in range(cells, len(shape)) if shape[axis] > 1]
    groups = [group for count in range(4) for group in combinations(free, count)]
    choices = ([g for g in groups if math.prod(shape[a] for a in g) == n] for n in (rx, tx))
    fits = []
    for rows, columns in product(*choices):
        if not set(rows) & set(columns):
            names = [
                "rx" if a in rows else "tx" if a in columns else "batch" for a in range(len(shape))
            ]
            single = (axis for axis in range(cells, len(shape)) if shape[axis] == 1)
            for name in "rx", "tx":
                if name not in names:
                    axis = next(single, len(names))
                    names[axis : axis + 1] = [name]
            fits.append(names)
    return fits


def counting_axes(names: Sequence[str]) -> list[int]:
    """Return the axes that count matrices, from the slowest to the fastest in their list.

    The order decides which matrix a seed picks, and the digest of the list, so it is fixed: `batch`
    first, and then the axes that are farthest from the antennas.

    Example:
        >>> counting_axes(["rx", "tx", "subcarrier", "time"])
        [3, 2]
    """
    middle = (names.index("rx") + names.index("tx")) / 2
    counting = [axis for axis, name in enumerate(names) if role_of(name) not in _MATRIX_ROLES]
    return sorted(counting, key=lambda axis: (names[axis] != "batch", -abs(axis - middle)))


def draws_axis(names: Sequence[str], shape: Sequence[int]) -> int | None:
    """Return the axis of independent draws, along which the test set is held out.

    A cut between subcarriers, or between the symbols of a slot, would leave nearly the same channel
    on both sides. So those axes come last.

    Example:
        >>> draws_axis(["rx", "tx", "time", "subcarrier"], (8, 2, 100, 64))
        2
    """
    rank = {"batch": -1, "symbol": 1, "frequency": 2}
    counting = [axis for axis in counting_axes(names) if shape[axis] > 1]
    return min(counting, key=lambda axis: rank.get(role_of(names[axis]), 0), default=None)


def falls_like_paths(array: NDArray[Any], axis: int) -> bool:
    """Whether the power falls along an axis, as it does over the paths of an impulse response."""
    early, late = np.array_split(_powers(array, axis), 2)
    return bool(np.median(early) > 3 * np.median(late))


def keeps_falling(array: NDArray[Any], axis: int) -> bool:
    """Whether it falls over as few entries as one link has paths, and too steadily for chance."""
    powers = _powers(array, axis)
    early, late = np.array_split(powers, 2)
    return bool(6 <= len(powers) <= _MOST_PATHS and early.min() > late.max() > 0)


def _powers(array: NDArray[Any], axis: int) -> Any:
    others = tuple(other for other in range(array.ndim) if other != axis)
    return np.square(abs(array), dtype=np.float64).sum(others)


def arrange(array: NDArray[Any], names: Sequence[str]) -> NDArray[Any]:
    """Return the matrices, shape (count, rx, tx). Paths add, and axes of antennas are merged."""
    paths, rows, columns, parts = (
        [axis for axis, name in enumerate(names) if role_of(name) == role] for role in _MATRIX_ROLES
    )
    rx, tx = (math.prod(array.shape[axis] for axis in axes) for axes in (rows, columns))
    array = array.transpose(*paths, *counting_axes(names), *rows, *columns, *parts)
    if paths:
        array = array.sum(tuple(range(len(paths))), np.result_type(array, np.float64))
    if parts:
        array = array[..., 0] + 1j * array[..., 1]
    return np.reshape(array, (-1, rx, tx))
