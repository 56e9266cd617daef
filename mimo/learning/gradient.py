"""A network's loss and its gradient: eager on a CPU, compiled and captured on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from mimo.learning.network import Estimate, Network
from mimo.link.batches import Batch

# Where H'H is singular, this leaves zero forcing's error in the directions that H does pass. On the
# notebook's link it moves that error by about 0.1%.
RIDGE = 1e-4
WARM_UP_STEPS = 3

Gradient = Callable[..., Tensor]


def zero_forcing_error(batch: Batch) -> Tensor:
    """Return |x - x_zf|^2 / K, shape (batch,), without waiting for the device."""
    gram = batch.gram.clone()
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += RIDGE * diagonal.mean(1, keepdim=True).clamp(min=1)
    # Solving for the error itself keeps the ridge's bias away from high SNRs.
    residue = batch.matched - (batch.gram * batch.sent[:, None]).sum(2)
    lower = torch.linalg.cholesky_ex(gram).L
    half = torch.linalg.solve_triangular(lower, residue[..., None], upper=False)
    error: Tensor = torch.linalg.solve_triangular(lower.mT, half, upper=True)
    # With one or two unknowns the reciprocal would otherwise have no finite mean.
    return error.square().mean((1, 2)).maximum(batch.noise_variance / 10)


def gradient(network: Network, by_layer: Estimate, *inputs: Tensor) -> Tensor:
    """Return the gradient of all parameters as one vector, with the loss as a last entry.

    Args:
        by_layer: The network's method of that name, or its compiled form.
        inputs: H'H, H'y, the noise variance, the levels sent and the loss's normalizer.
    """
    loss = network.layer_losses(by_layer(*inputs[:3]), *inputs[3:]).sum()
    parts = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in (*parts, loss.detach())])


class CapturedGradient:
    """`gradient` on a GPU, where launching its thousands of kernels costs more than running them.

    The first call records the forward and backward pass as a CUDA graph. Later calls must have the
    same shapes, and overwrite the same result. The graph reads the weights where they lie, so they
    must be updated in place. Draws, the factorisation, the all-reduce and Adam stay outside: they
    are a few dozen launches, which the host issues while the graph runs.
    """

    def __init__(self, gradient: Gradient, tensor_cores: bool) -> None:
        self._gradient, self._precision = gradient, "high" if tensor_cores else "highest"
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._inputs:
            self._inputs = [each.clone() for each in inputs]
            self._result = self._capture()
        for fixed, fresh in zip(self._inputs, inputs, strict=True):
            fixed.copy_(fresh)
        self._graph.replay()
        return self._result

    def _capture(self) -> Tensor:
        # Compiling, autotuning and cuBLAS's set-up may not happen during a capture, so they happen
        # first: on the same stream, and at the same precision, whose change would recompile.
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream())
        with _matmul_precision(self._precision):
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_STEPS):
                    self._gradient(*self._inputs)
            torch.cuda.current_stream().wait_stream(stream)
            # NCCL's watchdog thread polls events, which the default mode would count as an error.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                return self._gradient(*self._inputs)


@contextmanager
def _matmul_precision(precision: str) -> Iterator[None]:
    """A graph keeps the kernels that it recorded, so TF32 need not outlast the capture."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
