"""The one training loop, of any network, for one process or each worker of a process group."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mimo.errors import RunError
from mimo.kernels.allocator import keep_freed_memory
from mimo.kernels.devices import fitting
from mimo.learning.gradient import GpuGradient, Gradient, gradient, zero_forcing_error
from mimo.learning.model import Floats, Model
from mimo.learning.spec import TrainingSpec
from mimo.link.batches import Batches
from mimo.stats.draws import block_key

MOST_LOGGED_INTERVALS = 20
LEAST_LOGGED_INTERVAL = 25
LOGGED_VECTORS = 4000
CHECKPOINT_SECONDS = 3.0
CHECKPOINT_SHARE = 0.02  # Of the time, at most: large checkpoints are written less often.
GPU_STEPS_UNSEEN = 25  # Reading the loss makes the host wait for the device.
CACHED_GRAM_ENTRIES = 1_000_000
MOST_ACTIVATIONS = 100_000_000
GPU_BYTES = 16  # For each value: single precision, two graphs, and as much again to spare.
WORTH_COMPILING = 200_000  # Layers times steps. A shorter run ends before compiling has paid.
ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class NonFiniteLoss(RunError):
    """Training has diverged."""


class Trainer:
    """One worker's copy of a network in training.

    Every worker draws its own share of each batch. The draws are addressed by the step, so a
    resumed run repeats no earlier batch, and may have another number of workers.

    Args:
        resume: A checkpoint to go on from.
        rank: This worker's number. With more than one worker, torch.distributed must be set up.
    """

    def __init__(
        self,
        spec: TrainingSpec,
        resume: Model | None = None,
        device: torch.device | str = "cpu",
        rank: int = 0,
        workers: int = 1,
    ) -> None:
        self.spec, self.rank, self.workers = spec, rank, workers
        keep_freed_memory()
        self.step, self.seconds = (resume.step, resume.seconds) if resume else (0, 0.0)
        self.history = dict(resume.history) if resume else {}
        self.network = resume.network() if resume else spec.untrained(self._seed(0, "weights"))

        # The parameters become views of one vector: one all-reduce and one Adam kernel a step.
        self._weights = parameters_to_vector(self.network.to(device).parameters()).detach()
        vector_to_parameters(self._weights, self.network.parameters())
        self.device = self._weights.device
        self._moments = [torch.zeros_like(self._weights) for _ in range(2)]
        if resume and resume.moments is not None:
            self._moments = [torch.tensor(each, device=self.device) for each in resume.moments]
        self._adam = torch.optim.Adam([self._weights], fused=True)
        state = [self._weights.new_tensor(self.step), *self._moments]
        self._adam.state[self._weights] = dict(zip(ADAM_STATE, state, strict=True))

        self._batches = Batches(spec.link, self.device)
        self._generator = torch.Generator(self.device)
        self._share = len(range(rank, spec.hyperparameters.batch, workers))
        self._gradient: Gradient = partial(gradient, self.network, self.network.by_layer)
        # On a CPU, keep H'H in the cache, and keep the memory from growing with the batch.
        cached = CACHED_GRAM_ENTRIES // spec.link.dimensions**2
        self._piece = max(min(cached, MOST_ACTIVATIONS // self.network.activations), 16)
        if self.device.type == "cuda":
            self._prepare_for_gpu()

    def _prepare_for_gpu(self) -> None:
        """Take the whole share in one piece if there is room, since each piece is a replay."""
        spec, link = self.spec, self.spec.link
        work = getattr(spec.architecture, "layers", 1) * spec.hyperparameters.steps
        self._gradient = GpuGradient(self.network, work >= WORTH_COMPILING, spec.listing.large)
        values = self.network.activations + 4 * link.dimensions * (link.dimensions + link.rx)
        self._piece = fitting(self.device, GPU_BYTES * values, max(self._piece, self._share))

    def run(
        self,
        on_step: Callable[[int], None] = lambda step: None,
        on_checkpoint: Callable[[Model], None] = lambda checkpoint: None,
    ) -> Model:
        """Train to the last step. Only worker 0 keeps the log and calls the two functions.

        Raises:
            NonFiniteLoss: On all workers at once. Every checkpoint so far gave a finite loss.
        """
        steps, leads = self.spec.hyperparameters.steps, self.rank == 0
        logged = range(0, steps, max(steps // MOST_LOGGED_INTERVALS, LEAST_LOGGED_INTERVAL))
        unseen = GPU_STEPS_UNSEEN if self.device.type == "cuda" else 1
        due = time.monotonic()
        began = due - self.seconds
        while self.step < steps:
            if leads and self.step in logged:
                self.history[self.step] = self.measure()
            total = self.next_gradient()
            if self.step % unseen == 0:
                self._require_finite(total)
                self.seconds = (now := time.monotonic()) - began
                if leads and now >= due:
                    on_checkpoint(self._model(torch.stack(self._moments).cpu().numpy()))
                    due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
                if leads:
                    on_step(self.step)
            self.update(total[:-1])
        self._require_finite(self.next_gradient())
        if leads:
            self.history[steps] = self.measure()
            on_step(steps)
        self.seconds = time.monotonic() - began
        return self._model()

    def next_gradient(self) -> Tensor:
        """Return this step's gradient and loss over the whole batch, as `gradient` does."""
        total = self._weights.new_zeros(len(self._weights) + 1)
        for size, inputs in self._draw(self._share, self.step, f"{self.rank} of {self.workers}"):
            total.add_(self._gradient(*inputs), alpha=size / self.spec.hyperparameters.batch)
        if self.workers > 1:
            torch.distributed.all_reduce(total)
        return total

    def update(self, gradient: Tensor) -> None:
        """Take one step of Adam (Kingma and Ba, 2015)."""
        if clip := self.spec.hyperparameters.clip:
            gradient = gradient / (gradient.norm() / clip).clamp(min=1)
        self._weights.grad = gradient
        self._adam.param_groups[0]["lr"] = self.spec.hyperparameters.rate_at(self.step)
        self._adam.step()
        self.step += 1

    @torch.no_grad()
    def measure(self) -> Floats:
        """Return each layer's loss and BER, shape (2, layers), on vectors never trained on."""
        link, sums = self.spec.link, []
        for size, (*inputs, sent, normalizer) in self._draw(LOGGED_VECTORS, 0, "log"):
            estimates = self.network.by_layer(*inputs)
            losses = self.network.layer_losses(estimates, sent, normalizer)
            wrong = link.constellation.bit_errors(estimates.mT, sent.T.contiguous())
            sums.append(torch.stack([losses * size, wrong.sum((1, 2)) / link.bits]))
        return (torch.stack(sums).sum(0) / LOGGED_VECTORS).cpu().numpy()

    def _draw(self, count: int, block: int, stream: str) -> Iterator[tuple[int, list[Tensor]]]:
        """Yield vectors in nearly equal pieces."""
        generator, (low, high) = self._generator, self.spec.snr_db
        generator.manual_seed(self._seed(block, stream))
        pieces = -(-count // self._piece)
        for piece in range(pieces):
            size = len(range(piece, count, pieces))
            snr_db = low + (high - low) * torch.rand(size, generator=generator, device=self.device)
            batch = self._batches.draw(snr_db, generator)
            by_zf = self.spec.hyperparameters.normalizer == "zf"
            normalizer = zero_forcing_error(batch) if by_zf else batch.noise_variance
            yield size, [batch.gram, batch.matched, batch.noise_variance, batch.sent, normalizer]

    def _seed(self, block: int, stream: str) -> int:
        return int(block_key(self.spec.seed, self.spec.link.key, "train", block, stream)[0])

    def _require_finite(self, total: Tensor) -> None:
        if not total.isfinite().all():
            rate = self.spec.hyperparameters.learning_rate
            raise NonFiniteLoss(
                f"The loss or its gradient was no longer finite by step {self.step:,}. Use a "
                f"--learning-rate below {rate:g}, or fewer --layers."
            )

    def _model(self, moments: Floats | None = None) -> Model:
        state = self.network.state_dict()
        weights = {name: each.cpu().numpy().copy() for name, each in state.items()}
        return Model(self.spec, self.step, self.seconds, weights, dict(self.history), moments)
