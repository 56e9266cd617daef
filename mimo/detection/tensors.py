"""Running detectors that are written in torch: trained networks and some plug-ins."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from mimo.detection.detector import Decide, Decision
from mimo.detection.reception import Reception


def on_device(device: str | None) -> AbstractContextManager[Any]:
    """Put new tensors on `device`, so that a network with a bare `torch.eye(n)` runs on a GPU."""
    return torch.device(device) if device else nullcontext()


@contextmanager
def repeatable(device: str | None = None) -> Iterator[None]:
    """Use one thread, as a Ray task does, because another number of threads may round otherwise."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), on_device(device):
            yield
    finally:
        torch.set_num_threads(threads)


def single_precision(device: str | None) -> Callable[[Any], torch.Tensor]:
    """Return a function that makes float32 or complex64 tensors on a device."""

    def convert(values: Any) -> torch.Tensor:
        is_complex = isinstance(values, np.ndarray) and values.dtype.kind == "c"
        dtype = torch.complex64 if is_complex else torch.float32
        return torch.as_tensor(values).to(device or "cpu", dtype)

    return convert


def on_products(
    network: Callable[..., torch.Tensor], device: str | None
) -> Callable[[Reception], torch.Tensor]:
    """Adapt `network(gram, matched, noise_variance)`, which has the batch axis first.

    It gets transposed views, since it too is fastest with the batch axis last in memory.
    """
    convert = single_precision(device)

    def call(reception: Reception) -> torch.Tensor:
        gram = reception.gram()
        with repeatable():
            turned = convert(gram).permute(2, 0, 1)
            return network(
                turned, convert(reception.matched().T), convert(reception.noise_variance)
            )

    return call


def network_detector(network: Callable[..., torch.Tensor], device: str | None) -> Decide:
    """Make a detector of such a network that returns estimates, shape (batch, K)."""
    call = on_products(network, device)
    return lambda reception: Decision(call(reception).T)
