"""Finding the vectors that are worth training on. At a high SNR, nearly all others are easy.

A vector is hard if a few iterations of EP leave a residual y - Hx that is large against the noise.
That depends on y and H alone. So the posterior of x is the same among hard vectors as among all,
which it would not be among the vectors that some detector gets wrong.
"""

import torch
from torch import Tensor

from mimo.detection import algebra
from mimo.detection.classical.message_passing import ExpectationPropagation
from mimo.detection.reception import Reception
from mimo.kernels.arrays import Array
from mimo.learning.vectors import Vectors

CANDIDATES = 32  # For each vector that is kept.
MOST_GRAM_ENTRIES = 1_000_000  # Of the candidates that are held at once.
# More iterations would pick only vectors that defeat EP, and a network would unlearn the others.
SCREEN = ExpectationPropagation(iterations=3)


def draw_hard(vectors: Vectors, size: int) -> list[Tensor]:
    """Return the hardest of many fresh vectors from the upper half of the training SNRs."""
    (low, high), unknowns = vectors.spec.snr_db, vectors.spec.link.dimensions
    most, found = max(MOST_GRAM_ENTRIES // (CANDIDATES * unknowns**2), 1), []
    for start in range(0, size, most):
        kept = min(most, size - start)
        drawn = vectors.draw(CANDIDATES * kept, ((low + high) / 2, high))
        hardest = torch.as_tensor(misfit(vectors.reception(*drawn))).topk(kept).indices
        found.append([each[hardest.to(each.device)] for each in drawn])
    return joined(found)


def joined(draws: list[list[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*draws, strict=True)]


def misfit(reception: Reception) -> Array:
    """Return |y - Hx|^2 / sigma^2 at the screen's decisions, in the directions that H passes."""
    constellation, noise = reception.link.constellation, reception.noise_variance
    decided = constellation.nearest(SCREEN.decide(reception).estimates)
    residual = reception.matched() - algebra.multiply(reception.gram(), decided)
    loading = noise / constellation.energy + reception.ridge()
    return (algebra.solve(reception.gram(), loading, residual).values * residual).sum(0) / noise
