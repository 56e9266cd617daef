"""Whether work runs on a GPU. A local one is used unasked if it works, a cluster's with --gpu."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable

from mimo.batch.placement import Placement
from mimo.errors import RunError, SpecError

TRIAL_BYTES = 256 << 20  # A card with less to spare has no room for a worker's CUDA context.
# An error that has crossed from a worker is only text.
_OF_THE_GPU = re.compile(r"cuda|cublas|cusolver|cudnn|nccl|\bgpus?\b", re.IGNORECASE)

log = logging.getLogger(__name__)


def local_gpus() -> int:
    """Ask torch, but only where NVIDIA's driver is there: importing it takes seconds."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def try_kernels(device: str = "cuda") -> None:
    """Use each CUDA library that we need. Torch calls a card available even if it has none."""
    import torch

    torch.zeros(TRIAL_BYTES, dtype=torch.uint8, device=device)
    identity = torch.eye(8, device=device).expand(4, 8, 8)
    torch.linalg.cholesky(identity @ identity).sum().item()
    torch.cuda.empty_cache()


def uses_gpu(asked: bool | None, placement: Placement, count: int = 1) -> bool:
    """Decide from --gpu, --no-gpu or neither (None), for work that needs `count` cards."""
    if placement.address or asked is False:
        return bool(asked)
    present = local_gpus()
    if asked and present < count:
        raise SpecError(
            f"--gpu was given for {count} worker{'s' * (count > 1)}, but torch sees "
            f"{'only ' + str(present) if present else 'no'} GPU{'s' * (present > 1)} on this "
            "machine. Drop it, or join a cluster with --address."
        )
    return present >= count and works_on_gpu(try_kernels, "Torch", asked)


def works_on_gpu(trial: Callable[[], object], subject: str, asked: bool | None) -> bool:
    """Run a short trial on the GPU. If it fails say so, as an error if --gpu was given."""
    try:
        trial()
    except Exception as error:
        _leave_gpu(subject, error, asked)
        return False
    return True


def or_on_cpu[T](work: Callable[[bool], T], on_gpu: bool, subject: str, asked: bool | None) -> T:
    """Call `work(on_gpu)`. If the GPU fails under it, `work(False)` goes on from what is stored."""
    if on_gpu:
        try:
            return work(True)
        except Exception as error:
            if not gpu_failure(error) or (asked and isinstance(error, RunError | SpecError)):
                raise
            _leave_gpu(subject, error, asked)
    return work(False)


def gpu_failure(error: Exception) -> str:
    """Return the line of an error that blames the GPU, or nothing if it has another cause."""
    lines = [*str(error).splitlines(), *getattr(error, "__notes__", ())]
    # The indented lines of a traceback quote source code.
    blaming = (line for line in lines if _OF_THE_GPU.search(line) and not line.startswith("  "))
    return next(blaming, "")


def _leave_gpu(subject: str, error: Exception, asked: bool | None) -> None:
    reason = f"{type(error).__name__}: {error}".splitlines()[0]
    if isinstance(error, RunError):  # Its first line only names the task.
        reason = gpu_failure(error) or reason
    problem = f"{subject} failed on the GPU ({reason.rstrip('.'):.300})."
    if asked:
        raise RunError(f"{problem} Drop --gpu to go on with the CPU.") from error
    log.warning("%s Going on with the CPU; --no-gpu skips this attempt.", problem)
