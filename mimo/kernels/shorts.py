"""SIMD values of 16-bit integers for Numba: `WIDTH` neighbouring entries of one flat array.

Like those of `lanes`, they are LLVM vectors. Their arithmetic is exact, so every CPU gives the
same result. A scalar operand is given to every lane, sums wrap round, and `>>` keeps the sign.
A value may start at any index, and indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, allocate, groups_of

Shorts = Any

_VECTOR = ir.VectorType(ir.IntType(16), WIDTH)


def zeros(size: int) -> NDArray[np.int16]:
    """Return a flat array that starts on a cache line."""
    array = allocate(groups_of(size // 2 + 1)).view(np.int16).reshape(-1)[:size]
    array.fill(0)
    return array


class _ShortsType(types.Type):  # type: ignore[misc]
    pass


_SHORTS = _ShortsType("shorts")


@register_model(_ShortsType)
class _ShortsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _ShortsType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Give each scalar to every lane."""

    def spread(value: Any, kind: Any) -> Any:
        if kind == _SHORTS:
            return value
        scalar = context.cast(builder, value, kind, types.int16)
        first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return [spread(*each) for each in zip(values, signature.args, strict=True)]


def _call(builder: Any, name: str, operands: list[Any]) -> Any:
    shape = ir.FunctionType(_VECTOR, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{WIDTH}i16")
    return builder.call(function, operands)


def _define(operation: Any, instruction: str) -> None:
    """Teach Numba a binary operator whose left operand is a SIMD value."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values))

    type_callable(operation)(lambda _: lambda left, right: _SHORTS if left == _SHORTS else None)
    for right in _ShortsType, types.Integer:
        lower_builtin(operation, _ShortsType, right)(lower)


for _name, _instruction in {"add": "add", "sub": "sub", "xor": "xor", "rshift": "ashr"}.items():
    _define(getattr(operator, _name), _instruction)


def _binary(name: str) -> Callable[[Shorts, Shorts], Shorts]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, name, _operands(context, builder, signature, values))

    def function(typing: Any, left: Any, right: Any) -> Any:
        return _SHORTS(left, right), emit

    return intrinsic(function)  # type: ignore[no-any-return]


def _magnitude(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "abs", [values[0], cgutils.false_bit])

    return _SHORTS(_SHORTS), emit


def _any_negative(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        signs = builder.icmp_signed("<", values[0], _VECTOR(None))
        return cgutils.is_true(builder, builder.bitcast(signs, ir.IntType(WIDTH)))

    return types.boolean(_SHORTS), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _load(typing: Any, array: Any, start: Any) -> Any:
    """Read array[start : start + WIDTH]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=2)

    return _SHORTS(array, types.intp), emit


def _store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Write array[start : start + WIDTH]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=2)
        return context.get_dummy_value()

    return types.none(array, types.intp, _SHORTS), emit


load, store, magnitude, any_negative = map(intrinsic, (_load, _store, _magnitude, _any_negative))
minimum, maximum = _binary("smin"), _binary("smax")
excess = _binary("usub.sat")  # max(left - right, 0), for operands that are not negative.
