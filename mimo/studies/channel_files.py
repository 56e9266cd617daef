"""Reading a user's channel matrices from .npy, .npz and .mat files, old and v7.3."""

import io
import os
import re
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError

MAX_ENTRIES = 2**27  # 1 GiB as complex64, which every worker holds.
_ANTENNA_AXES = {"rx": "rx", "nr": "rx", "nrx": "rx", "tx": "tx", "nt": "tx", "ntx": "tx"}
_COMPLEX_AXES = ("complex", "iq", "reim")


def read_channels(
    source: Any,
    axes: str | None = None,
    variable: str | None = None,
    tx: int | None = None,
    rx: int | None = None,
) -> tuple[NDArray[Any], str]:
    """Return matrices of shape (count, rx, tx), and the order of the axes that they came in.

    Args:
        source: A path, a URI or an array.
        axes: A name for each axis, as NumPy or MATLAB shows them. `rx` and `tx` are the antennas,
            `complex` holds real and imaginary parts, and all others count matrices. It may be left
            out when `tx` and `rx` fit the shape in only one way.

    Example:
        >>> matrices, axes = read_channels(np.ones((8, 2, 100)), tx=2, rx=8)
        >>> matrices.shape, axes
        ((100, 8, 2), 'rx,tx,batch')
    """
    if isinstance(source, str | os.PathLike):
        subject = f"'{source}'"
        array = _choose(_read_arrays(os.fspath(source)), variable, subject)
    else:
        subject, array = "The array of channels", np.asarray(source)
    if array.dtype.kind not in "iufc" or array.ndim < 2 or array.size == 0:
        raise SpecError(
            f"{subject} holds {array.dtype} values of shape {array.shape}, but channels are "
            "numbers with an rx axis and a tx axis."
        )
    if array.size > MAX_ENTRIES:
        raise SpecError(f"{subject} has {array.size:,} entries. Keep at most {MAX_ENTRIES:,}.")
    subject += f" has shape {array.shape}"
    names = _parse_axes(axes, array, subject) if axes else _infer_axes(array, tx, rx, subject)
    matrices = _arrange(array, names)
    for name, wanted, found in (("rx", rx, matrices.shape[1]), ("tx", tx, matrices.shape[2])):
        if wanted not in (None, found):
            raise SpecError(
                f"{subject}, so --axes {axes} gives {name}={found}, not {wanted}. "
                f"Correct --axes, or drop --{name}."
            )
    return matrices, ",".join(names)


def _read_arrays(path: str) -> dict[str, NDArray[Any]]:
    from mimo.batch.folder import read_file

    suffix = path.lower().rpartition(".")[2]
    if suffix not in ("npy", "npz", "mat"):
        raise SpecError(f"'{path}' is not a .npy, .npz or .mat file. Save the channels as one.")
    try:
        file = io.BytesIO(read_file(path))
    except FileNotFoundError:
        raise SpecError(f"There is no file '{path}'. Check the path of --channels.") from None
    except OSError as error:
        raise SpecError(f"Cannot read the channels in '{path}': {error}.") from error
    try:
        if suffix == "mat":
            return _read_matlab(file)
        loaded = np.load(file, allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # The three readers meet broken bytes with a dozen kinds.
        raise SpecError(
            f"'{path}' is not a whole .{suffix} file of numeric arrays (pickled objects are never "
            "loaded). Save the channels again as one plain array."
        ) from error


def _read_matlab(file: io.BytesIO) -> dict[str, NDArray[Any]]:
    import scipy.io

    try:
        return _flatten(scipy.io.loadmat(file))
    except NotImplementedError:  # SciPy's way of saying v7.3, which is HDF5.
        import h5py

    arrays = {}

    def collect(name: str, node: Any) -> None:
        numeric = isinstance(node, h5py.Dataset) and node.attrs.get("MATLAB_class") != b"char"
        if numeric and not name.startswith("#"):
            values = np.asarray(node[()])
            if values.dtype.names == ("real", "imag"):
                values = values["real"] + 1j * values["imag"]
            arrays[name.replace("/", ".")] = values.T  # HDF5 lists MATLAB's axes backwards.

    with h5py.File(file) as tree:
        tree.visititems(collect)
    return arrays


def _flatten(variables: dict[str, Any], prefix: str = "") -> dict[str, NDArray[Any]]:
    """Name the fields of MATLAB structs as MATLAB does: `outer.inner`."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            members = {member: value[member].item() for member in value.dtype.names}
            arrays |= _flatten(members, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            arrays[prefix + name] = value
    return arrays


def _choose(arrays: dict[str, NDArray[Any]], variable: str | None, subject: str) -> NDArray[Any]:
    listing = ", ".join(f"{name or 'one array'} {array.shape}" for name, array in arrays.items())
    if variable is not None:
        if variable not in arrays:
            raise SpecError(f"{subject} has no variable '{variable}'. It holds {listing}.")
        return arrays[variable]
    # Scalars and lists saved beside the channels, such as a frequency, are no candidates.
    candidates = [
        array
        for array in arrays.values()
        if len(arrays) == 1 or (array.dtype.kind in "iufc" and array.squeeze().ndim >= 2)
    ]
    if len(candidates) != 1:
        raise SpecError(f"{subject} holds {listing or 'nothing'}. Name one with --variable.")
    return candidates[0]


def _parse_axes(axes: str, array: NDArray[Any], subject: str) -> list[str]:
    words = re.findall(r"\w+", axes.lower().replace("_", ""))
    names = [
        _ANTENNA_AXES.get(word, "complex" if word in _COMPLEX_AXES else "batch") for word in words
    ]
    if len(names) != array.ndim or names.count("rx") != 1 or names.count("tx") != 1:
        example = ",".join(["batch"] * (array.ndim - 2) + ["rx", "tx"])
        raise SpecError(
            f"{subject}, so --axes needs {array.ndim} names, with rx and tx once each, such as "
            f"{example}. It is '{axes}'."
        )
    parts = [size for name, size in zip(names, array.shape, strict=True) if name == "complex"]
    if parts and (parts != [2] or array.dtype.kind == "c"):
        raise SpecError(f"{subject}, but 'complex' must name one axis of 2 in a real array.")
    return names


def _infer_axes(array: NDArray[Any], tx: int | None, rx: int | None, subject: str) -> list[str]:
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


def _arrange(array: NDArray[Any], names: list[str]) -> NDArray[Any]:
    if "complex" in names:
        real, imaginary = np.moveaxis(array, names.index("complex"), 0)
        array, names = real + 1j * imaginary, [name for name in names if name != "complex"]
    array = np.moveaxis(array, (names.index("rx"), names.index("tx")), (-2, -1))
    return array.reshape(-1, *array.shape[-2:])
