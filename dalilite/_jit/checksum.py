"""CRC-32C, for kernels."""

import operator

import numpy as np
from llvmlite import ir

from dalilite._jit.compiler import kernel
from dalilite._jit.fragments import fragment
from dalilite._jit.machine import pointer
from dalilite._jit.parameter_types import BytePtr
from dalilite._jit.target import HAS_CRC32C
from dalilite._jit.values import BUILDER, Value, call, llvm_type
from dalilite._jit.vector import fold, where

_POLYNOMIAL = 0x82F63B78
"""Castagnoli's, with its bits reversed."""


@fragment
def _add_bits(crc: Value, value: Value, bits: int) -> Value:
    """The checksum after the low `bits` bits of `value`, which are 8 or 64."""
    if HAS_CRC32C and bits == 64:
        return Value(call("llvm.x86.sse42.crc32.64.64", crc.ir.type, crc.ir, value.ir), np.int64)
    # A CRC is linear: each set bit of `crc ^ value` contributes a constant, and the constants are
    # combined by XOR. That of the last bit is the polynomial, and each earlier bit's has gone
    # through the shift register once more.
    constants = [_POLYNOMIAL]
    while len(constants) < bits:
        previous = constants[-1]
        constants.append((previous >> 1) ^ (_POLYNOMIAL if previous & 1 else 0))
    terms = Value(ir.Constant(llvm_type(np.dtype(np.uint32), bits), constants[::-1]), np.uint32)
    mixed = (crc ^ value).astype(f"u{bits // 8}")
    is_set = Value(BUILDER.get().bitcast(mixed.ir, llvm_type(np.dtype(np.bool_), bits)), np.bool_)
    total = fold(where(is_set, terms, 0), operator.xor).astype(np.int64)
    if bits < 32:
        return total ^ (crc >> bits)  # The rest of the register is only shifted.
    return total


@kernel
def crc32c(data: BytePtr, size: int) -> int:
    """Castagnoli's checksum of some bytes."""
    crc = 0xFFFFFFFF
    words = pointer(data, np.int64)
    for index in range(size // 8):
        crc = _add_bits(crc, words[index], 64)
    for index in range(size - size % 8, size):
        crc = _add_bits(crc, data[index], 8)
    return crc ^ 0xFFFFFFFF
