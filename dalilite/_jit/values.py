"""Symbolic numbers and pointers. Operating on them emits LLVM instructions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.numba_internals import Builder, IrType, IrValue, emit_call

BUILDER: ContextVar[Builder] = ContextVar("the LLVM builder of the fragment being compiled")
BYTE_POINTER = ir.IntType(8).as_pointer()
_BOOL = np.dtype(np.bool_)


@contextlib.contextmanager
def emitting_with(builder: Builder) -> Iterator[None]:
    """Have operations on values emit their instructions through `builder`."""
    token = BUILDER.set(builder)
    try:
        yield
    finally:
        BUILDER.reset(token)


def llvm_type(dtype: np.dtype[Any], lanes: int | None = None) -> IrType:
    """The type of `dtype` in a register. float16 is held as its bits."""
    if dtype in (np.float32, np.float64):
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype == _BOOL else 8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


def call(name: str, result: IrType, *arguments: IrValue) -> IrValue:
    """Call an LLVM intrinsic or an external symbol with LLVM values."""
    return emit_call(BUILDER.get(), name, result, list(arguments))


def constant(number: float, dtype: DTypeLike, lanes: int | None = None) -> Value:
    """`number` as a scalar, or in every lane of a vector."""
    kind = np.dtype(dtype)
    if kind == np.float16:
        element = ir.Constant(llvm_type(kind), int(np.float16(number).view(np.uint16)))
    else:
        element = ir.Constant(llvm_type(kind), float(number) if kind.kind == "f" else int(number))
    if lanes is None:
        return Value(element, kind)
    return Value(ir.Constant(llvm_type(kind, lanes), [element] * lanes), kind)


def unify(left: Value | float, right: Value | float) -> tuple[Value, Value]:
    """Give two operands one type: a Python number takes a `Value`'s, and a scalar a vector's."""
    if not isinstance(left, Value):
        assert isinstance(right, Value)
        return constant(left, right.dtype, right.lanes), right
    if not isinstance(right, Value):
        return left, constant(right, left.dtype, left.lanes)
    if left.lanes and not right.lanes:
        right = right.astype(left.dtype).broadcast(left.lanes)
    elif right.lanes and not left.lanes:
        left = left.astype(right.dtype).broadcast(right.lanes)
    if (left.dtype, left.lanes) != (right.dtype, right.lanes):
        raise TypeError(f"cannot combine {left} with {right}; convert one with astype()")
    return left, right


_Operator = Callable[["Value", "Value | float"], "Value"]


def _arithmetic(signed: str, unsigned: str, real: str = "", *, swap: bool = False) -> _Operator:
    """An operator, from the names of its LLVM instruction for each kind of dtype."""

    def apply(self: Value, other: Value | float) -> Value:
        left, right = unify(other, self) if swap else unify(self, other)
        name = {"i": signed, "f": real}.get(left.dtype.kind, unsigned)
        return Value(getattr(BUILDER.get(), name)(left.ir, right.ir), left.dtype)

    return apply


def _comparison(symbol: str) -> _Operator:
    def apply(self: Value, other: Value | float) -> Value:
        left, right = unify(self, other)
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"i": "icmp_signed", "f": real}.get(left.dtype.kind, "icmp_unsigned")
        return Value(getattr(BUILDER.get(), name)(symbol, left.ir, right.ir), _BOOL)

    return apply


class Value:
    """A scalar, or a vector of any length, with a NumPy dtype. Integers wrap around.

    ``/`` and ``%`` are C's: they truncate, and an integer divisor must not be 0.
    LLVM splits a vector over as many registers as the target needs.
    """

    def __init__(self, value: IrValue, dtype: DTypeLike) -> None:
        self.ir = value
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.lanes: int | None = value.type.count if isinstance(value.type, ir.VectorType) else None

    def __repr__(self) -> str:
        return f"{self.dtype}x{self.lanes}" if self.lanes else str(self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a fragment cannot branch on a run-time value; use where()")

    __add__ = __radd__ = _arithmetic("add", "add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "mul", "fmul")
    __sub__ = _arithmetic("sub", "sub", "fsub")
    __rsub__ = _arithmetic("sub", "sub", "fsub", swap=True)
    __truediv__ = _arithmetic("sdiv", "udiv", "fdiv")
    __mod__ = _arithmetic("srem", "urem", "frem")
    __and__ = _arithmetic("and_", "and_")
    __or__ = _arithmetic("or_", "or_")
    __xor__ = _arithmetic("xor", "xor")
    __lshift__ = _arithmetic("shl", "shl")
    __rshift__ = _arithmetic("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def astype(self, dtype: DTypeLike) -> Value:
        """Convert as C does. A float must fit the integer type; `convert` has no such limit."""
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target == _BOOL:
            return self.differs(0)
        wider = target.itemsize > source.itemsize or source == _BOOL
        if source.kind == "f" and target.kind == "f":
            name = "fpext" if wider else "fptrunc"
        elif source.kind == "f":
            name = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif wider:
            name = "sext" if source.kind == "i" else "zext"
        else:
            name = "trunc"
        return Value(getattr(BUILDER.get(), name)(self.ir, llvm_type(target, self.lanes)), target)

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another dtype. A vector's length follows the item size."""
        target = np.dtype(dtype)
        lanes = self.lanes and self.lanes * self.dtype.itemsize // target.itemsize
        return Value(BUILDER.get().bitcast(self.ir, llvm_type(target, lanes)), target)

    def broadcast(self, lanes: int) -> Value:
        """This scalar in every lane."""
        builder = BUILDER.get()
        index = ir.IntType(32)
        first = builder.insert_element(constant(0, self.dtype, lanes).ir, self.ir, index(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(index, lanes)(None))
        return Value(spread, self.dtype)


class Pointer:
    """The address of elements of one dtype. Nothing checks bounds or needs alignment."""

    def __init__(self, value: IrValue, dtype: DTypeLike) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.ir = BUILDER.get().bitcast(value, llvm_type(self._stored).as_pointer())

    @property
    def _stored(self) -> np.dtype[Any]:
        return np.dtype(np.uint8) if self.dtype == _BOOL else self.dtype

    def _typed(self, lanes: int | None) -> IrValue:
        return BUILDER.get().bitcast(self.ir, llvm_type(self._stored, lanes).as_pointer())

    def __add__(self, count: Value | int) -> Pointer:
        index = count.astype(np.int64) if isinstance(count, Value) else constant(count, np.int64)
        return Pointer(BUILDER.get().gep(self.ir, [index.ir]), self.dtype)

    def __sub__(self, count: Value | int) -> Pointer:
        return self + (0 - count)

    def __getitem__(self, index: Value | int) -> Value:
        """One element. Narrow integers widen to int64, as in the rest of a kernel."""
        element = (self + index).load()
        narrow = self.dtype.kind in "iu" and self.dtype.itemsize < 8
        return element.astype(np.int64) if narrow else element

    def __setitem__(self, index: Value | int, element: Value) -> None:
        (self + index).store(element.astype(self.dtype))

    def view(self, dtype: DTypeLike) -> Pointer:
        """The same address, holding another dtype."""
        return Pointer(self.ir, dtype)

    def load(self, lanes: int | None = None) -> Value:
        """Read a scalar, or `lanes` consecutive elements."""
        loaded = BUILDER.get().load(self._typed(lanes), align=1)
        return Value(loaded, self._stored).astype(self.dtype)

    def store(self, value: Value) -> None:
        """Write a scalar or a vector of this pointer's dtype."""
        if value.dtype != self.dtype:
            raise TypeError(f"cannot store {value} among {self.dtype} elements")
        BUILDER.get().store(value.astype(self._stored).ir, self._typed(value.lanes), align=1)

    def stream(self, vector: Value) -> None:
        """A non-temporal store, past the caches. The address must be a multiple of the size."""
        builder = BUILDER.get()
        size = (vector.lanes or 1) * self.dtype.itemsize
        written = builder.store(vector.ir, self._typed(vector.lanes), align=size)
        written.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
