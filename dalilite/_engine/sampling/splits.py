"""Choosing a share of the samples by a hash of each one's name.

Users' trained models depend on which samples a split has, so these hashes must never change.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._jit.batch_helpers import Ints, batch_helper

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_Bytes = Annotated[Array, np.uint8, 1]
_Hashes = Annotated[Array, np.uint64, 1]


@batch_helper
def _hash_each(names: _Bytes, ends: Ints, hashes: _Hashes) -> None:
    """FNV-1a."""
    for index in range(len(hashes)):
        bits = _FNV_OFFSET
        for at in range(ends[index], ends[index + 1]):
            bits = (bits ^ np.uint64(names[at])) * _FNV_PRIME
        hashes[index] = bits


def hashes_of_bytes(names: Array, ends: Array) -> Array:
    """A uint64 for each of some names that lie end to end, given 0 and then where each ends."""
    hashes = np.empty(len(ends) - 1, np.uint64)
    _hash_each(names.copy(), ends.copy(), hashes)  # Batch helpers take only writable arrays.
    return seeds.draw(np.uint64(0), hashes)  # FNV's high bits hardly depend on the last byte.


def hashes_of(names: Iterable[str]) -> Array:
    """As `hashes_of_bytes`, of the names' UTF-8."""
    content = bytearray()

    def end_of(name: str) -> int:
        content.extend(name.encode(errors="surrogateescape"))
        return len(content)

    ends = np.append(0, np.fromiter(map(end_of, names), np.int64))
    return hashes_of_bytes(np.frombuffer(content, np.uint8), ends)


def within(container: str, members: Array) -> Array:
    """The hashes of a file's samples, from the file's name and their own hashes or numbers."""
    return seeds.draw(hashes_of([container]), members.astype(np.uint64))


def in_split(hashes: Array, split: Sequence[float]) -> Array:
    """Whether each hash, as a fraction, lies from the split's start up to its end."""
    start, end = (np.uint64(round(share * 2**53)) for share in split)
    top_53_bits = hashes >> np.uint64(11)
    return (start <= top_53_bits) & (top_53_bits < end)
