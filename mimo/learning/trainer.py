"""The one training loop, of any network, for one process or each worker of a process group."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mimo.detection.classical.message_passing import ExpectationPropagation
from mimo.errors import RunError, SpecError
from mimo.kernels.allocator import keep_freed_memory
from mimo.kernels.devices import fitting
from mimo.learning.gradient import GpuGradient, Gradient, as_reals, gradient, trainable
from mimo.learning.hard_vectors import draw_hard, joined
from mimo.learning.model import Floats, Model
from mimo.learning.network import Network
from mimo.learning.optimizers import optimizer_of
from mimo.learning.own.network import OwnNetwork
from mimo.learning.randomness import own_generators, seed_generators
from mimo.learning.spec import TrainingSpec
from mimo.learning.vectors import AtAntennas, Reduced, Vectors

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
        # A checkpoint's own spec lacks the code of a user's network.
        build = replace(resume, spec=spec).restored if resume else spec.untrained
        self.network: Network = build(device)
        if not (parameters := trainable(self.network)):
            raise SpecError(f"{spec.listing.label} has no parameters to train.")
        self.device, self._size = parameters[0].device, sum(as_reals(p).numel() for p in parameters)
        self._vectors: Vectors
        if isinstance(self.network, OwnNetwork):
            self._share_first_weights()
            self._vectors = AtAntennas(spec, self.device)
        else:
            self._vectors = Reduced(spec, self.device)
        self._optimizer = optimizer_of(self.network, spec.hyperparameters)
        if resume and resume.moments:
            self._optimizer.restore(resume.moments, resume.step)

        self._share = len(range(rank, spec.hyperparameters.batch, workers))
        self._gradient: Gradient = partial(gradient, self.network, self.network.by_layer)
        # On a CPU, keep H'H in the cache, and keep the memory from growing with the batch.
        cached = CACHED_GRAM_ENTRIES // spec.link.dimensions**2
        self._piece = max(min(cached, MOST_ACTIVATIONS // self.network.activations), 16)
        if self.device.type == "cuda":
            self._prepare_for_gpu()

    def _share_first_weights(self) -> None:
        """A user's class may draw them from a generator that no seed of ours reaches."""
        for values in self.network.state_dict().values() if self.workers > 1 else ():
            torch.distributed.broadcast(as_reals(first := values.contiguous()), 0)
            values.copy_(first)

    def _prepare_for_gpu(self) -> None:
        """Take the whole share in one piece if there is room, since each piece is a replay."""
        spec, link = self.spec, self.spec.link
        layers = 0 if spec.own else getattr(spec.architecture, "layers", 1)
        work = layers * spec.hyperparameters.steps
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
        with own_generators(self.device):
            return self._run(on_step, on_checkpoint)

    def _run(self, on_step: Callable[[int], None], on_checkpoint: Callable[[Model], None]) -> Model:
        steps, leads = self.spec.hyperparameters.steps, self.rank == 0
        logged = range(0, steps, max(steps // MOST_LOGGED_INTERVALS, LEAST_LOGGED_INTERVAL))
        unseen = GPU_STEPS_UNSEEN if self.device.type == "cuda" else 1
        due = time.monotonic()
        began = due - self.seconds
        while self.step < steps:
            if leads and self.step in logged:
                self.history[self.step] = self.measure()
            # Batch normalisation's statistics move with the gradient, and a resumed run repeats it.
            is_due = leads and self.step % unseen == 0 and time.monotonic() >= due
            weights = self._weights() if is_due else None
            total = self.next_gradient()
            if self.step % unseen == 0:
                self._require_finite(total)
                self.seconds = (now := time.monotonic()) - began
                if weights:
                    on_checkpoint(replace(self._model(weights), moments=self._optimizer.state()))
                    due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
                if leads:
                    on_step(self.step)
            self.update(total[:-1])
        self._require_finite(self.next_gradient())
        if leads:
            self.history[steps] = self.measure()
            on_step(steps)
        self.seconds = time.monotonic() - began
        return replace(self._model(self._weights()), ep_ber=self._ep_ber() if leads else None)

    def next_gradient(self) -> Tensor:
        """Return this step's gradient and loss over the whole batch, as `gradient` does."""
        total = torch.zeros(self._size + 1, dtype=torch.float32, device=self.device)
        stream, hard = f"{self.rank} of {self.workers}", self.spec.hyperparameters.hard
        for size, inputs in self._draw(self._share, self.step, stream, hard):
            total.add_(self._gradient(*inputs), alpha=size / self.spec.hyperparameters.batch)
        if self.workers > 1:
            torch.distributed.all_reduce(total)
        return total

    def update(self, gradient: Tensor) -> None:
        """Take one step of the optimiser."""
        self._optimizer.step(gradient, self.step)
        self.step += 1

    @torch.no_grad()
    def measure(self) -> Floats:
        """Return each layer's loss and BER, shape (2, layers), on vectors never trained on."""
        sums = []
        self.network.eval()
        for size, (*inputs, sent, normalizer) in self._draw(LOGGED_VECTORS, 0, "log"):
            outputs = self.network.by_layer(*inputs)
            losses = self.network.layer_losses(outputs, sent, normalizer)
            wrong = self._wrong(self.network.decide(outputs), sent)
            sums.append(torch.stack([losses * size, wrong]).cpu().numpy())
        self.network.train()
        return (np.sum(_of_one_depth(sums), axis=0) / LOGGED_VECTORS).astype(np.float32)

    def _ep_ber(self) -> float:
        """Return EP's BER on the vectors that `measure` draws."""
        wrong = 0.0
        for _, drawn in self._draw(LOGGED_VECTORS, 0, "log"):
            estimates = ExpectationPropagation().decide(self._vectors.reception(*drawn)).estimates
            wrong += float(self._wrong(torch.as_tensor(estimates.T)[None], drawn[-2].cpu()))
        return wrong / LOGGED_VECTORS

    def _wrong(self, estimates: Tensor, sent: Tensor) -> Tensor:
        """Return each layer's bit errors, over the bits in one vector."""
        link = self.spec.link
        wrong: Tensor = link.constellation.bit_errors(estimates.mT, sent.T.contiguous())
        return wrong.sum((1, 2)) / link.bits

    def _draw(
        self, count: int, block: int, stream: str, hard: float = 0.0
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Yield vectors in nearly equal pieces, each with this share of hard ones."""
        self._vectors.seed(self.spec.seed_of(block, stream))
        if isinstance(self.network, OwnNetwork):  # It may draw too, as dropout does.
            seed_generators(seed := self.spec.seed_of(block, f"{stream}, network"), self.device)
            kind = type(self.network.rng.bit_generator)
            self.network.rng.bit_generator.state = kind(seed).state
        pieces = -(-count // self._piece)
        for piece in range(pieces):
            size = len(range(piece, count, pieces))
            usual = size - round(hard * size)
            draws = [self._vectors.draw(usual, self.spec.snr_db)] if usual else []
            if usual < size:
                draws = [joined([*draws, draw_hard(self._vectors, size - usual)])]
            yield size, draws[0]

    def _require_finite(self, total: Tensor) -> None:
        if not total.isfinite().all():
            rate = self.spec.hyperparameters.learning_rate
            raise NonFiniteLoss(
                f"The loss or its gradient was no longer finite by step {self.step:,}. Use a "
                f"--learning-rate below {rate:g}, or fewer layers."
            )

    def _weights(self) -> dict[str, Floats]:
        return {
            name: each.numpy(force=True).copy() for name, each in self.network.state_dict().items()
        }

    def _model(self, weights: dict[str, Floats]) -> Model:
        history = dict(zip(self.history, _of_one_depth(self.history.values()), strict=True))
        return Model(self.spec, self.step, self.seconds, weights, history)


def _of_one_depth(measured: Collection[Floats]) -> list[Floats]:
    """Where a network stopped early, its further layers have no loss and keep its decisions."""
    depth = max((each.shape[1] for each in measured), default=0)
    return [
        np.stack([np.pad(loss, ends := (0, depth - len(loss))), np.pad(ber, ends, "edge")])
        for loss, ber in measured
    ]
