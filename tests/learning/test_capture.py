"""As much of the GPU path as a CPU can run. tests/gpu holds the rest."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mimo.learning.gradient import CapturedGradient, gradient, zero_forcing_error
from mimo.learning.networks.detnet import DetNet
from mimo.learning.networks.detnet_architecture import Architecture
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.batches import Batch, Batches
from mimo.link.spec import Link

LINK = Link(2, 4, "16qam")


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it repeats recorded operations on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.precisions = [], set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        self.precisions.add(torch.get_float32_matmul_precision())
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def tape(monkeypatch):
    @contextmanager
    def recording(graph, **_):
        with graph:
            yield

    tape = Tape()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: tape)
    monkeypatch.setattr(torch.cuda, "graph", recording)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    return tape


@pytest.mark.parametrize(("preset", "precision"), [("lecture", "high"), ("shared", "highest")])
def test_a_replayed_step_sees_new_batches_and_new_weights(tape, preset, precision):
    spec = TrainingSpec.of(f"detnet-{preset}", LINK, layers=3, batch=32)
    eager, captured = Trainer(spec), Trainer(spec)
    captured._gradient = CapturedGradient(captured._gradient, spec.listing.large)

    for _ in range(5):
        expected, found = eager.next_gradient(), captured.next_gradient()
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
        eager.update(expected[:-1])
        captured.update(found[:-1])

    assert tape.precisions == {precision}
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize("tied", [True, False])
def test_the_step_reads_no_value_on_the_host(tied):
    """Tensors on the device `meta` have no values to read, and refuse to mix with the CPU's."""
    drawn = Batches(LINK).draw(torch.full((8,), 10.0))
    batch = Batch(*(each.to("meta") for each in drawn))
    network = DetNet(Architecture(4, levels=4, layers=3, tied=tied)).to("meta")

    total = gradient(
        network,
        network.by_layer,
        batch.gram,
        batch.matched,
        batch.noise_variance,
        batch.sent,
        zero_forcing_error(batch),
    )

    assert total.shape == (network.architecture.parameters + 1,)


def test_the_layer_compiles_whole_and_never_again_after_one_pass():
    """A compilation during the capture would break it."""
    network = DetNet(Architecture(4, levels=4, layers=4, residual=0.5, tied=False))
    batch = Batches(LINK).draw(torch.full((8,), 10.0), torch.Generator().manual_seed(0))
    inputs = batch.gram, batch.matched, batch.noise_variance, batch.sent, batch.noise_variance
    compiled = network.compiled("aot_eager")

    # Two versions serve all layers: the first one's x and v need no gradient.
    with torch._dynamo.config.patch(recompile_limit=2):
        gradient(network, compiled, *inputs)
        with torch.compiler.set_stance("fail_on_recompile"):
            found = gradient(network, compiled, *inputs)
        with torch.no_grad():  # Another network starts its own count.
            network.compiled("eager")(batch.gram[:4], batch.matched[:4])

    torch.testing.assert_close(found, gradient(network, network.by_layer, *inputs))
