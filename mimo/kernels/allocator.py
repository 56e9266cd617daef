"""Keeping the C library from returning each batch's memory to the system."""

import numpy as np


def keep_freed_memory() -> None:
    """Free one large block, which teaches glibc to keep freed memory of up to that size.

    Faulting each batch's arrays in again would cost a fifth to a half of the time.
    """
    np.empty(30 * 2**20, np.uint8)
