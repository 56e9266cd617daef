"""SIMD values for Numba: the same number from each of `WIDTH` frames.

A kernel reads like the scalar algorithm, and each operation in it works on a whole group of
frames. The values are LLVM vectors, so they become the packed instructions of whatever CPU
compiles them, stay in registers across inner loops, and owe nothing to the auto-vectoriser.

Lanes hold float32, float64 or int32. A scalar operand is given to every lane, and `>>` shifts
zeros in. Arrays are C-contiguous, of shape (groups, ..., WIDTH). Indices are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from mimo.kernels.allocator import keep_freed_memory

# Four AVX2 registers a value: enough to hide latency and to share each table look-up.
WIDTH = 32

Lanes = Any
Floats = NDArray[np.float32]
Words = NDArray[np.int32]

keep_freed_memory()


def allocate(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    """Return an empty array of shape (*shape, WIDTH) that starts on a cache line."""
    size = math.prod(shape) * WIDTH
    memory = np.empty(size + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(*shape, WIDTH)


def groups_of(frames: int) -> int:
    """Return the number of groups that hold this many frames."""
    return -(-frames // WIDTH)


def to_lanes(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    """Turn shape (frames, ...) into (groups, ..., WIDTH), with zeros in the spare lanes."""
    padded: NDArray[Any] = np.zeros((groups_of(len(values)) * WIDTH, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    rows = padded.reshape(-1, WIDTH, math.prod(values.shape[1:])).transpose(0, 2, 1)
    return rows.copy().reshape(-1, *values.shape[1:], WIDTH)


def from_lanes(values: NDArray[Any], frames: int) -> NDArray[Any]:
    """Undo `to_lanes`."""
    return np.moveaxis(values, -1, 1).reshape(-1, *values.shape[1:-1])[:frames]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


_FLOATS, _DOUBLES = _LanesType(types.float32), _LanesType(types.float64)
_WORDS, _MASK = _LanesType(types.int32), _LanesType(types.boolean)
_ELEMENTS = {
    _FLOATS: ir.FloatType(),
    _DOUBLES: ir.DoubleType(),
    _WORDS: ir.IntType(32),
    _MASK: ir.IntType(1),
}


def _vector(kind: _LanesType) -> Any:
    return ir.VectorType(_ELEMENTS[kind], WIDTH)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _vector(kind))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _LanesType) -> Any:
    """Give a scalar to every lane, and leave lanes as they are."""
    if given == wanted:
        return value
    empty = ir.Constant(_vector(wanted), ir.Undefined)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_vector(_WORDS), None))


def _common(*kinds: Any) -> Any:
    """Return the one lanes type among operands that are otherwise scalars, or None."""
    lanes = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return lanes.pop() if len(lanes) == 1 and lanes <= {_FLOATS, _DOUBLES, _WORDS} else None


def _define(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Teach Numba a binary operator on lanes."""

    def typer(left: Any, right: Any) -> Any:
        kind = _common(left, right)
        return kind and (result or kind)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        operands = zip(values, signature.args, strict=True)
        return emit(builder, kind, *(_spread(context, builder, *each, kind) for each in operands))

    type_callable(operation)(lambda context: typer)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(operation, *pair)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        if kind != _WORDS:  # Fused multiply-adds, but no reordering: equal paths must tie.
            return getattr(builder, f"f{instruction}")(left, right, flags=["contract"])
        return getattr(builder, instruction)(left, right)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        return (builder.fcmp_ordered if kind != _WORDS else builder.icmp_signed)(sign, left, right)

    return emit


_INSTRUCTIONS = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div",
    "and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr",
}  # fmt: skip
for _name, _instruction in _INSTRUCTIONS.items():
    _define(getattr(operator, f"__{_name}__"), _arithmetic(_instruction))
    _define(getattr(operator, f"__i{_name}__"), _arithmetic(_instruction))
for _operation, _sign in (operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="):
    _define(_operation, _comparison(_sign), _MASK)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at array[*index, :], given the array and the index as the first two arguments."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    indices = [(values[1], index_kind)]
    if isinstance(index_kind, types.BaseTuple):
        indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    row = cgutils.intp_t(0)
    sizes = cgutils.unpack_tuple(builder, array.shape)[:-1]
    for size, index in zip(sizes, indices, strict=True):
        row = builder.add(builder.mul(row, size), context.cast(builder, *index, types.intp))
    rows = builder.bitcast(array.data, _vector(_LanesType(kind.dtype)).as_pointer())
    return builder.gep(rows, [row])


def _load(typing: Any, array: Any, index: Any) -> Any:
    """Read array[*index, :]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LanesType(array.dtype)(array, index), emit


def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one scalar, to array[*index, :]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _spread(context, builder, values[2], value, _LanesType(array.dtype))
        builder.store(lanes, _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, index, value), emit


def _splat(typing: Any, value: Any) -> Any:
    """Give a float or an integer to every lane."""
    kind = _FLOATS if isinstance(value, types.Float) else _WORDS
    return kind(value), lambda context, builder, _, values: _spread(
        context, builder, values[0], value, kind
    )


def _where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane, like numpy.where."""
    kind = _common(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], (chosen, otherwise), strict=True)
        return builder.select(values[0], *(_spread(context, builder, *s, kind) for s in sides))

    return kind(mask, chosen, otherwise), emit


def _sqrt(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(_vector(value), [_vector(value)])
        name = f"llvm.sqrt.v{WIDTH}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)

    return value(value), emit


def _pack(typing: Any, mask: Any) -> Any:
    """Turn a comparison's result into an integer whose bit i is lane i."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_MASK), emit


def _count_ones(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


def _conversion(instruction: str, given: _LanesType, wanted: _LanesType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], _vector(wanted))

    def convert(typing: Any, value: Any) -> Any:
        return wanted(given), emit

    return intrinsic(convert)


load, store, splat, where, sqrt = map(intrinsic, (_load, _store, _splat, _where, _sqrt))
pack, count_ones = intrinsic(_pack), intrinsic(_count_ones)
to_float = _conversion("sitofp", _WORDS, _FLOATS)
to_double = _conversion("fpext", _FLOATS, _DOUBLES)
bits_of = _conversion("bitcast", _FLOATS, _WORDS)
from_bits = _conversion("bitcast", _WORDS, _FLOATS)
