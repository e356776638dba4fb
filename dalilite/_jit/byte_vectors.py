"""Operations on vectors of uint8 for which LLVM does not find x86's shortest instructions."""

from collections.abc import Iterable, Sequence

import numpy as np

from dalilite._jit.target import VECTOR_REGISTER
from dalilite._jit.values import Pointer, Value, call, constant
from dalilite._jit.vector import interleave, shuffle, where

BYTE_LANES = 64
"""How many keys `look_up_bytes` takes at once."""


def pick_widened(vector: Value, lanes: Iterable[int]) -> Value:
    """Some lanes of a vector. uint8 become int32, as they must on their way to float32."""
    if vector.dtype != np.uint8 or not VECTOR_REGISTER:
        return shuffle([vector], lanes)
    # One shuffle both picks the bytes and, on a little-endian CPU, puts zeros above them.
    # `zero` is the number of the first lane of the second vector, which is all zeros.
    zero = vector.lanes or 1
    spread = [source for lane in lanes for source in (lane, zero, zero, zero)]
    return shuffle([vector, constant(0, np.uint8, zero)], spread).view(np.int32)


def interleave_narrowed(vectors: Sequence[Value]) -> Value:
    """As `interleave`, and faster for three vectors of uint8 that were just made from int32."""
    if vectors[0].dtype != np.uint8 or len(vectors) != 3 or not VECTOR_REGISTER:
        return interleave(vectors)
    first, second, third = (vector.astype(np.uint32) for vector in vectors)
    padded = (first | (second << 8) | (third << 16)).view(np.uint8)
    return shuffle([padded], [lane for lane in range(padded.lanes or 1) if lane % 4 < 3])


def look_up_bytes(table: Pointer, keys: Value) -> Value:
    """``table[keys]``, for a table of 256 uint8 and a vector of `BYTE_LANES` uint8."""

    def in_half(start: int) -> Value:
        # The instruction picks among 128 bytes, by the lower seven bits of each key.
        low, high = ((table + start + offset).load(BYTE_LANES).ir for offset in (0, BYTE_LANES))
        picked = call("llvm.x86.avx512.vpermi2var.qi.512", keys.ir.type, low, keys.ir, high)
        return Value(picked, np.uint8)

    return where(keys < 128, in_half(0), in_half(128))
