"""Reading users' arrays and tensors, and answering in kind."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import Array, namespace, to_host


def read_numbers(name: str, given: Any, kinds: str = "iufc") -> NDArray[Any]:
    """Return an argument as an array on the host, if its `dtype.kind` is one of `kinds`."""
    if hasattr(given, "detach") and given.is_floating_point() and given.element_size() < 4:
        given = given.float()  # NumPy has no bfloat16, which a network gives under autocast.
    try:
        values = np.asarray(to_host(given))
    except (TypeError, ValueError, RuntimeError) as error:
        raise SpecError(f"{name} cannot be read as an array: {error}") from None
    if values.dtype.kind not in kinds:
        numbers = "numbers" if "c" in kinds else "real numbers"
        raise SpecError(f"{name} must be an array or a tensor of {numbers}, not {given!r:.60}.")
    return values


def read_finite(name: str, given: Any) -> NDArray[Any]:
    values = read_numbers(name, given)
    refuse(~np.isfinite(values), f"{name} holds NaN or infinity")
    return values


def read_variance(given: Any) -> NDArray[Any]:
    values = read_finite("noise_variance", given)
    if values.imag.any() or (values.real < 0).any():
        raise SpecError("noise_variance must be real and not negative. It is E|n|^2, not dB.")
    return values.real


def read_bits(given: Any) -> NDArray[np.uint8]:
    values = read_numbers("bits", given, "biuf")
    refuse((values != 0) & (values != 1), "bits holds something other than 0 and 1")
    return values.astype(np.uint8)


def read_llrs(name: str, given: Any) -> NDArray[np.float32]:
    values = read_numbers(name, given, "iuf")
    refuse(np.isnan(values), f"{name} holds NaN", " Give 0 for a bit of which nothing is known.")
    with np.errstate(over="ignore"):  # An infinite LLR is a certain bit.
        return values.astype(np.float32, copy=False)


def refuse(wrong: NDArray[np.bool_], problem: str, advice: str = "") -> None:
    """Raise an error that names the first wrong entry, if there is one."""
    if wrong.any():
        first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise SpecError(f"{problem}{f', first at index {first}' if first else ''}.{advice}")


def in_kind(result: NDArray[Any], *given: Any) -> Array:
    """Return the result as it is or, if an argument was a tensor, as a tensor on its device."""
    tensor = next((each for each in given if hasattr(each, "detach")), None)
    return result if tensor is None else namespace(tensor).as_tensor(result, device=tensor.device)
