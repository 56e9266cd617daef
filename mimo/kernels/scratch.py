"""Working memory for kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH


@kernel
def scratch(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros of shape (*shape, WIDTH) that start on a cache line.

    Numba's own arrays may start halfway along one, which doubles the cost of every access.
    """
    size = WIDTH
    for length in shape:
        size *= length
    memory = np.zeros(size + 16, dtype)
    start = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[start : start + size].reshape((*shape, WIDTH))
