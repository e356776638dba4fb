"""`fn.decoders.numpy`."""

import functools
import io
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.batches.batch import MAX_AXES, Batch
from dalilite._engine.batches.enums import DALIDataType, to_dali_type
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._jit.batch_helpers import Ints, batch_helper
from dalilite._jit.machine import pointer

from ..tensor.cast import cast_batch
from . import whole
from .files import require_files

_LONGEST_HEADER = 1 << 16


class Header(NamedTuple):
    """What a ``.npy`` file says of its array, which lies from byte `offset` up to byte `end`."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    offset: int
    end: int


@functools.lru_cache(256)
def _parse_header(header: bytes) -> Header:
    stream = io.BytesIO(header)
    try:
        major_version, _ = npy.read_magic(stream)
        read = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(stream)
        to_dali_type(dtype.newbyteorder("="))
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways.
        raise ValueError(f"expected a .npy file of plain numbers: {error}") from None
    if len(shape) > MAX_AXES or min(shape, default=0) < 0 or max(shape, default=0) >= 2**40:
        raise ValueError(f"expected an array of at most {MAX_AXES} axes, got shape {shape}")
    end = len(header) + math.prod(shape) * dtype.itemsize
    return Header(shape, is_fortran, dtype, len(header), end)


def header_in(content: Array) -> Header:
    """The header that a file's bytes start with."""
    # After the magic string and the version, the header's length has 2 bytes, or later 4.
    start = content[:12].tobytes()
    text_start = 10 if start[6:7] == b"\x01" else 12
    size = len(start)
    if start.startswith(npy.MAGIC_PREFIX):
        size = text_start + int.from_bytes(start[8:text_start], "little")
    return _parse_header(content[: min(size, _LONGEST_HEADER)].tobytes())


@batch_helper
def _start_alike(addresses: Ints, sizes: Ints, length: int, least: int) -> bool:
    """Whether all files have `least` bytes, and the first one's first `length`."""
    for row in range(len(sizes)):
        if sizes[row] < least:
            return False
        for at in range(length):
            if pointer(addresses[row], np.uint8)[at] != pointer(addresses[0], np.uint8)[at]:
                return False
    return True


def _array(content: Array) -> Array:
    """The array in a file's bytes, without a copy."""
    header = header_in(content)
    whole.require(whole.Claim(least_bytes=header.end), len(content))
    values = content[header.offset : header.end].view(header.dtype)
    return values.reshape(header.shape, order="F" if header.is_fortran else "C")


def _all_like(first: Array, contents: Batch) -> Batch | None:
    """The batch, if the first array lies in its file as it is, and all have that header."""
    start = address_of(first) - int(contents.addresses[0])
    in_place = first.size and 0 < start < contents.sizes[0]
    if not (
        in_place and _start_alike(contents.addresses, contents.sizes, start, start + first.nbytes)
    ):
        return None
    shapes = np.empty((len(contents), first.ndim), np.int64)
    shapes[:] = first.shape
    return Batch(shapes, first.dtype, "", contents.addresses + start, contents.owner)


def _converted(context: OpContext, arrays: list[Array], dtype: DALIDataType) -> SetUp[list[Array]]:
    """Cast the arrays of each type apart, since no common type holds all of them exactly."""
    converted = list(arrays)
    for own in {array.dtype for array in arrays}:
        rows = [row for row, array in enumerate(arrays) if array.dtype == own]
        flat = Batch.borrow([arrays[row].reshape(-1) for row in rows])
        cast = yield from cast_batch(context.take(np.array(rows)), flat, dtype=dtype)
        for index, row in enumerate(rows):
            converted[row] = cast[index].reshape(arrays[row].shape)
    return converted


def arrays_in(
    context: OpContext, contents: Batch, *, dtype: DALIDataType | None = None
) -> SetUp[Batch]:
    """The array in each file, without a copy if it is in C order and has the type."""
    require_files(contents)
    arrays, errors = [], {}
    for row in range(len(context)):
        try:
            arrays.append(plain(_array(contents[row])))
        except ValueError as error:
            errors[row] = error
        if not row and arrays and (alike := _all_like(arrays[0], contents)) is not None:
            return (yield from cast_batch(context, alike, dtype=dtype))
    context.reject(errors)
    return (yield from as_batch(context, arrays, dtype))


def as_batch(context: OpContext, arrays: list[Array], dtype: DALIDataType | None) -> SetUp[Batch]:
    """An array for each row, converted to `dtype`. Without that, all must have one type."""
    if dtype is not None and len({array.dtype for array in arrays}) > 1:
        arrays = yield from _converted(context, arrays, dtype)
    kinds = [(array.dtype, array.ndim) for array in arrays]
    context.require(
        np.array([kind == kinds[0] for kind in kinds]),
        lambda row: "expected {} with {} axes, as in {}, got {} with {} axes".format(
            *kinds[0], context.provenance.describe(0), *kinds[row]
        ),
    )
    return (yield from cast_batch(context, Batch.borrow(arrays), dtype=dtype))


@operator(family="fn.decoders")
def numpy(encoded: DataNode, /, *, dtype: DALIDataType | None = None) -> DataNode:
    """The array of numbers in the bytes of each ``.npy`` file. Nothing is ever unpickled.

    Args:
        dtype: The type to convert to. Without it, all files must have the same.
    """
    return node(arrays_in, encoded, dtype=dtype)
