"""From a user's file or array, and the flags that describe it, to a `ChannelSet`."""

import logging
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.link.channels.channel_set import ChannelSet, Normalize
from mimo.studies.detection import channel_axes as axis_names
from mimo.studies.detection.channel_formats import (
    MAX_ENTRIES,
    Variable,
    as_variable,
    read_variables,
    suffix_of,
)
from mimo.studies.detection.channel_layouts import (
    complex_of_blocks,
    may_be_blocks_by_chance,
    without_zeros,
)

log = logging.getLogger(__name__)


def read_channels(
    source: Any,
    axes: str | None = None,
    variable: str | None = None,
    tx: int | None = None,
    rx: int | None = None,
    normalize: Normalize = "ensemble",
    *,
    again: bool = False,
) -> ChannelSet:
    """Read channel matrices, and refuse whatever could be read in two ways.

    Args:
        source: A path, a URI or an array.
        axes: A name for each axis, as NumPy or MATLAB shows them. It may be left out when `tx` and
            `rx` fit the shape in only one way.
        variable: The array in the file, or two that hold real and imaginary parts: "re,im".
        again: The file is read as a model recorded it, and the caller will compare the digest.

    Example:
        >>> channels = read_channels(np.ones((8, 2, 100)), tx=2, rx=8)
        >>> channels.matrices.shape, channels.origin["axes"]
        ((100, 8, 2), 'rx,tx,batch')
    """
    origin: dict[str, Any] = {}
    if isinstance(source, str | os.PathLike):
        path, subject = os.fspath(source), f"'{source}'"
        found = _choose(read_variables(path), variable, subject)
        origin["path"] = path if "://" in path else str(Path(path).expanduser().resolve())
        origin["variable"] = variable
    else:
        found, subject = as_variable(source), "The array of channels"
    _require_numbers(found, subject)
    subject += f" has shape {found.values.shape}"
    is_named = bool(axes or found.names)
    if is_named:
        is_matlab = suffix_of(origin.get("path", "")) == "mat"
        array, names = _named(found, axes, {"rx": rx, "tx": tx}, is_matlab, subject)
    else:
        array, names = _inferred(found, tx, rx, subject)
    counting = [axis for axis in axis_names.counting_axes(names) if array.shape[axis] > 1]
    cut = axis_names.draws_axis(names, array.shape)
    # The sizes say which axes are antennas, but not what the others are.
    is_unclear = len(counting) > 1 and not is_named
    if not again:
        unknown = [a for a in counting if not (is_named and axis_names.role_of(names[a]))]
        if len(counting) > 1:
            unknown = [a for a in unknown if a != cut or not is_named]
        else:
            unknown = [a for a in unknown if axis_names.keeps_falling(array, a)]
        _refuse_paths(array, unknown, found.cells, subject)

    matrices, kept, notes = _matrices(array, names, tx, rx, subject)
    origin |= {"axes": ",".join(names), "notes": notes}
    draws = np.arange(len(kept))
    if cut is not None and len(counting) > 1:
        origin["cut"] = f"axis {cut + 1}, {names[cut]}"
        faster = math.prod(array.shape[axis] for axis in counting[counting.index(cut) + 1 :])
        draws = draws // faster % array.shape[cut]
    if not again:
        for note in notes:
            log.warning(note)
    return ChannelSet.of(matrices, normalize, **origin).split_by(
        None if is_unclear else draws[kept]
    )


