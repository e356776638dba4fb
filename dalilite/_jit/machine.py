"""Raw memory, atomics, branch hints and indirect calls, for kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir

from dalilite._jit.fragments import RecordPointer, fragment
from dalilite._jit.numba_internals import emit_alloca, emit_memcpy, emit_memset
from dalilite._jit.target import VECTOR_REGISTER
from dalilite._jit.values import BUILDER, BYTE_POINTER, Pointer, Value, call, constant, llvm_type

_INT64 = ir.IntType(64)

CACHE_LINE = 64
"""The bytes in a cache line."""

POISON = np.zeros(1, np.uint8)
"""In the checked mode, the byte that fills scratch before a kernel uses it; otherwise 0."""
_POISON_SYMBOL = "dalilite_poison"
binding.add_symbol(_POISON_SYMBOL, POISON.ctypes.data)


@fragment
def pointer(place: Value | Pointer, dtype: np.dtype[Any]) -> Pointer:
    """Elements of `dtype` at an address, at another pointer or in an array."""
    if isinstance(place, Pointer):
        return place.view(dtype)
    return Pointer(BUILDER.get().inttoptr(place.ir, BYTE_POINTER), dtype)


@fragment
def address(place: Pointer) -> Value:
    """Where a pointer points, as int64."""
    return Value(BUILDER.get().ptrtoint(place.ir, _INT64), np.int64)


def record_at(dtype: np.dtype[Any]) -> Callable[..., Any]:
    """Make a fragment that views an address, or a pointer, as a record of `dtype`."""

    @fragment
    def view(place: Value | Pointer) -> RecordPointer:
        return RecordPointer(pointer(place, np.uint8), dtype)

    return view


@fragment
def local(dtype: np.dtype[Any], count: int) -> Pointer:
    """Uninitialized elements on the stack, valid until the calling kernel returns."""
    slot = emit_alloca(BUILDER.get(), llvm_type(np.dtype(dtype)), count)
    slot.align = CACHE_LINE
    return Pointer(slot, dtype)


@fragment
def poison_byte() -> Value:
    """Read `POISON` at run time, so that the checked mode needs no machine code of its own."""
    module = BUILDER.get().module
    if _POISON_SYMBOL not in module.globals:
        ir.GlobalVariable(module, ir.IntType(8), _POISON_SYMBOL)
    return Pointer(module.globals[_POISON_SYMBOL], np.uint8).load()


@fragment
def take_scratch(free: Value, dtype: np.dtype[Any], count: Value) -> tuple[Pointer, Value]:
    """Take `count` elements from a scratch area, using up to 63 more bytes to align them.

    Returns:
        The elements, and the next free address.
    """
    start = (free + (CACHE_LINE - 1)) & -CACHE_LINE
    size = count * np.dtype(dtype).itemsize
    # In the checked mode, fill all that is taken. Taking more than the call reserved then always
    # overwrites the red zone, even for an input on which the kernel itself would stop short of it.
    poison = poison_byte()
    with BUILDER.get().if_then(poison.differs(0).ir, likely=False):
        set_bytes(pointer(start, np.uint8), poison, size)
    return pointer(start, dtype), start + size


@fragment
def copy(target: Pointer, source: Pointer, count: Value) -> None:
    """Copy `count` elements between areas that do not overlap."""
    size = count * target.dtype.itemsize
    emit_memcpy(BUILDER.get(), target.view(np.uint8).ir, source.view(np.uint8).ir, size.ir)


@fragment
def set_bytes(target: Pointer, value: Value, count: Value) -> None:
    """Set `count` bytes."""
    emit_memset(BUILDER.get(), target.view(np.uint8).ir, value.astype(np.uint8).ir, count.ir)


@fragment
def clear(target: Pointer, count: Value) -> None:
    """Set `count` elements to zero."""
    set_bytes(target, constant(0, np.uint8), count * target.dtype.itemsize)


@fragment
def fetch_add(counter: Pointer, amount: Value) -> Value:
    """Add atomically, and return the value before. It is a full memory fence."""
    return Value(BUILDER.get().atomic_rmw("add", counter.ir, amount.ir, "seq_cst"), counter.dtype)


@fragment
def load_shared(flag: Pointer) -> Value:
    """Read an element that another thread may be writing. It orders no other access."""
    loaded = BUILDER.get().load_atomic(flag.ir, "monotonic", flag.dtype.itemsize)
    return Value(loaded, flag.dtype)


def _prefetch(place: Pointer, *, writes: bool, locality: int) -> None:
    is_data = True  # The data cache, and not the instruction cache.
    options = [constant(flag, np.int32).ir for flag in (writes, locality, is_data)]
    call("llvm.prefetch.p0", ir.VoidType(), place.view(np.uint8).ir, *options)


@fragment
def prefetch(place: Pointer) -> None:
    """Start fetching a cache line that is about to be written. Any address is safe."""
    _prefetch(place, writes=True, locality=3)


@fragment
def read_ahead(place: Pointer) -> None:
    """Start fetching a line that will be read later, into the L2 cache. Any address is safe."""
    _prefetch(place, writes=False, locality=2)


def barrier(vectors: Sequence[Value]) -> None:
    """A compiler barrier: LLVM may not hoist later loads above it, nor unroll the loop around it.

    It prevents spills in an inner loop whose accumulators fill the registers. `vectors`, which must
    be one register each, are computed before it.
    """
    held = [vector.ir for vector in vectors] if VECTOR_REGISTER else []
    signature = ir.FunctionType(ir.VoidType(), [vector.type for vector in held])
    constraints = ",".join([VECTOR_REGISTER] * len(held) + ["~{memory}"])
    empty_assembly = BUILDER.get().asm(signature, "", constraints, held, side_effect=True)
    empty_assembly.attributes.add("convergent")  # This keeps the loop from being unrolled.


@fragment
def unlikely(condition: Value) -> Value:
    """`condition`, marked so that its branch is laid out as the cold one."""
    hinted = call("llvm.expect.i1", condition.ir.type, condition.ir, constant(0, np.bool_).ir)
    return Value(hinted, np.bool_)


@fragment
def choose(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Select one of two scalars without a branch, for a condition that cannot be predicted."""
    builder = BUILDER.get()
    result = builder.select(condition.ir, chosen.ir, otherwise.ir)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return Value(result, chosen.dtype)


def choose_pointer(condition: Value, chosen: Pointer, otherwise: Pointer) -> Pointer:
    """As `choose`, for pointers."""
    return pointer(choose(condition, address(chosen), address(otherwise)), chosen.dtype)


@fragment
def call_address(function: Value, first: Value, second: Value) -> Value:
    """Call machine code of the signature ``(first, second, 0) -> status``, all int64."""
    builder = BUILDER.get()
    signature = ir.FunctionType(_INT64, [_INT64] * 3)
    target = builder.inttoptr(function.ir, signature.as_pointer())
    return Value(builder.call(target, [first.ir, second.ir, _INT64(0)]), np.int64)


@fragment
def call_kernel(function: Value, job: Value, thread: Pointer) -> Value:
    """Call a compiled `PoolKernel` by its address, and return its status."""
    return call_address(function, job, address(thread))
