"""A user's module as a `Network`."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mimo.detection.detector import Decide, Decision, Demodulate
from mimo.detection.plugins.calling import Built, parameters, require_finite
from mimo.detection.plugins.conventions import Misfit
from mimo.detection.plugins.plugin import Plugin
from mimo.detection.reception import Reception
from mimo.detection.tensors import on_device, repeatable, single_precision
from mimo.errors import RunError, SpecError
from mimo.kernels.arrays import to_host
from mimo.learning.network import Network
from mimo.learning.own.conventions import Outputs, antennas_of
from mimo.link.spec import Link

TRIAL_SNR_DB = 10.0


class OwnNetwork(Network):
    """Builds a user's class for a link, and tries it on a few vectors to see what it returns.

    Its methods `loss(output, sent)` and `optimizer(learning_rate)` are used, if it has them.

    Attributes:
        module: The user's module.
        rng: The generator that the module is offered.
    """

    def __init__(self, plugin: Plugin, link: Link, device: torch.device) -> None:
        super().__init__()
        self._plugin, self._link = plugin, link
        self._device = None if device.type == "cpu" else str(device)
        with self.running("While being set up", SpecError):
            built = Built(plugin, link, self._device)
        self.module: nn.Module = built.function
        self.rng, self._outputs = built.rng, Outputs(link, built.constellation, built.is_real_model)
        self._takes_rng = built.takes_rng
        # It gets copies, since a module may overwrite its arguments.
        copied = partial(torch.clone, memory_format=torch.contiguous_format)
        self._output = partial(built.apply, copied)
        with self.running("On a first trial", SpecError), torch.no_grad():
            self._are_logits = {mode: self._try(mode) for mode in (False, True)}
            before = self._python_state()
            self._try(True)
        # A graph replays kernels alone, so whatever Python counts or draws would stand still.
        is_steady = self._python_state() == before and not built.takes_rng
        self.capturable = bool(getattr(self.module, "capturable", is_steady))

    @contextmanager
    def running(
        self, where: str = "In training", kind: type[Exception] = RunError, placed: bool = True
    ) -> Iterator[None]:
        """Let the user's code run, and turn its errors into one that says where.

        Args:
            placed: Whether new tensors go to the network's device.
        """
        plugin, device = self._plugin, self._device if placed else None
        with plugin.reporting(where, kind), plugin.modules.running(), on_device(device):
            yield

    def by_layer(self, *inputs: Tensor) -> Any:
        """Return what the module does, given y, h, the noise variance and the SNR in dB."""
        with self.running():
            return self._output(*inputs), len(inputs[0])

    def decide(self, outputs: Any) -> Tensor:
        values = self._layers(outputs)
        if self._are_logits[self.training]:
            values = self._outputs.points[values.argmax(-1)]
        return self._outputs.levels(values)

    def layer_losses(self, estimates: Any, sent: Tensor, normalizer: Tensor) -> Tensor:
        """Unless the module has a loss, take the cross-entropy or the mean squared error."""
        with self.running():
            values, symbols = self._layers(estimates), self._outputs.symbols(sent)
            if callable(loss := getattr(self.module, "loss", None)):
                terms = self._own_losses(loss, estimates[0], symbols, len(values))
            elif self._are_logits[self.training]:
                labels = self._outputs.labels(symbols).expand(values.shape[:-1])
                terms = -values.log_softmax(-1).gather(-1, labels[..., None]).mean((1, 2, 3))
            else:
                errors = (self._outputs.levels(values) - sent) / self._link.constellation.amplitude
                terms = errors.square().sum(2).mean(1) / self._link.tx
            if torch.is_grad_enabled() and not terms.requires_grad:
                raise Misfit(
                    "gives a loss that depends on none of its parameters. It needs some to train, "
                    "and should return soft estimates or logits, since decisions have no gradient"
                )
        return terms

    def own_optimizer(self, learning_rate: float) -> torch.optim.Optimizer | None:
        """Return the optimiser that the module makes, if it makes one."""
        if not callable(make := getattr(self.module, "optimizer", None)):
            return None
        with self.running("While making its optimiser", SpecError, placed=False):
            if not isinstance(made := make(learning_rate), torch.optim.Optimizer):
                raise Misfit(f"returned a {type(made).__name__}, not a torch.optim.Optimizer")
        return made

    @property
    def gives_logits(self) -> bool:
        """Whether it does in `eval()` mode."""
        return self._are_logits[False]

    def detector(self) -> Decide:
        """Return its last layer as a detector."""
        self.eval()
        return lambda reception: Decision(to_host(self.decide(self._on(reception))[-1].T))

    def demodulator(self) -> Demodulate:
        """Return the LLRs of its last layer's logits."""
        self.eval()
        return lambda reception, priors=None: self._outputs.llrs(
            self._layers(self._on(reception))[-1]
        )

    def _on(self, reception: Reception) -> Any:
        """Do as `by_layer` does, for a test."""
        convert = single_precision(self._device)
        inputs = [convert(np.ascontiguousarray(e)) for e in antennas_of(reception, self._link)]
        if self._takes_rng:
            self.rng.bit_generator.state = reception.rng().bit_generator.state
        with self.running("While detecting"), repeatable():
            outputs = self._output(*inputs), len(inputs[0])
            last = self._layers(outputs)[-1]
            # A logit may be minus infinity.
            require_finite(to_host(last.amax(-1) if self.gives_logits else last))
        return outputs

    def _layers(self, outputs: Any) -> Tensor:
        output, batch = outputs
        return self._outputs.by_layer(output, batch, self._are_logits[self.training])

    def _own_losses(self, loss: Any, output: Any, symbols: Tensor, layers: int) -> Tensor:
        """A single number counts as the last layer's term."""
        asked = {"labels": self._outputs.labels(symbols)} if "labels" in parameters(loss) else {}
        takes_symbols = len(parameters(loss, by_name=False)) > 1 + len(asked) or not asked
        terms = loss(output, *[symbols] * takes_symbols, **asked)
        is_real = isinstance(terms, Tensor) and terms.is_floating_point()
        if not is_real or terms.shape not in ((), (layers,)):
            raise Misfit(
                f"has a loss that should be a real tensor, with one number or one for each of its "
                f"{layers} layers, but is {' '.join(repr(terms).split()):.60}"
            )
        return nn.functional.pad(terms.reshape(-1), (layers - terms.numel(), 0))

    def _try(self, training: bool) -> bool:
        """Return whether it gives logits in this mode. A channel file need not be at hand."""
        link, count, rng = self._link, self._outputs.telling_batch, np.random.default_rng(0)
        drawn = rng.normal(size=(count, link.rx, link.tx + 1, link.parts)) @ [1, 1j][: link.parts]
        drawn *= (link.gain / link.tx / link.parts) ** 0.5
        snr_db = np.full(count, TRIAL_SNR_DB + link.path_loss_db)
        inputs = drawn[..., 0], drawn[..., 1:], 10 ** (-snr_db / 10), snr_db
        self.train(training)
        tensors = (single_precision(self._device)(np.ascontiguousarray(each)) for each in inputs)
        return self._outputs.are_logits(self._output(*tensors))

    def _python_state(self) -> bytes:
        numbers = [
            [value for value in vars(part).values() if isinstance(value, int | float)]
            for part in self.module.modules()
        ]
        return pickle.dumps([repr(numbers), random.getstate(), np.random.get_state()])