def _choose(variables: dict[str, Variable], variable: str | None, subject: str) -> Variable:
    listing = ", ".join(
        f"{name or 'one array'} {found.values.shape}" for name, found in variables.items()
    )
    if variable is None:
        # Scalars and lists saved beside the channels, such as a frequency, are no candidates.
        candidates = [
            found
            for found in variables.values()
            if len(variables) == 1 or (found.is_numeric and found.values.squeeze().ndim >= 2)
        ]
        if any(found.values.dtype.kind == "c" and not found.cells for found in candidates):
            # Nor, beside a complex array, are cells of real numbers, such as users' positions.
            candidates = [c for c in candidates if c.values.dtype.kind == "c" or not c.cells]
        if len(candidates) != 1:
            raise SpecError(
                f"{subject} holds {listing or 'no numbers'}. Name one array with --variable, or "
                "real and imaginary parts as in --variable re,im."
            )
        return candidates[0]
    names = [name.strip(" /").replace("/", ".") for name in variable.split(",", 1)]
    by_name = {name.replace("/", "."): found for name, found in variables.items()}
    for name in names:
        if name not in by_name:
            raise SpecError(f"{subject} has no variable '{name}'. It holds {listing}.")
        _require_numbers(by_name[name], subject)
    if len(names) == 1:
        return by_name[names[0]]
    real, imaginary = (by_name[name].values for name in names)
    if real.shape != imaginary.shape or "c" in (real.dtype.kind, imaginary.dtype.kind):
        raise SpecError(
            f"--variable {variable} must name real and imaginary parts: two real arrays of "
            f"one shape. {subject} holds {listing}."
        )
    return by_name[names[0]]._replace(values=real + 1j * imaginary)


def _require_numbers(found: Variable, subject: str) -> None:
    array = found.values
    if found.fault:
        raise SpecError(f"{subject} is no plain array: {found.fault}. Stack equal matrices.")
    if not found.is_numeric or array.ndim == 0 or array.size == 0:
        raise SpecError(
            f"{subject} holds {array.dtype} values of shape {array.shape}, but channels are "
            "numbers with an rx axis and a tx axis."
        )
    if array.size > MAX_ENTRIES:
        raise SpecError(f"{subject} has {array.size:,} entries. Keep at most {MAX_ENTRIES:,}.")


def _named(
    found: Variable, axes: str | None, sizes: dict[str, int | None], is_matlab: bool, subject: str
) -> tuple[NDArray[Any], list[str]]:
    """Return the array with one axis for each of the user's names."""
    array, own = found.values, axis_names.split_axes(",".join(found.names))
    names = axis_names.split_axes(axes) if axes else own
    if own and names != own:
        raise SpecError(f"{subject}, and its header names the axes {','.join(own)}. Drop --axes.")
    if found.cells:
        array, names = _place_cells(array, found.cells, names, subject)
    # MATLAB drops last axes of length 1. Elsewhere a missing axis is more likely a mistake.
    missing = names[array.ndim :]
    if is_matlab or all(sizes.get(name) == 1 for name in missing):
        array = array.reshape(array.shape + (1,) * len(missing))
    axis_names.check_axes(names, array, subject)
    return array, names


def _place_cells(
    array: NDArray[Any], cells: int, names: list[str], subject: str
) -> tuple[NDArray[Any], list[str]]:
    """Accept the names of one cell's axes, with those of the cells before, after or left out."""
    if len(names) == array.ndim - cells and cells == 1:
        _refuse_pair(array, names, subject)
        return array, ["batch", *names]
    if len(names) >= array.ndim:
        first, last = ({"rx", "tx"} <= set(rest) for rest in (names[cells:], names[:-cells]))
        if first and (not last or "batch" in names[:cells]):
            return array, names
        if last and (not first or "batch" in names[-cells:]):
            return np.moveaxis(array, range(cells), range(-cells, 0)), names
    raise SpecError(
        f"{subject}: {array.shape[:cells]} cells that each hold {array.shape[cells:]}. In --axes, "
        "name the cells' axes first, with 'batch' for the one that counts draws, and then the "
        "axes of one cell."
    )


def _refuse_pair(array: NDArray[Any], names: list[str], subject: str) -> None:
    """Two real cells may be two draws, or the real and imaginary parts of the same ones."""
    if len(array) == 2 and array.dtype.kind != "c" and "complex" not in names:
        axes = ",".join(names)
        raise SpecError(
            f"{subject}: two real arrays. Give --axes complex,{axes} if they are real and "
            f"imaginary parts, or else --axes batch,{axes}."
        )


