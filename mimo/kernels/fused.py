"""The multiply-add of lanes, for results that must not depend on which product a compiler fuses."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


def emit_multiply_add(builder: Any, operands: Any) -> Any:
    """Write a b + c for three vectors of float32, with one rounding where the CPU can."""
    kind = operands[0].type
    name, shape = f"llvm.fmuladd.v{kind.count}f32", ir.FunctionType(kind, [kind] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, _, values: emit_multiply_add(builder, values)


multiply_add = intrinsic(_multiply_add)
