"""The budget, the optimiser's settings and the learning rate's schedule."""

import math
from dataclasses import dataclass
from typing import Literal

from mimo.errors import SpecError

Schedule = Literal["cosine", "constant"]


@dataclass(frozen=True)
class Hyperparameters:
    """How a network is trained.

    Attributes:
        batch: Vectors in one step, over all workers together.
        schedule: `cosine` warms up and then decays to zero.
        clip: The largest norm of the gradient, if there is one.
        normalizer: What each vector's squared error is divided by: that of zero forcing, or the
            noise variance, which needs no solve and has no heavy tail on small links.
        hard: The share of each batch that is hard vectors.
    """

    steps: int = 1000
    batch: int = 256
    learning_rate: float = 2e-2
    schedule: Schedule = "cosine"
    clip: float | None = 1.0
    normalizer: Literal["zf", "noise"] = "noise"
    hard: float = 0.0

    def __post_init__(self) -> None:
        for name in "steps", "batch", "learning_rate":
            if not 0 < getattr(self, name) < math.inf:
                raise SpecError(f"{name}={getattr(self, name)} should be a positive number.")
        if not 0 <= self.hard <= 1:
            raise SpecError(f"hard={self.hard} should be a share, from 0 to 1.")

    def rate_at(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        if self.schedule == "constant":
            return self.learning_rate
        warmth = min((step + 1) / min(30, self.steps / 10), 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / self.steps)) / 2
