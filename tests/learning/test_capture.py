"""As much of the GPU path as a CPU can run. tests/gpu holds the rest."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mimo.kernels.devices import fitting
from mimo.learning.gradient import GpuGradient, gradient
from mimo.learning.least_squares import zero_forcing_error
from mimo.learning.networks.detnet import DetNet
from mimo.learning.networks.detnet_architecture import Architecture
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.batches import Batch, Batches
from mimo.link.spec import Link
from mimo.studies.training.own import own_network
from tests.learning.own_networks import FILE

LINK = Link(2, 4, "16qam")


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it repeats recorded operations on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.precisions = [], set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        self.precisions.add(torch.backends.cuda.matmul.fp32_precision)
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
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", Mock())
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", Mock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    return tape


def assert_trains_as_on_a_cpu(preset):
    assert_steps_as_on_a_cpu(TrainingSpec.of(f"detnet-{preset}", LINK, layers=3, batch=32))


def assert_steps_as_on_a_cpu(spec):
    eager, captured = Trainer(spec), Trainer(spec)
    captured._prepare_for_gpu()
    for _ in range(5):
        expected, found = eager.next_gradient(), captured.next_gradient()
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
        eager.update(expected[:-1])
        captured.update(found[:-1])


@pytest.mark.parametrize(("preset", "precision"), [("lecture", "tf32"), ("shared", "none")])
def test_a_replayed_step_sees_new_batches_and_new_weights(tape, preset, precision, caplog):
    assert_trains_as_on_a_cpu(preset)
    assert (tape.precisions, caplog.text) == ({precision}, "")
    assert torch.get_float32_matmul_precision() == "highest"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


@pytest.mark.parametrize("preset", ["lecture", "shared"])
@pytest.mark.parametrize("chosen", ["ieee", "tf32"])
@pytest.mark.parametrize(
    "switch", [torch.backends, torch.backends.cuda.matmul], ids=["all", "cuda"]
)
def test_a_users_own_precision_is_kept(tape, switch, chosen, preset):
    switch.fp32_precision = chosen
    try:
        assert_trains_as_on_a_cpu(preset)
        assert tape.precisions == {torch.backends.cuda.matmul.fp32_precision} == {chosen}
    finally:
        switch.fp32_precision = "none"


@pytest.mark.parametrize(
    ("name", "is_captured"),
    [("Logits", True), ("Llrs", True), ("Complex", True), ("Annealed", False), ("Dithered", False)],
)
def test_a_users_network_is_captured_unless_python_changes_its_steps(tape, name, is_captured):
    assert_steps_as_on_a_cpu(TrainingSpec.of_own(*own_network(f"{FILE}:{name}"), LINK, batch=32))
    assert bool(tape.calls) == is_captured


def test_a_failed_capture_leaves_eager_steps_and_one_notice(tape, monkeypatch, caplog):
    failure = RuntimeError("CUDA error: operation not permitted when stream is capturing")
    monkeypatch.setattr(torch.cuda, "graph", Mock(side_effect=failure))
    assert_trains_as_on_a_cpu("lecture")
    (notice,) = caplog.messages
    assert "Capturing a CUDA graph failed" in notice
    assert "operation not permitted" in notice


def test_without_a_c_compiler_the_uncompiled_step_is_captured(tape, monkeypatch, caplog, tmp_path):
    from torch._inductor import config

    monkeypatch.setattr("mimo.learning.trainer.WORTH_COMPILING", 0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with config.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        assert_trains_as_on_a_cpu("shared")
    (notice,) = [text for text in caplog.messages if "training is slower" in text]
    assert "Compiling the network failed" in notice
    assert "C++ compiler" in notice  # In torch's own words.
    assert tape.calls


def test_a_step_that_fails_eagerly_too_is_not_blamed_on_the_graph(tape, caplog):
    network = Mock(by_layer=Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    with pytest.raises(torch.OutOfMemoryError):
        GpuGradient(network, compiled=True, tensor_cores=True)(*torch.ones(5, 2))
    assert not caplog.messages


def test_a_batch_too_large_for_the_free_memory_is_cut_into_pieces(tape, monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Tape)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (50_000, 8 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 30_000)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 10_000)
    monkeypatch.setattr("mimo.learning.trainer.fitting", lambda _, *size: fitting("cuda", *size))
    spec = TrainingSpec.of("detnet-shared", LINK, layers=3, batch=32)
    eager, captured = Trainer(spec), Trainer(spec)
    captured._prepare_for_gpu()

    assert captured._piece == 70_000 // (16 * (3 * 4 * 18 + 4 * 4 * 8)) == 12
    eager._piece = 12
    for _ in range(2):  # Pieces of 11, 11 and 10 need two graphs.
        torch.testing.assert_close(captured.next_gradient(), eager.next_gradient())
        captured.step = eager.step = 1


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
