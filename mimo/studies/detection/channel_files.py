"""Reading a user's channel matrices from .npy, .npz and .mat files, old and v7.3."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import to_host
from mimo.studies.detection.channel_axes import arrange, infer_axes, parse_axes

MAX_ENTRIES = 2**27  # 1 GiB as complex64, which every worker holds.
MAX_BYTES = 17 * MAX_ENTRIES  # That many complex128 entries, with room for other variables.


def read_channels(
    source: Any,
    axes: str | None = None,
    variable: str | None = None,
    tx: int | None = None,
    rx: int | None = None,
) -> tuple[NDArray[Any], list[str]]:
    """Return matrices of shape (count, rx, tx), and the order of the axes that they came in.

    Args:
        source: A path, a URI or an array.
        axes: A name for each axis, as NumPy or MATLAB shows them. `rx` and `tx` are the antennas,
            `complex` holds real and imaginary parts, and all others count matrices. It may be left
            out when `tx` and `rx` fit the shape in only one way.
        variable: The array in the file, or two that hold real and imaginary parts: "re,im".

    Example:
        >>> matrices, axes = read_channels(np.ones((8, 2, 100)), tx=2, rx=8)
        >>> matrices.shape, axes
        ((100, 8, 2), ['rx', 'tx', 'batch'])
    """
    if isinstance(source, str | os.PathLike):
        subject = f"'{source}'"
        array = _choose(_read_arrays(os.fspath(source)), variable, subject)
    else:
        subject = "The array of channels"
        try:
            array = np.asarray(to_host(source))
        except ValueError:
            raise SpecError("The channels differ in shape. Give matrices of one size.") from None
    if array.dtype.kind not in "iufc" or array.ndim < 2 or array.size == 0:
        raise SpecError(
            f"{subject} holds {array.dtype} values of shape {array.shape}, but channels are "
            "numbers with an rx axis and a tx axis. Make them one array, as MATLAB's "
            "cat(3, H{:}) does for a cell array."
        )
    if array.size > MAX_ENTRIES:
        raise SpecError(f"{subject} has {array.size:,} entries. Keep at most {MAX_ENTRIES:,}.")
    subject += f" has shape {array.shape}"
    names = parse_axes(axes, array, subject) if axes else infer_axes(array, tx, rx, subject)
    matrices = arrange(array, names)
    for name, wanted, found in (("rx", rx, matrices.shape[1]), ("tx", tx, matrices.shape[2])):
        if wanted not in (None, found):
            raise SpecError(
                f"{subject}, so --axes {axes} gives {name}={found}, not {wanted}. "
                f"Correct --axes, or drop --{name}."
            )
    return matrices, names


def _read_arrays(path: str) -> dict[str, NDArray[Any]]:
    from mimo.batch.storage.folder import read_file

    suffix = path.lower().rpartition(".")[2]
    if suffix not in ("npy", "npz", "mat"):
        raise SpecError(f"'{path}' is not a .npy, .npz or .mat file. Save the channels as one.")
    try:
        if "://" not in path and (size := Path(path).expanduser().stat().st_size) > MAX_BYTES:
            raise SpecError(
                f"'{path}' is too large, at {size / 2**30:.1f} GiB. Save the channels alone, with "
                f"at most {MAX_ENTRIES:,} entries."
            )
        file = io.BytesIO(read_file(path))
    except FileNotFoundError:
        raise SpecError(f"There is no file '{path}'. Check the path of --channels.") from None
    except OSError as error:
        raise SpecError(f"Cannot read the channels in '{path}': {error}.") from error
    try:
        return _read_matlab(file) if suffix == "mat" else _read_numpy(file)
    except Exception as error:  # The three readers meet broken bytes with a dozen kinds.
        raise SpecError(
            f"'{path}' is not a whole .{suffix} file of numeric arrays (pickled objects are never "
            "loaded). Save the channels again as one plain array"
            + (", with save -v7 in Octave." if suffix == "mat" else ".")
        ) from error


def _read_numpy(file: io.BytesIO) -> dict[str, NDArray[Any]]:
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    arrays = dict.fromkeys(loaded, np.empty((), object))
    for name in arrays:
        with suppress(ValueError):  # It is pickled, as settings saved beside the channels are.
            arrays[name] = np.asarray(loaded[name])
    return arrays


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
        names = [name.strip() for name in variable.split(",", 1)]
        for name in names:
            if name not in arrays:
                raise SpecError(f"{subject} has no variable '{name}'. It holds {listing}.")
        real, imaginary = arrays[names[0]], arrays[names[-1]]
        if len(names) == 1:
            return real
        if real.shape != imaginary.shape or {real.dtype.kind, imaginary.dtype.kind} - {*"iuf"}:
            raise SpecError(
                f"--variable {variable} must name real and imaginary parts: two real arrays of "
                f"one shape. {subject} holds {listing}."
            )
        return np.asarray(real + 1j * imaginary)
    # Scalars and lists saved beside the channels, such as a frequency, are no candidates.
    candidates = [
        array
        for array in arrays.values()
        if len(arrays) == 1 or (array.dtype.kind in "iufc" and array.squeeze().ndim >= 2)
    ]
    if len(candidates) != 1:
        raise SpecError(
            f"{subject} holds {listing or 'nothing'}. Name one with --variable, or real and "
            "imaginary parts as in --variable re,im."
        )
    return candidates[0]
