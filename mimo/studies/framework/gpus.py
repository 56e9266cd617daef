"""Whether work runs on a GPU: a local one is used unasked, a cluster's only with --gpu."""

import ctypes
import sys

from mimo.batch.placement import Placement
from mimo.errors import SpecError


def has_local_gpu() -> bool:
    """Ask torch, but only where NVIDIA's driver is there: importing it takes seconds."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def uses_gpu(asked: bool | None, placement: Placement) -> bool:
    """Decide from --gpu, --no-gpu or neither (None)."""
    if placement.address or asked is False:
        return bool(asked)
    present = has_local_gpu()
    if asked and not present:
        raise SpecError(
            "--gpu was given, but torch sees no GPU on this machine. Drop it, or join a cluster "
            "that has one with --address."
        )
    return present
