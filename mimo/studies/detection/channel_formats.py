"""The numeric arrays in a user's file, by name: NumPy, MATLAB, HDF5, torch and text."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import to_host
from mimo.studies.detection.channel_text import read_table

MAX_ENTRIES = 2**27  # 1 GiB as complex64, which every worker holds.
MAX_BYTES = 17 * MAX_ENTRIES  # That many complex128 entries, with room for other variables.


class Variable(NamedTuple):
    """An array, with what its file says about its axes.

    Attributes:
        cells: How many leading axes count the elements of a cell array or a list.
        names: The axes' names, if the file has them.
        fault: Why it cannot be used, if it cannot.
    """

    values: NDArray[Any]
    cells: int = 0
    names: tuple[str, ...] = ()
    fault: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "iufc"


def suffix_of(path: str) -> str:
    name = path.partition("?")[0] if "://" in path else path
    return name.lower().rpartition(".")[2]


def read_variables(path: str) -> dict[str, Variable]:
    """Read a file without running any code in it. A file of one array names it ""."""
    from mimo.batch.storage.folder import read_file

    suffix = suffix_of(path)
    if suffix not in _READERS:
        endings = ", .".join(_READERS)
        raise SpecError(f"'{path}' does not end in one of .{endings}. Save the channels as one.")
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
        return _variables(_READERS[suffix](file))
    except SpecError as error:
        raise SpecError(f"'{path}': {error}") from None
    except Exception as error:  # The libraries meet broken bytes with a dozen kinds.
        raise SpecError(
            f"'{path}' is not a whole .{suffix} file of numeric arrays (pickled objects are never "
            "loaded). Save the channels again as one plain array"
            + (", with save -v7 in Octave." if suffix == "mat" else ".")
        ) from error


def as_variable(source: Any) -> Variable:
    """Take an array, a tensor, nested lists, or a cell array as SciPy loads it."""
    if isinstance(source, np.ma.MaskedArray):  # What is masked is absent, as padding is.
        source = source.filled(0)
    try:
        values = np.asarray(_tensor_values(source))
    except ValueError:
        raise SpecError("The channels differ in shape. Give matrices of one size.") from None
    return _variables(values).get("", Variable(values))


def _variables(node: Any) -> dict[str, Variable]:
    """Flatten structs, groups and dictionaries to names as in MATLAB, `outer.inner`."""
    if isinstance(node, Variable):
        return {"": node}
    if isinstance(node, np.ndarray) and node.dtype.names:
        node = {field: node[field] for field in node.dtype.names}
    if isinstance(node, Mapping):
        return {
            f"{outer}.{inner}" if inner else str(outer): variable
            for outer, member in node.items()
            for inner, variable in _variables(member).items()
        }
    if isinstance(node, list | tuple):
        return _join(list(map(_variables, node)), (len(node),))
    node = _tensor_values(node)
    if not isinstance(node, np.ndarray):
        return {}
    if node.dtype == object:
        return _join(list(map(_variables, node.flat)), node.shape)
    return {"": Variable(node)}


def _join(cells: list[dict[str, Variable]], shape: tuple[int, ...]) -> dict[str, Variable]:
    """Stack what cells hold under each name. An empty cell stands for a matrix of zeros."""
    if len(cells) == 1:
        return cells[0]
    shape, joined = tuple(size for size in shape if size != 1), {}
    for name in dict.fromkeys(name for cell in cells for name in cell):
        filled = {
            index: cell[name]
            for index, cell in enumerate(cells)
            if name in cell and cell[name].values.size
        }
        if not filled or not all(part.is_numeric for part in filled.values()):
            continue
        first = next(iter(filled.values()))
        shapes = list(dict.fromkeys(part.values.shape for part in filled.values()))
        fault = next((part.fault for part in filled.values() if part.fault), "")
        if fault or len(shapes) > 1:
            fault = fault or f"its cells differ in shape, such as {shapes[0]} and {shapes[1]}"
            joined[name] = first._replace(cells=1, fault=fault)
            continue
        dtype = np.result_type(*{part.values.dtype for part in filled.values()})
        values = np.zeros((len(cells), *shapes[0]), dtype)
        for index, part in filled.items():
            values[index] = part.values
        joined[name] = Variable(values.reshape(shape + shapes[0]), len(shape) + first.cells)
    return joined


def _tensor_values(node: Any) -> Any:
    """Widen the types of torch that NumPy lacks, and leave anything but a tensor as it is."""
    kind = str(getattr(node, "dtype", ""))
    widen = {"torch.bfloat16": "float", "torch.complex32": "cfloat"}.get(kind)
    return to_host(getattr(node, widen)() if widen else node)


def _read_numpy(file: io.BytesIO) -> Any:
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return _complex_of_records(loaded)
    arrays = dict.fromkeys(loaded, Variable(np.empty(()), fault="it is pickled, and never loaded"))
    for name in loaded:
        with suppress(ValueError):  # It is pickled, as settings saved beside the channels are.
            arrays[name] = _complex_of_records(np.asarray(loaded[name]))
    return arrays


def _read_matlab(file: io.BytesIO) -> Any:
    import scipy.io

    try:
        loaded = scipy.io.loadmat(file)
    except NotImplementedError:  # SciPy's way of saying v7.3, which is HDF5.
        return _read_hdf5(file)
    return {name: value for name, value in loaded.items() if not name.startswith("__")}


def _read_hdf5(file: io.BytesIO) -> Any:
    import h5py

    is_matlab = file.getvalue().startswith(b"MATLAB")

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Group):  # MATLAB keeps the contents of cells under #refs#.
            return {name: read(member) for name, member in node.items() if name[0] != "#"}
        if not isinstance(node, h5py.Dataset) or node.attrs.get("MATLAB_class") == b"char":
            return None
        if node.attrs.get("MATLAB_empty") or not node.size:
            return np.empty(0)
        if node.size > MAX_ENTRIES:  # Refused if it is chosen, so only its shape matters.
            return np.broadcast_to(0.0, node.shape)
        values = _complex_of_records(np.asarray(node[()]))
        if h5py.check_ref_dtype(node.dtype):
            for index, reference in np.ndenumerate(values):
                values[index] = read(tree[reference]) if reference else None
        return values.T if is_matlab else values  # HDF5 lists MATLAB's axes backwards.

    with h5py.File(file) as tree:
        return read(tree)


def _complex_of_records(values: NDArray[Any]) -> Any:
    fields = values.dtype.names or ()
    if [field.lower() for field in fields] in (["real", "imag"], ["re", "im"], ["r", "i"]):
        return np.asarray(values[fields[0]] + 1j * values[fields[1]])
    return values


def _read_torch(file: io.BytesIO) -> Any:
    import torch

    return torch.load(file, map_location="cpu", weights_only=True)


def _read_text(file: io.BytesIO) -> Variable:
    values, names = read_table(file.getvalue().decode("utf-8-sig", "replace"))
    return Variable(values, names=names)


_READERS: dict[str, Callable[[io.BytesIO], Any]] = {
    **dict.fromkeys(["npy", "npz"], _read_numpy),
    "mat": _read_matlab,
    **dict.fromkeys(["h5", "hdf5"], _read_hdf5),
    **dict.fromkeys(["pt", "pth"], _read_torch),
    **dict.fromkeys(["csv", "tsv", "txt"], _read_text),
}
