"""What turns a gradient, as one vector, into new weights, and keeps its state for a checkpoint."""

import json
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mimo.learning.gradient import as_reals, trainable
from mimo.learning.hyperparameters import Hyperparameters
from mimo.learning.network import Network
from mimo.learning.own.network import OwnNetwork

ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")

State = dict[str, NDArray[Any]]


class Optimizer(Protocol):
    def step(self, gradient: Tensor, step: int) -> None:
        """Update the weights in place, at the learning rate of this step."""

    def state(self) -> State:
        """Return what a checkpoint must hold, under names that begin with `moments`."""

    def restore(self, state: State, step: int) -> None:
        """Undo `state`."""


class FlatAdam:
    """Adam (Kingma and Ba, 2015) in one kernel: the parameters become views of one vector."""

    def __init__(self, network: Network, hyperparameters: Hyperparameters) -> None:
        self._hyperparameters = hyperparameters
        self._weights = parameters_to_vector(trainable(network)).detach()
        vector_to_parameters(self._weights, trainable(network))
        self._adam = torch.optim.Adam([self._weights], fused=True)
        self.restore({"moments": np.zeros((2, len(self._weights)), np.float32)}, 0)

    def step(self, gradient: Tensor, step: int) -> None:
        self._weights.grad = _clipped(gradient, self._hyperparameters.clip)
        self._adam.param_groups[0]["lr"] = self._hyperparameters.rate_at(step)
        self._adam.step()

    def state(self) -> State:
        return {"moments": torch.stack(self._moments).cpu().numpy()}

    def restore(self, state: State, step: int) -> None:
        self._moments = [self._weights.new_tensor(each) for each in state["moments"]]
        values = [self._weights.new_tensor(step), *self._moments]
        self._adam.state[self._weights] = dict(zip(ADAM_STATE, values, strict=True))


class OwnOptimizer:
    """The optimiser that a user's module makes, or else Adam with clipping, on any parameters."""

    def __init__(self, network: OwnNetwork, hyperparameters: Hyperparameters) -> None:
        self._network, self._hyperparameters = network, hyperparameters
        self._parameters, rate = trainable(network), hyperparameters.learning_rate
        own = network.own_optimizer(rate)
        self._clip = None if own else hyperparameters.clip
        self._optimizer = own or torch.optim.Adam(self._parameters, rate)
        self._shares = [group["lr"] / rate for group in self._optimizer.param_groups]

    def step(self, gradient: Tensor, step: int) -> None:
        sizes = [as_reals(each).numel() for each in self._parameters]
        parts = _clipped(gradient, self._clip).split_with_sizes(sizes)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = torch.empty_like(parameter)
            (reals := as_reals(parameter.grad)).copy_(part.view(reals.shape))
        for group, share in zip(self._optimizer.param_groups, self._shares, strict=True):
            group["lr"] = share * self._hyperparameters.rate_at(step)
        with self._network.running(placed=False):  # Optimisers count their steps on the host.
            self._optimizer.step()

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

        self._optimizer.load_state_dict(json.loads(state["moments"].item(), object_hook=revived))


def _clipped(gradient: Tensor, clip: float | None) -> Tensor:
    return gradient / (gradient.norm() / clip).clamp(min=1) if clip else gradient
