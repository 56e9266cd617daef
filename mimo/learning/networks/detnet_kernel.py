"""All layers of a tied DetNet as one kernel for the CPU, with frames as SIMD lanes.

The arithmetic of a layer is not written again here. The network's own function is run once on
stand-ins for a single unknown, and this file puts the loops and the product H'H x around it.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mimo.kernels.elimination import grouped, ungrouped
from mimo.kernels.lanes import allocate
from mimo.kernels.tracing import Rows, Trace, Traced, Value
from mimo.learning.networks.detnet_architecture import Architecture
from mimo.learning.networks.traced import TracedTensor

Update = Callable[..., tuple[Any, Any]]


def kernel_of(
    update: Update, architecture: Architecture, stack: Sequence[Sequence[Tensor]]
) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a function from H'H and H'y, with the batch axis last, to the last x."""
    run = _compile(update, architecture, tuple(tuple(each.shape) for each in stack[0]))
    weights = torch.cat([each.flatten() for layer in stack for each in layer]).numpy()
    size = architecture.unknowns

    def estimate(gram: Tensor, matched: Tensor) -> Tensor:
        if (gram.shape[:2], gram.shape[1:]) != (
            (size, size),
            matched.shape,
        ):  # Nothing else checks.
            raise ValueError(f"H'H and H'y should have {size} unknowns, and the same batch.")
        inputs = [grouped(each.float().numpy(force=True)) for each in (gram, matched)]
        result = np.empty_like(inputs[1])
        scratch = allocate(size, size), allocate(size), allocate(size, architecture.state_width + 2)
        run([*inputs, weights, *scratch, result], [result.shape[1]])
        return torch.from_numpy(ungrouped(result, matched.shape[1]))

    return estimate


@cache
def _compile(update: Update, sizes: Architecture, shapes: tuple[tuple[int, ...], ...]) -> Traced:
    trace, size, width = Trace(arrays=7, integers=1), sizes.unknowns, sizes.state_width
    grams, every_matched, weights, gram, echoes, states, result = trace.arrays
    (groups,), counts = trace.integers, [math.prod(shape) for shape in shapes]
    stride = width + 2  # An unknown's state is its entry of H'y, x and then v.

    with trace.loop(groups) as group:
        with trace.loop(size) as i:  # Gathered, a group's matrices stay in the cache.
            with trace.loop(size) as j:
                gram[i * size + j] = grams.floats((j * size + i) * groups + group)
            states[i * stride] = every_matched.floats(i * groups + group)
            for row in range(1, stride):
                states[i * stride + row] = 0.0
        with trace.loop(sizes.layers) as layer:
            with trace.loop(size) as i:
                row_of, total = gram.at(i * size), gram.constant(0.0)
                for k in range(size):
                    total = row_of.floats(k).times_plus(states.floats(k * stride + 1), total)
                echoes[i] = total
            with trace.loop(size) as i:
                for lane, lanes in trace.registers():
                    state, first = states.at(i * stride, lane, lanes), layer * sum(counts)
                    matched, x, *v = map(state.floats, range(stride))
                    echo = echoes.at(i, lane, lanes).floats(0)
                    own = []
                    for shape, count in zip(shapes, counts, strict=True):
                        entries = [_spread(weights, first + k, lanes) for k in range(count)]
                        own.append(TracedTensor.of(entries, *shape))
                        first += count
                    vectors = (TracedTensor.of([each], 1, 1) for each in (matched, echo, x))
                    outputs = update(*vectors, TracedTensor.of(v, -1, 1, 1), own, sizes.residual)
                    for row, value in enumerate(
                        [*outputs[0].values.flat, *outputs[1].values.flat], 1
                    ):
                        state[row] = value
        with trace.loop(size) as i:
            result[i * groups + group] = states.floats(i * stride + 1)
    return trace.compile()


def _spread(scalars: Rows, index: Value, lanes: int) -> Value:
    """Give one float of an array to each lane."""
    builder, one = scalars.builder, scalars.at(0, index, lanes=1).floats(0).code
    return Value(
        builder, builder.shuffle_vector(one, one, scalars.at(0, 0, lanes).constant(0).code)
    )
