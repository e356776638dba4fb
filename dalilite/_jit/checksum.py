"""CRC-32C, for kernels."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir

from dalilite._jit.compiler import kernel
from dalilite._jit.fragments import fragment
from dalilite._jit.machine import pointer
from dalilite._jit.target import HAS_CRC32C
from dalilite._jit.values import BUILDER, Value, call, llvm_type
from dalilite._jit.vector import fold, where

_POLYNOMIAL = 0x82F63B78


@fragment
def _add_bits(crc: Value, value: Value, bits: int) -> Value:
    if HAS_CRC32C and bits == 64:
        return Value(call("llvm.x86.sse42.crc32.64.64", crc.ir.type, crc.ir, value.ir), np.int64)
    # The checksum is linear, so each bit adds a constant. That makes it a sum over a vector.
    constants = [_POLYNOMIAL]
    while len(constants) < bits:
        constants.append(constants[-1] >> 1 ^ _POLYNOMIAL * (constants[-1] & 1))
    terms = Value(ir.Constant(llvm_type(np.dtype(np.uint32), bits), constants[::-1]), np.uint32)
    chosen = BUILDER.get().bitcast(
        (crc ^ value).astype(f"u{bits // 8}").ir, llvm_type(np.dtype(np.bool_), bits)
    )
    total = fold(where(Value(chosen, np.bool_), terms, 0), operator.xor).astype(np.int64)
    return total ^ crc >> bits if bits < 32 else total


@kernel
def crc32c(data: Any, size: int) -> int:
    """Castagnoli's checksum of some bytes."""
    crc, words = 0xFFFFFFFF, pointer(data, np.int64)
    for index in range(size // 8):
        crc = _add_bits(crc, words[index], 64)
    for index in range(size - size % 8, size):
        crc = _add_bits(crc, data[index], 8)
    return crc ^ 0xFFFFFFFF
