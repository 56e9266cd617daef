"""What turns a gradient, as one vector, into new weights, and keeps its state for a checkpoint."""

import json
import warnings
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.lr_scheduler import LRScheduler

from mimo.detection.plugins.calling import parameters
from mimo.detection.plugins.conventions import Misfit
from mimo.errors import SpecError
from mimo.learning.gradient import as_reals, trainable
from mimo.learning.hyperparameters import Hyperparameters
from mimo.learning.network import Network
from mimo.learning.own.network import OwnNetwork

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
ADAM |= {"amsgrad": False, "maximize": False}

State = dict[str, NDArray[Any]]


class Optimizer(Protocol):
    def step(self, gradient: Tensor, step: int) -> None:
        """Update the weights in place, at the learning rate of this step."""

    def state(self) -> State:
        """Return what a checkpoint must hold, under names that begin with `moments`."""

    def restore(self, state: State, step: int) -> None:
        """Undo `state`, which was taken before this step."""


class Adam:
    """Adam (Kingma and Ba, 2015) with clipping, in one kernel for all parameters of any type.

    It calls torch's function, since the class imports torch's compiler, which takes seconds.
    """

    def __init__(self, weights: list[Tensor], hyperparameters: Hyperparameters) -> None:
        self._parameters, self._hyperparameters = weights, hyperparameters
        size = sum(as_reals(each).numel() for each in weights)
        self._change = torch.zeros(size, dtype=torch.float32, device=weights[0].device)
        self._changes = _split(self._change, weights)
        self._moments = self._change.new_zeros(2, size)

    def step(self, gradient: Tensor, step: int) -> None:
        gradient, (mean, square) = _clipped(gradient, self._hyperparameters.clip), self._moments
        change, count = self._change.zero_(), gradient.new_full((), step)
        rate = self._hyperparameters.rate_at(step)
        adam([change], [gradient], [mean], [square], [], [count], lr=rate, fused=True, **ADAM)
        torch._foreach_add_([as_reals(each.detach()) for each in self._parameters], self._changes)

    def state(self) -> State:
        return {"moments": self._moments.numpy(force=True).copy()}

    def restore(self, state: State, step: int) -> None:
        self._moments.copy_(torch.tensor(state["moments"]))


class OwnOptimizer:
    """The optimiser that a user's module makes, with its scheduler or else with our schedule."""

    def __init__(self, network: OwnNetwork, hyperparameters: Hyperparameters) -> None:
        self._network, self._hyperparameters = network, hyperparameters
        self._parameters = trainable(network)
        with network.running("While making its optimiser", SpecError, placed=False):
            self._optimizer, self._scheduler = _made_by(network.module.optimizer, hyperparameters)
        groups = self._optimizer.param_groups
        self._shares = [group["lr"] / hyperparameters.learning_rate for group in groups]

    def step(self, gradient: Tensor, step: int) -> None:
        parts = _split(gradient, self._parameters)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = torch.empty_like(parameter)
            as_reals(parameter.grad).copy_(part)
        if not self._scheduler:
            for group, share in zip(self._optimizer.param_groups, self._shares, strict=True):
                group["lr"] = share * self._hyperparameters.rate_at(step)
        with self._network.running(placed=False):  # Optimisers count their steps on the host.
            self._optimizer.step()
            if self._scheduler:
                self._scheduler.step()

    def state(self) -> State:
        """Its tensors are arrays, and all else is JSON, so that nothing is pickled."""
        arrays: State = {}

        def plain(value: Any) -> Any:
            if isinstance(value, Tensor):
                arrays[name := f"moments.{len(arrays)}"] = value.numpy(force=True).copy()
                return {"array": name}
            if isinstance(value, dict):
                return {"items": plain(list(value.items()))}
            return list(map(plain, value)) if isinstance(value, list | tuple) else value

        with self._network.running("While storing its optimiser"):
            layout = json.dumps(plain(self._optimizer.state_dict()))
        return {**arrays, "moments": np.array(layout)}

    def restore(self, state: State, step: int) -> None:
        def revived(plain: dict[str, Any]) -> Any:
            return torch.tensor(state[plain["array"]]) if "array" in plain else dict(plain["items"])

        if self._scheduler:  # Its own state may hold functions, so it repeats its steps instead.
            with self._network.running(placed=False), warnings.catch_warnings(action="ignore"):
                for _ in range(step):
                    self._scheduler.step()
        self._optimizer.load_state_dict(json.loads(state["moments"].item(), object_hook=revived))


def optimizer_of(network: Network, hyperparameters: Hyperparameters) -> Optimizer:
    """Return Adam, unless a user's module makes an optimiser."""
    if isinstance(network, OwnNetwork) and getattr(network.module, "optimizer", None) is not None:
        return OwnOptimizer(network, hyperparameters)
    return Adam(trainable(network), hyperparameters)


def _made_by(
    member: Any, hyperparameters: Hyperparameters
) -> tuple[torch.optim.Optimizer, LRScheduler | None]:
    """Call a module's `optimizer`, unless its constructor has put one there already."""
    made = member
    if callable(member):
        steps = {"steps": hyperparameters.steps} if "steps" in parameters(member) else {}
        takes_rate = len(parameters(member, by_name=False)) > len(steps)
        made = member(*[hyperparameters.learning_rate] * takes_rate, **steps)
    match made:
        case torch.optim.Optimizer() as optimizer, LRScheduler() as scheduler:
            return optimizer, scheduler
        case torch.optim.Optimizer() if all("initial_lr" not in each for each in made.param_groups):
            return made, None
        case torch.optim.Optimizer():
            raise Misfit(
                "has a scheduler that training cannot see. Let a method optimizer(self, "
                "learning_rate) return the pair (optimizer, scheduler), and do not step either"
            )
    raise Misfit(
        f"returned a {type(made).__name__}, not a torch.optim.Optimizer or the pair (optimizer, "
        "scheduler)"
    )


def _split(vector: Tensor, weights: list[Tensor]) -> list[Tensor]:
    """Return views of a vector in the shapes of the parameters, taken as real numbers."""
    shapes = [as_reals(each).shape for each in weights]
    parts = vector.split_with_sizes([shape.numel() for shape in shapes])
    return list(map(Tensor.view, parts, shapes))


def _clipped(gradient: Tensor, clip: float | None) -> Tensor:
    return gradient / (gradient.norm() / clip).clamp(min=1) if clip else gradient
