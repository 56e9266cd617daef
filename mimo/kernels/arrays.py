"""Code that is written once and runs on NumPy arrays and on torch tensors alike."""

import sys
from typing import Any

import numpy as np

type Array = Any  # A NumPy array or a torch tensor.


def namespace(array: Array) -> Any:
    """Return `numpy` or `torch`, whichever made `array`, without ever importing torch."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def like(values: Any, array: Array) -> Array:
    """Convert `values` to the library, type and device of `array`."""
    return namespace(array).asarray(values, dtype=array.dtype, device=array.device)


def to_host(array: Array) -> Any:
    """Return the values as a NumPy array, waiting for the device if they are on one."""
    return array.numpy(force=True) if hasattr(array, "detach") else array


def wait_for(array: Array) -> Array:
    """Return `array` once its GPU, if it is on one, has computed it. Clocks need this."""
    if getattr(array, "is_cuda", False):
        namespace(array).cuda.synchronize(array.device)
    return array
