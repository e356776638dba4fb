"""Reading options in a row set-up, where each is a constant or a sample."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.enums import DALIDataType, to_dali_type
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import (
    MAX_COORDINATE,
    Option,
    constant_table,
    coordinate_complaint,
    count_complaint,
    require_count,
)
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

_UINT8, _UINT16, _UINT32, _UINT64, _INT8, _INT16, _INT32, _INT64 = map(int, list(DALIDataType)[1:9])
_FLOAT16, _FLOAT32, _FLOAT64, _BOOL = map(int, list(DALIDataType)[9:])
_TARGETS = [np.dtype(name) for name in ("float32", "float64", "int64", "uint64", "bool")]
_NO_COORDINATE, _WRONG_COUNT = 1, 2


@inlined
def _read_whole(source: int, code: int, index: int) -> int:
    if code in (_UINT8, _BOOL):
        return pointer(source, np.uint8)[index]
    if code == _INT8:
        return pointer(source, np.int8)[index]
    if code == _UINT16:
        return pointer(source, np.uint16)[index]
    if code == _INT16:
        return pointer(source, np.int16)[index]
    if code == _UINT32:
        return pointer(source, np.uint32)[index]
    if code == _INT32:
        return pointer(source, np.int32)[index]
    return pointer(source, np.int64)[index]


@inlined
def _read(source: int, code: int, index: int) -> tuple[float, int]:
    """One element of the `DALIDataType` `code`: as float64, and truncated to int64."""
    if code == _FLOAT32:
        real = np.float64(pointer(source, np.float32)[index])
    elif code == _FLOAT64:
        real = pointer(source, np.float64)[index]
    elif code == _FLOAT16:
        real = np.float64(_half_at(pointer(source + 2 * index, np.uint16)))
    else:
        whole = _read_whole(source, code, index)
        return np.float64(np.uint64(whole)) if code == _UINT64 else np.float64(whole), whole
    return real, int(real) if abs(real) < 2.0**63 else -(2**63)


@fragment
def _half_at(bits: Pointer) -> Value:
    return convert(bits.view(np.float16).load(), np.float32)


@pool_kernel(
    source=ADDRESS,
    source_type="i8",
    source_count="i8",
    target=ADDRESS,
    target_type="i8",
    count="i8",
    repeats="?",
    bounded="?",
    bad="f8",
)
def _convert_numbers(job: Any, thread: Any, variant: None) -> int:
    # One function for all types, since options have too few numbers to gain from their own code.
    is_repeated = job.repeats and job.source_count == 1
    if job.source_count != job.count and not is_repeated:
        return _WRONG_COUNT
    is_whole = job.target_type in (_INT64, _UINT64)
    for index in range(job.count):
        real, whole = _read(job.source, job.source_type, 0 if is_repeated else index)
        if job.bounded and (not abs(real) <= MAX_COORDINATE or (is_whole and real != whole)):
            job.bad = real
            return _NO_COORDINATE
        if is_whole:
            pointer(job.target, np.int64)[index] = whole
        elif job.target_type == _FLOAT32:
            pointer(job.target, np.float32)[index] = real
        elif job.target_type == _FLOAT64:
            pointer(job.target, np.float64)[index] = real
        else:
            pointer(job.target, np.uint8)[index] = real != 0
    return 0


class UnknownLength(ValueError):
    """A set-up needs a sample's size or extents, and they are not fixed.

    If an earlier stage of the program makes `slot`, the program is cut before this stage. The
    sample then comes as a batch, whose rows may well agree.
    """

    def __init__(self, slot: Slot, complaint: str) -> None:
        super().__init__(complaint)
        self.slot = slot


def numbers(
    row: RowBuilder,
    name: str,
    value: Option,
    length: int | None = None,
    dtype: DTypeLike = np.float32,
    *,
    bounded: bool = False,
    repeats: bool = True,
) -> Cells:
    """An option's values, as read-only cells. With `length`, a single number `repeats` to fill it.

    Args:
        dtype: float32, float64, int64, uint64 or bool. Values convert as in C.
        bounded: For sizes and positions: they must be below 2**31, and whole for an integer dtype.
    """
    dtype = np.dtype(dtype)
    if isinstance(value, Slot) and value.known is not None:
        value = tuple(value.known.ravel().tolist())
    count = value.fixed_size if isinstance(value, Slot) else np.size(value)
    if count is not None:
        require_count(name, count, length, repeats=repeats)
    if not isinstance(value, Slot):
        return row.constant(constant_table(value, 1, name, length, dtype, bounded)[0], dtype)
    if (length := count if length is None else length) is None:
        raise UnknownLength(value, f"expected equally many values of {name} for every sample")
    inline = value.storage.inline
    is_ready = inline is not None and value.dtype == inline.dtype == dtype and len(inline) == length
    if inline is not None and is_ready and not bounded:
        return inline
    target = row.cells(length, dtype)
    _convert(row, name, value, target, row.constant(length), bounded=bounded, repeats=repeats)
    return target


def _convert(
    row: RowBuilder,
    name: str,
    source: Slot,
    target: Cells | Slot,
    count: Cells,
    *,
    bounded: bool,
    repeats: bool,
) -> None:
    assert target.dtype in _TARGETS
    job = row.job(
        _convert_numbers,
        source_type=to_dali_type(source.dtype),
        source_count=row.size(source),
        target_type=to_dali_type(target.dtype),
        count=count,
        repeats=repeats,
        bounded=bounded,
    )

    def complaint(at: Failure) -> str:
        if at.status == _NO_COORDINATE:
            return coordinate_complaint(name, np.array([at(job.field("bad"))]), target.dtype)
        return count_complaint(name, at(job.field("source_count")), at(count), repeats=repeats)

    row.run(
        job, reads={"source": source}, writes={"target": target}, is_cheap=True, fails=complaint
    )


def number(
    row: RowBuilder,
    name: str,
    value: Option,
    dtype: DTypeLike = np.float32,
    *,
    bounded: bool = False,
) -> Cells:
    """As `numbers`, for an option that is a single number."""
    return numbers(row, name, value, 1, dtype, bounded=bounded)[0]


def flag(row: RowBuilder, name: str, value: Option) -> Cells:
    """Whether an option's single number is not zero."""
    return number(row, name, value, np.bool_)


def listed(
    row: RowBuilder, name: str, value: Option, dtype: DTypeLike = np.float32
) -> Cells | Slot:
    """As `numbers`, for a list whose length may differ between rows. A step takes either result."""
    if not isinstance(value, Slot) or value.fixed_size is not None:
        return numbers(row, name, value, dtype=dtype)
    if value.dtype == dtype:
        return value
    target = row.like(value, dtype)
    _convert(row, name, value, target, row.size(value), bounded=False, repeats=False)
    return target
