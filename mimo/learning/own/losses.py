"""Each layer's term of the loss of a user's network."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional

from mimo.detection.plugins.calling import parameters
from mimo.detection.plugins.conventions import Misfit
from mimo.learning.own.outputs import Kind, Outputs


def default_losses(outputs: Outputs, values: Tensor, kind: Kind, sent: Tensor) -> Tensor:
    """Take the cross-entropy of logits or LLRs, or the mean squared error of estimates."""
    if kind == "logits":
        labels = outputs.labels(sent).expand(values.shape[:-1])
        return -values.log_softmax(-1).gather(-1, labels[..., None]).mean((1, 2, 3))
    if kind == "llrs":
        return functional.softplus(values * (1 - 2 * outputs.bits(sent))).mean((1, 2, 3))
    errors = outputs.levels(values) - sent
    return errors.square().sum(2).mean(1) / outputs.vector_energy


def own_losses(
    outputs: Outputs, loss: Callable[..., Any], output: Any, layers: int, sent: Tensor
) -> Tensor:
    """Call the module's loss with what it asks for. One number counts as the last layer's term."""
    offered = {"labels": outputs.labels, "bits": outputs.bits}
    asked = {name: make(sent) for name, make in offered.items() if name in parameters(loss)}
    takes_symbols = len(parameters(loss, by_name=False)) > 1 + len(asked) or not asked
    terms = loss(output, *[outputs.symbols(sent)] * takes_symbols, **asked)
    is_real = isinstance(terms, Tensor) and terms.is_floating_point()
    if not is_real or terms.shape not in ((), (layers,)):
        raise Misfit(
            f"has a loss that should be a real tensor, with one number or one for each of its "
            f"{layers} layers, but is {' '.join(repr(terms).split()):.60}"
        )
    return functional.pad(terms.reshape(-1), (layers - terms.numel(), 0))
