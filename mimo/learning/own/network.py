"""A user's module as a `Network`."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mimo.detection.detector import Decide, Decision, Demodulate
from mimo.detection.plugins.calling import Built, require_finite
from mimo.detection.plugins.conventions import Misfit
from mimo.detection.plugins.plugin import Plugin, usual_snr
from mimo.detection.reception import Reception
from mimo.detection.tensors import on_device, repeatable, single_precision
from mimo.errors import RunError, SpecError
from mimo.kernels.arrays import to_host
from mimo.learning.network import Network
from mimo.learning.own.inputs import antennas_of
from mimo.learning.own.losses import default_losses, own_losses
from mimo.learning.own.outputs import Form, Kind, Outputs
from mimo.link.spec import Link

TRIAL_SNR_DB = 10.0


class OwnNetwork(Network):
    """Builds a user's class for a link, and tries it on a few vectors to see what it returns.

    Its members `loss` and `optimizer` are used, if it has them.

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
        self.rng, self._outputs = built.rng, Outputs(built)
        self._takes_rng = built.takes_rng
        # It gets copies, since a module may overwrite its arguments.
        copied = partial(torch.clone, memory_format=torch.contiguous_format)
        self._output = partial(built.apply, copied)
        with self.running("On a first trial", SpecError), torch.no_grad():
            self._forms = {mode: self._try(mode) for mode in (False, True)}
            before = self._python_state()
            self._try(True)
            _require_storable(self.module)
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
        return self._outputs.levels(self._layers(outputs), self._kind)

    def layer_losses(self, estimates: Any, sent: Tensor, normalizer: Tensor) -> Tensor:
        """The module's loss is only given results in the form that they have in training."""
        with self.running("While finding the loss"):
            values, loss = self._layers(estimates), getattr(self.module, "loss", None)
            if callable(loss) and self._forms[self.training] == self._forms[True]:
                terms = own_losses(self._outputs, loss, estimates[0], len(values), sent)
            else:
                terms = default_losses(self._outputs, values, self._kind, sent)
            if torch.is_grad_enabled() and not terms.requires_grad:
                raise Misfit(
                    "gives a loss that depends on none of its parameters. It needs some to train, "
                    "and should return soft estimates or logits, since decisions have no gradient"
                )
        return terms

    @property
    def is_soft(self) -> bool:
        """Whether it gives logits or LLRs in `eval()` mode."""
        return self._forms[False].kind != "estimates"

    def fault(self) -> str | None:
        """Return why a plug-in that gave this one's results would be refused, if it would."""
        link, outputs = self._link, self._outputs

        def last_layer(y: Tensor, h: Tensor, noise_variance: Tensor, snr_db: Tensor) -> Any:
            last = self._last_layer(y, h, noise_variance, snr_db)
            if self.is_soft:
                return outputs.llrs(last, self._kind).T.reshape(len(y), link.tx, -1)
            return outputs.complex_symbols(outputs.levels(last))

        self.eval()
        plugin = replace(self._plugin, load=lambda: last_layer, keywords={})
        try:
            found, _ = plugin.tried(link, usual_snr(link), self.is_soft)
        except SpecError as error:
            return str(error)
        if found.gives_llrs and not self.is_soft:
            return (
                f"Detector '{plugin.label}' returned estimates of the wrong sign. If they are "
                "LLRs, give it the attribute `gives_llrs = True`."
            )
        return None

    def detector(self) -> Decide:
        """Return its last layer as a detector."""
        self.eval()
        return lambda reception: Decision(
            to_host(self._outputs.levels(self._on(reception), self._kind).T)
        )

    def demodulator(self) -> Demodulate:
        """Return the LLRs of its last layer."""
        self.eval()
        return lambda reception, priors=None: self._outputs.llrs(self._on(reception), self._kind)

    def _on(self, reception: Reception) -> Tensor:
        """Return its last layer's result in a test."""
        convert = single_precision(self._device)
        inputs = [convert(np.ascontiguousarray(e)) for e in antennas_of(reception, self._link)]
        if self._takes_rng:
            self.rng.bit_generator.state = reception.rng().bit_generator.state
        with self.running("While detecting"), repeatable():
            return self._last_layer(*inputs)

    def _last_layer(self, *inputs: Tensor) -> Tensor:
        last = self._layers((self._output(*inputs), len(inputs[0])))[-1]
        if self._kind == "estimates":
            require_finite(to_host(last))
        else:  # An LLR may be infinite, and a logit minus infinity.
            require_finite(to_host(last.tanh() if self._kind == "llrs" else last.amax(-1)))
        return last

    @property
    def _kind(self) -> Kind:
        return self._forms[self.training].kind

    def _layers(self, outputs: Any) -> Tensor:
        output, batch = outputs
        return self._outputs.by_layer(output, batch, self._kind)

    def _try(self, training: bool) -> Form:
        """Return the form of its results in this mode. A channel file need not be at hand."""
        link, count, rng = self._link, self._outputs.trial_batch, np.random.default_rng(0)
        drawn = rng.normal(size=(count, link.rx, link.tx + 1, link.parts)) @ [1, 1j][: link.parts]
        drawn *= (link.gain / link.tx / link.parts) ** 0.5
        snr_db = np.full(count, TRIAL_SNR_DB + link.path_loss_db)
        inputs = drawn[..., 0], drawn[..., 1:], 10 ** (-snr_db / 10), snr_db
        self.train(training)
        tensors = (single_precision(self._device)(np.ascontiguousarray(each)) for each in inputs)
        return self._outputs.form_of(self._output(*tensors))

    def _python_state(self) -> bytes:
        numbers = [
            [value for value in vars(part).values() if isinstance(value, int | float)]
            for part in self.module.modules()
        ]
        return pickle.dumps([repr(numbers), random.getstate(), np.random.get_state()])


def _require_storable(module: nn.Module) -> None:
    for name, values in module.state_dict().items():
        try:
            values.numpy(force=True)
        except (AttributeError, TypeError):
            raise Misfit(
                f"has '{name}' in its state_dict(), which a model cannot store. Keep its state in "
                "dense tensors, of a type that NumPy has"
            ) from None
