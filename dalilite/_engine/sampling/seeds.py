"""Randomness as a pure function of a seed and a counter (the SplitMix64 generator)."""

import hashlib
import secrets
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import inlined
from dalilite._jit.batch_helpers import Ints, batch_helper

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_POSITION_BITS = 40
_DRAWN_AT_ONCE = 1 << 15
_FRESH_BITS = 31
_FRESH_MARK = 0x5EED5
"""The high bits of a seed that was drawn."""


def fresh_seed() -> int:
    """A seed for a pipeline that was given none."""
    return (_FRESH_MARK << _FRESH_BITS) | secrets.randbits(_FRESH_BITS)


def is_fresh(seed: int) -> bool:
    """Whether a seed came from `fresh_seed`, so that each rank has another."""
    return seed >> _FRESH_BITS == _FRESH_MARK


def derive(*parts: int | str) -> np.uint64:
    """A key that depends on every part."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def draw(key: Any, counter: Any) -> Any:
    """The 64 random bits at `counter` in the stream of `key`; both are uint64, or arrays of it."""
    bits = key + (counter + np.uint64(1)) * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


_draw = inlined(draw)


@inlined
def unit(key: np.uint64, counter: int) -> float:
    """For kernels: the number in ``[0, 1)`` at `counter` in the stream of `key`."""
    top_53_bits = _draw(key, np.uint64(counter)) >> np.uint64(11)
    return float(np.int64(top_53_bits)) * 2.0**-53


@inlined
def row_key(key: np.uint64, epoch: int, position: int) -> np.uint64:
    """For compiled code: the key of one sample, in the stream of `key`."""
    return _draw(key, np.uint64((epoch << _POSITION_BITS) | position))


@batch_helper
def fill_keys(key: np.uint64, epochs: Ints, positions: Ints, keys: Ints) -> None:
    """Derive a key for each sample of a batch."""
    for row in range(len(keys)):
        keys[row] = row_key(key, epochs[row], positions[row])


def permutation(key: np.uint64, count: int) -> Array:
    """A random order of ``range(count)`` that no NumPy release can change."""
    values = np.arange(count, dtype=np.uint64)
    for start in range(0, count, _DRAWN_AT_ONCE):  # So that the temporaries stay small.
        part = values[start : start + _DRAWN_AT_ONCE]
        part[:] = draw(key, part)
    # One stream never repeats a value, so every sorting algorithm agrees.
    return np.argsort(values)


@batch_helper
def shuffle_runs(key: np.uint64, values: Ints, ends: Ints) -> None:
    """Shuffle each run of `values` in place (Fisher and Yates), given where the runs end."""
    start = 0
    for end in ends:
        for at in range(start + 1, end):
            other = start + int(unit(key, at) * (at + 1 - start))
            values[at], values[other] = values[other], values[at]
        start = end
