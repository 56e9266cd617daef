"""Machine code from Python that is run once, on stand-ins for SIMD registers.

Python's own loops and look-ups happen while it is traced, so only the arithmetic is left. LLVM
compiles that in hundredths of a second, where Numba takes seconds. No operation is fused or
reordered unless the trace says so.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from mimo.kernels.fused import emit_multiply_add
from mimo.kernels.lanes import WIDTH

Traced = Callable[[Sequence[NDArray[Any]], Sequence[int]], None]

_FLOAT, _WORD, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _operator(on_words: str, on_floats: str = "") -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        is_float = getattr(self.code.type, "element", None) == _FLOAT
        emit = getattr(self.builder, on_floats if is_float else on_words)
        return Value(self.builder, emit(self.code, self._code_of(other)))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An index, or some lanes of float32 or int32. `>>` shifts zeros in."""

    builder: Any
    code: Any

    __add__, __sub__ = _operator("add", "fadd"), _operator("sub", "fsub")
    __mul__, __and__, __or__ = _operator("mul", "fmul"), _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.code))

    def like(self, constant: float) -> "Value":
        """Return a constant of this value's type."""
        return Value(self.builder, self.code.type(constant))

    def times_plus(self, factor: Any, term: "Value") -> "Value":
        """Multiply and add, with one rounding where the CPU can."""
        operands = self.code, self._code_of(factor), term.code
        return Value(self.builder, emit_multiply_add(self.builder, operands))

    def minimum(self, other: "Value") -> "Value":
        """Return the lesser integer."""
        kind = self.code.type
        name, shape = f"llvm.smin.v{kind.count}i32", ir.FunctionType(kind, [kind] * 2)
        function = cgutils.get_or_insert_function(self.builder.module, shape, name)
        return Value(self.builder, self.builder.call(function, [self.code, other.code]))

    def is_(self, sign: str, other: Any) -> "Value":
        """Compare integers, and return -1 for true and 0 for false."""
        truth = self.builder.icmp_signed(sign, self.code, self._code_of(other))
        return Value(self.builder, self.builder.sext(truth, self.code.type))

    def choose(self, chosen: "Value", otherwise: "Value") -> "Value":
        """Choose like numpy.where, by the sign: a comparison's -1 is true."""
        truth = self.builder.icmp_signed("<", self.code, self._code_of(0))
        return Value(self.builder, self.builder.select(truth, chosen.code, otherwise.code))

    def bits(self) -> "Value":
        """Read floats as integers, or integers as floats."""
        element = _WORD if self.code.type.element == _FLOAT else _FLOAT
        kind = ir.VectorType(element, self.code.type.count)
        return Value(self.builder, self.builder.bitcast(self.code, kind))

    def _code_of(self, other: Any) -> Any:
        if not isinstance(other, Value):
            return self.code.type(other)
        if other.code.type != _INDEX or self.code.type == _INDEX:
            return other.code
        kind, word = self.code.type, self.builder.trunc(other.code, _WORD)  # For every lane.
        first = self.builder.insert_element(kind(None), word, _WORD(0))
        return self.builder.shuffle_vector(first, first, kind(None))


Complex = tuple[Value, Value]


@dataclass(frozen=True, eq=False)
class Rows:
    """Some lanes of an array of shape (rows, WIDTH). Indices are not checked."""

    builder: Any
    start: Any
    lanes: int = WIDTH

    def at(self, row: Value | int, lane: Value | int = 0, lanes: int = 0) -> "Rows":
        """Return the array from a row on, and with `lanes` only that many from `lane` on."""
        start = self.start
        for offset in row * WIDTH, lane:
            index = offset.code if isinstance(offset, Value) else _INDEX(offset)
            start = self.builder.gep(start, [index], inbounds=True, source_etype=_WORD)
        return Rows(self.builder, start, lanes or self.lanes)

    def floats(self, row: Value | int) -> Value:
        return self._load(row, _FLOAT)

    def words(self, row: Value | int) -> Value:
        return self._load(row, _WORD)

    def constant(self, value: float) -> Value:
        """Give a float or an integer to each of these lanes."""
        kind = ir.VectorType(_FLOAT if isinstance(value, float) else _WORD, self.lanes)
        return Value(self.builder, kind(value))

    def __setitem__(self, row: Value | int, value: Value | float) -> None:
        lanes = value if isinstance(value, Value) else self.constant(value)
        self.builder.store(lanes.code, self.at(row).start, align=4)

    def _load(self, row: Value | int, element: Any) -> Value:
        kind = ir.VectorType(element, self.lanes)
        return Value(self.builder, self.builder.load(self.at(row).start, align=4, typ=kind))


class Trace:
    """A function of some arrays and then some integers, while it is being written."""

    def __init__(self, arrays: int, integers: int) -> None:
        shape = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * arrays + [_INDEX] * integers)
        function = ir.Function(ir.Module(), shape, "traced")
        function.attributes.alignstack = 64  # Spilled registers then straddle no cache line.
        self._builder = ir.IRBuilder(function.append_basic_block())
        self.arrays = [Rows(self._builder, each) for each in function.args[:arrays]]
        self.integers = [Value(self._builder, each) for each in function.args[arrays:]]

    @contextmanager
    def loop(self, stop: Value | int, start: Value | int = 0) -> Iterator[Value]:
        """Leave a loop in the machine code."""
        first, last = (end.code if isinstance(end, Value) else _INDEX(end) for end in (start, stop))
        with cgutils.for_range(self._builder, last, first) as loop:
            yield Value(self._builder, loop.index)

    @contextmanager
    def only_if(self, comparison: Value) -> Iterator[None]:
        """Likewise leave a branch, on a comparison of indices."""
        with self._builder.if_then(self._builder.trunc(comparison.code, ir.IntType(1))):
            yield

    def registers(self) -> Iterator[tuple[Value, int]]:
        """Likewise loop over a group, a register at a time. Yield its first lane and its lanes."""
        lanes = 16 if llvm.get_host_cpu_features().get("avx512f") else 8
        with self.loop(WIDTH // lanes) as index:
            yield index * lanes, lanes

    def compile(self) -> Traced:
        """Return the function. Its arrays are writable, C-contiguous, and float32 or int32."""
        self._builder.ret_void()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
        )
        module = llvm.parse_assembly(str(self._builder.module))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        kinds = [ctypes.c_void_p] * len(self.arrays) + [ctypes.c_int64] * len(self.integers)
        function: Any = ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address("traced"))
        function.engine = engine  # It owns the machine code.

        def call(arrays: Sequence[NDArray[Any]], integers: Sequence[int]) -> None:
            # This refuses an array that is not contiguous, which `array.ctypes` would not.
            function(*map((ctypes.c_char * 0).from_buffer, arrays), *integers)

        return call