def _inferred(
    found: Variable, tx: int | None, rx: int | None, subject: str
) -> tuple[NDArray[Any], list[str]]:
    """Name the axes by their sizes, if only one way fits."""
    array, cells = found.values, found.cells

    def padded(names: list[str]) -> NDArray[Any]:
        return array.reshape(array.shape + (1,) * (len(names) - array.ndim))

    fits = []
    if tx and rx:
        # The flags may count the antennas as stored, or without those that are always zero.
        everywhere = set(range(array.ndim))
        live = [int(array.any(tuple(everywhere - {a})).sum()) for a in range(array.ndim)]
        fits = axis_names.fitting_axes(array.shape, cells, rx, tx)
        fits = fits or axis_names.fitting_axes(live, cells, rx, tx)
        doubled = axis_names.fitting_axes(array.shape, cells, 2 * rx, 2 * tx)
        fits += [
            names
            for names in (doubled if array.dtype.kind != "c" else [])
            if complex_of_blocks(axis_names.arrange(array, names)) is not None
        ]
        if not fits:
            raise SpecError(f"{subject}, which has no axes of rx={rx} and tx={tx}. Correct them.")
    # In a real array, a further axis of 2 could hold the real and imaginary parts.
    split = array.dtype.kind != "c" and any(
        (name, size) == ("batch", 2)
        for names in fits or [["batch"] * array.ndim * (array.ndim > 2)]
        for name, size in list(zip(names, array.shape, strict=False))[cells:]
    )
    if len(fits) == 1 and not split:
        if cells == 1:
            _refuse_pair(array, fits[0][1:], subject)
        return padded(fits[0]), fits[0]
    others = ["batch"] * (array.ndim - 2)
    usual = [[*others, "rx", "tx"], ["rx", "tx", *others] if others else ["tx", "rx"]]
    choices = " or ".join(",".join(names) for names in (fits[:3] if len(fits) > 1 else usual))
    raise SpecError(
        f"{subject}, and the order of its axes is ambiguous. Name them with --axes, such as "
        f"{choices}." + (" Call an axis of real and imaginary parts 'complex'." if split else "")
    )


def _refuse_paths(array: NDArray[Any], axes: list[int], cells: int, subject: str) -> None:
    for axis in axes:
        if axis >= cells and axis_names.falls_like_paths(array, axis):
            raise SpecError(
                f"{subject}, and its power falls along axis {axis + 1}, as that of an impulse "
                "response does. In --axes, call that axis 'path' to sum it, or else name what it "
                "counts, such as 'user' or 'subcarrier'."
            )


def _matrices(
    array: NDArray[Any], names: list[str], tx: int | None, rx: int | None, subject: str
) -> tuple[NDArray[Any], NDArray[np.bool_], list[str]]:
    """Return the channels, which of the stored matrices they are, and what was done to them."""
    matrices, notes = axis_names.arrange(array, names), []
    stored = matrices.shape[1:]
    paths = [
        n for name, n in zip(names, array.shape, strict=True) if axis_names.role_of(name) == "path"
    ]
    if paths:
        notes.append(f"Summed {math.prod(paths):,} paths or taps into one flat channel.")
    joined = complex_of_blocks(matrices)
    if joined is not None and may_be_blocks_by_chance(matrices):
        if not (tx or rx):
            raise SpecError(
                f"{subject}. It may be a real channel, or a complex one in the real block form. "
                f"Give --tx {stored[1]} for the first, or --tx {stored[1] // 2} for the second."
            )
        if rx == stored[0] or tx == stored[1]:
            joined = None
    if joined is not None:
        matrices = joined
        notes.append(
            f"Read the real block form, {stored[0]} by {stored[1]}, as complex channels with "
            f"rx={joined.shape[1]} and tx={joined.shape[2]}."
        )
    padded = matrices.shape[1:]
    matrices, kept, left_out = without_zeros(matrices)
    for axis, (name, wanted) in enumerate([("rx", rx), ("tx", tx)]):
        if wanted not in (None, stored[axis], padded[axis], found := matrices.shape[1 + axis]):
            raise SpecError(
                f"{subject}, so --axes {','.join(names)} gives {name}={found}, not {wanted}. "
                f"Correct --axes, or drop --{name}."
            )
    return matrices, kept, notes + left_out
