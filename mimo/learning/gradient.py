"""A network's loss and its gradient: eager on a CPU, compiled and captured on a GPU."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor

from mimo.learning.network import Estimate, Network

WARM_UP_STEPS = 3

Gradient = Callable[..., Tensor]

log = logging.getLogger(__name__)


def trainable(network: Network) -> list[Tensor]:
    return [each for each in network.parameters() if each.requires_grad]


def as_reals(values: Tensor) -> Tensor:
    """View complex numbers as pairs of real ones."""
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def gradient(network: Network, by_layer: Estimate, *inputs: Tensor) -> Tensor:
    """Return the gradient of all trainable parameters as one vector, with the loss as a last entry.

    Args:
        by_layer: The network's method of that name, or its compiled form.
        inputs: The arguments of `by_layer`, the levels sent and the loss's normalizer.
    """
    loss = network.layer_losses(by_layer(*inputs[:-2]), *inputs[-2:]).sum()
    parts = torch.autograd.grad(loss, trainable(network), materialize_grads=True)
    return torch.cat([as_reals(part).flatten() for part in (*parts, loss.detach())])


class GpuGradient:
    """`gradient` on a GPU: compiled and captured where that works, and otherwise eager.

    Args:
        compiled: Whether to try compiling, which needs Triton, a C compiler and Python's headers.
        tensor_cores: Whether to use TF32, if the user has not chosen a precision.
    """

    def __init__(self, network: Network, compiled: bool, tensor_cores: bool) -> None:
        self._network, self._compiled, self._tensor_cores = network, compiled, tensor_cores
        self._by_size: dict[int, Gradient] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        if (size := len(inputs[0])) not in self._by_size:
            with _tensor_cores() if self._tensor_cores else nullcontext():
                self._by_size[size] = self._prepare([each.clone() for each in inputs])
        return self._by_size[size](*inputs)

    def _prepare(self, inputs: list[Tensor]) -> Gradient:
        step = eager = partial(gradient, self._network, self._network.by_layer)
        eager(*inputs)  # If even this fails, the fault is not the compiler's or the graph's.
        if not self._network.capturable:
            return eager
        if self._compiled:
            with _optional("Compiling the network", "It needs a C compiler and Python's headers."):
                compiled = partial(gradient, self._network, self._network.compiled())
                compiled(*inputs)
                step = compiled
        with _optional("Capturing a CUDA graph", "Each kernel is launched on its own."):
            return _captured(step, inputs)
        return eager


def _captured(step: Gradient, inputs: list[Tensor]) -> Gradient:
    """Record a step as a CUDA graph: launching its kernels costs more than running them.

    Each replay overwrites the same result. The graph reads the weights where they lie, so they
    must be updated in place. Draws, the factorisation, the all-reduce and Adam stay outside: they
    are a few dozen launches, which the host issues while the graph runs.
    """
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    # Around the capture as well, since one that fails does not go back to the stream before it.
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):  # Autotuning and cuBLAS's set-up cannot be captured.
            step(*inputs)
        with _refusing_to_wait():  # A capture that fails midway can spoil torch's generator.
            step(*inputs)
        # NCCL's watchdog thread polls events, which the default mode would count as an error.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = step(*inputs)

    def replay(*fresh: Tensor) -> Tensor:
        for fixed, each in zip(inputs, fresh, strict=True):
            fixed.copy_(each)
        graph.replay()
        return result

    return replay


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Make an error of whatever waits for the device, such as `item` or `linalg.solve`."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # Torch calls this switch a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _optional(speed_up: str, remark: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        log.warning("%s failed (%s), so training is slower. %s", speed_up, reason, remark)


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """A graph keeps the kernels that it recorded, so TF32 need not outlast the capture."""
    matmul = torch.backends.cuda.matmul
    if matmul.fp32_precision != "none":  # The user's choice, through torch's old or new switch.
        yield
        return
    matmul.allow_tf32 = True  # This sets both. Torch's compiler raises an error if they disagree.
    try:
        yield
    finally:
        matmul.allow_tf32, matmul.fp32_precision = False, "none"
