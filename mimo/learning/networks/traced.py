"""Stand-ins for tensors, which turn the torch code that runs on them into SIMD instructions.

They offer only the operations that DetNet's layer uses. See `mimo.kernels.tracing`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.tracing import Value


def _clip(value: Value, sign: str, limit: float) -> Value:
    """Return the limit where `value sign limit` holds. NaN stays NaN."""
    builder, edge = value.builder, value.like(limit).code
    beyond = builder.fcmp_ordered(sign, value.code, edge)
    return Value(builder, builder.select(beyond, edge, value.code))


_clipped: Any = np.frompyfunc(_clip, 3, 1)
_times_plus: Any = np.frompyfunc(Value.times_plus, 3, 1)


@dataclass(frozen=True)
class TracedTensor:
    """An array whose entries are the `Value`s of a trace."""

    values: NDArray[np.object_]

    @classmethod
    def of(cls, entries: Sequence[Value], *shape: int) -> "TracedTensor":
        return cls(np.array(entries, object).reshape(shape))

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], _: Any, args: Sequence[Any], kwargs: Any = None
    ) -> Any:
        return getattr(cls, function.__name__)(*args, **kwargs or {})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "TracedTensor":
        return TracedTensor(self.values[index])

    def view(self, *shape: int) -> "TracedTensor":
        return TracedTensor(self.values.reshape(shape))

    def sum(self, axis: int) -> "TracedTensor":
        return TracedTensor(self.values.sum(axis))

    def relu_(self) -> "TracedTensor":
        self.values[...] = _clipped(self.values, "<", 0.0)
        return self

    def hardtanh(self, min_val: float, max_val: float, inplace: bool) -> "TracedTensor":
        return TracedTensor(_clipped(_clipped(self.values, "<", min_val), ">", max_val))

    def lerp(self, end: "TracedTensor", weight: float) -> "TracedTensor":
        return TracedTensor(self.values + (end.values - self.values) * weight)

    def split_with_sizes(self, sizes: Sequence[int]) -> list["TracedTensor"]:
        return list(map(TracedTensor, np.split(self.values, list(accumulate(sizes[:-1])))))

    @staticmethod
    def cat(tensors: Sequence["TracedTensor"]) -> "TracedTensor":
        return TracedTensor(np.concatenate([each.values for each in tensors]))

    def addmm(self, matrix: "TracedTensor", column: "TracedTensor") -> "TracedTensor":
        """Return self + matrix @ column, for a single column."""
        sums = self.values
        for weights, term in zip(matrix.values.T, column.values.squeeze(1), strict=True):
            sums = _times_plus(weights[:, None], term, sums)
        return TracedTensor(sums)
