"""The gate's multilayer perceptron: fitted by scikit-learn, applied by NumPy alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np
from numpy.typing import NDArray

HIDDEN_LAYERS = (10, 6, 5)
MAX_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class Perceptron:
    """ReLU layers on standardised inputs, ending in one logit.

    Attributes:
        mean: Subtracted from the inputs, which are then divided by `scale`.
        weights: For each layer, shape (inputs, outputs).
        biases: For each layer, shape (outputs,).
        iterations: How many L-BFGS took.
    """

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    weights: Sequence[NDArray[np.float64]]
    biases: Sequence[NDArray[np.float64]]
    iterations: int

    def accepts(self, inputs: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Say for each row whether its vote is more likely right than wrong."""
        values = (inputs - self.mean) / self.scale
        for weight, bias in zip(self.weights, self.biases, strict=True):
            values = np.maximum(values @ weight + bias, 0)  # Clipping a logit keeps its sign test.
        return values[:, 0] > 0


def fit_perceptrons(
    inputs: NDArray[np.float64],
    labels: NDArray[np.bool_],
    subsets: Sequence[NDArray[np.bool_]],
    seed: int,
) -> list[Perceptron]:
    """Fit a network to each subset of the rows, side by side."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    def fit(rows: NDArray[np.bool_]) -> Perceptron:
        scaler = StandardScaler().fit(inputs[rows])
        model = MLPClassifier(
            HIDDEN_LAYERS, solver="lbfgs", max_iter=MAX_ITERATIONS, random_state=seed
        ).fit(scaler.transform(inputs[rows]), labels[rows])
        return Perceptron(
            scaler.mean_, scaler.scale_, model.coefs_, model.intercepts_, model.n_iter_
        )

    # One BLAS thread a fit makes the weights independent of the number of cores. Unlike an
    # executor, this pool does not make Ctrl-C wait for the fits.
    with threadpool_limits(1), warnings.catch_warnings(), ThreadPool(len(subsets)) as pool:
        warnings.simplefilter("ignore", ConvergenceWarning)  # The method sets the limit.
        return pool.map(fit, subsets)
