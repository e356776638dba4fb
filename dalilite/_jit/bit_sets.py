"""An int64 as a set of the numbers 0 to 63, for kernels."""

import numpy as np
from llvmlite import ir

from dalilite._jit.compiler import inlined
from dalilite._jit.fragments import fragment
from dalilite._jit.target import DEPOSITS_BITS
from dalilite._jit.values import BUILDER, Value, call, llvm_type
from dalilite._jit.vector import intrinsic


@fragment
def trailing_zeros(bits: Value) -> Value:
    """The number of the lowest set bit, or 64 if there is none."""
    return Value(call("llvm.cttz.i64", bits.ir.type, bits.ir, ir.IntType(1)(0)), np.int64)


@fragment
def count_ones(bits: Value) -> Value:
    """How many bits are set."""
    return intrinsic("ctpop", bits)


@fragment
def reverse_bits(bits: Value) -> Value:
    """Exchange bit 0 with bit 63, bit 1 with bit 62, and so on."""
    return intrinsic("bitreverse", bits)


def as_mask(bits: Value) -> Value:
    """A boolean vector of 64 lanes, with the lowest bit first. It is the inverse of `as_bits`."""
    return Value(BUILDER.get().bitcast(bits.ir, llvm_type(np.dtype(np.bool_), 64)), np.bool_)


@fragment
def _deposit_at_once(source: Value, places: Value) -> Value:
    return Value(call("llvm.x86.bmi.pdep.64", source.ir.type, source.ir, places.ir), np.int64)


@inlined
def _deposit_one_by_one(source: int, places: int) -> int:
    result = 0
    while source != 0 and places != 0:
        lowest_place = places & -places
        result |= lowest_place * (source & 1)
        places ^= lowest_place
        source >>= 1
    return result


deposit_bits = _deposit_at_once if DEPOSITS_BITS else _deposit_one_by_one
"""``deposit_bits(source, places)`` moves bit n of `source` to the nth set bit of `places`."""
