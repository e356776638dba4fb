"""A column's Arrow values as samples: where each lies in memory, and which are bad."""

from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES, Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.sampling.dataset import composed

from .columns import Column, Role, is_embedded_file, is_list, values_of, within_lists

UNKNOWN_CATEGORY = -1


class Content(Enum):
    """What a column's samples are."""

    NUMBERS = auto()
    TEXT = auto()
    FILES = auto()


class Kind(NamedTuple):
    """What all samples of a column have in common."""

    content: Content
    dtype: np.dtype[Any]
    ndim: int

    @property
    def is_whole_number(self) -> bool:
        """Whether each sample is one integer."""
        return not self.ndim and self.dtype.kind in "iu"


_TEXT = Kind(Content.TEXT, np.dtype(np.uint8), 1)
_FILES = Kind(Content.FILES, np.dtype(np.uint8), 1)


class Mark(IntEnum):
    """What is special about a cell. From `NULL` on, it is bad."""

    NONE = 0
    PATH = 1
    """It holds a file's path, in place of the file's bytes."""
    NULL = 2
    RAGGED = 3
    UNKNOWN = 4
    """It holds a category that has no number."""


class Cells(NamedTuple):
    """Some rows of a column, ready to be gathered into batches without touching Arrow.

    Attributes:
        records: A row for each cell: its value if it is a scalar, and else its address and extents.
        marks: Each cell's `Mark`, or None if none has one.
        owner: What keeps the memory alive that `records` point into.
    """

    records: Array
    marks: Array | None
    owner: object


def _is_any(kind: pa.DataType, names: str) -> bool:
    return any(getattr(pa.types, f"is_{name}")(kind) for name in names.split())


def _is_string(kind: pa.DataType) -> bool:
    return _is_any(kind, "string large_string string_view")


def _is_binary(kind: pa.DataType) -> bool:
    return _is_any(kind, "binary large_binary binary_view fixed_size_binary")


def kind_of(column: Column, top_type: pa.DataType) -> Kind | None:
    """A column's kind in one shard; None if it has only nulls or empty lists there."""
    kind = values_of(column, pa.nulls(0, top_type)).type
    tensor_shape = _tensor_shape(kind)
    ndim = 0
    while isinstance(kind, pa.BaseExtensionType | pa.DictionaryType) or is_list(kind):
        ndim += is_list(kind)
        kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind.value_type
    ndim = len(tensor_shape) if tensor_shape else ndim
    if pa.types.is_null(kind):
        return None
    is_number = _is_any(kind, "integer floating boolean decimal duration")
    is_text = _is_string(kind) or _is_any(kind, "timestamp date time")
    if column.role is Role.CATEGORIES and (is_number or is_text):
        return Kind(Content.NUMBERS, np.dtype(np.int64), ndim)
    if column.role is Role.PATHS:
        if not ndim and (is_text or is_embedded_file(kind) or pa.types.is_integer(kind)):
            return _FILES
        raise TypeError(f"expected a path in each row of {column}, got {top_type}")
    if is_number and ndim <= MAX_AXES:
        return Kind(Content.NUMBERS, _numpy_type(kind), ndim)
    if not ndim and is_text:
        return _TEXT
    if not ndim and column.role is Role.VALUES and (_is_binary(kind) or is_embedded_file(kind)):
        return _FILES
    hint = "; a list of names can be among the categories" if is_text else ""
    raise TypeError(
        f"expected numbers, lists of numbers, text or bytes in {column}, got {top_type}{hint}"
    )


def _tensor_shape(kind: pa.DataType) -> list[int]:
    """The shape that Arrow's tensor type gives its flat lists, in the order of memory."""
    return list(kind.shape) if isinstance(kind, pa.FixedShapeTensorType) else []


def _numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    return np.dtype(np.int64 if pa.types.is_duration(kind) else kind.to_pandas_dtype())


def category_key(name: str) -> str:
    """What is equal for two spellings of one category."""
    return composed(name.strip())


def category_text(values: pa.Array, column: Column) -> pa.Array:
    """Values as the text that categories are told apart by."""
    if column.stored_names and pa.types.is_integer(values.type):
        is_named = pc.and_(pc.greater_equal(values, 0), pc.less(values, len(column.stored_names)))
        return pa.array(column.stored_names).take(pc.if_else(is_named, values, None))
    return values.cast(pa.large_string())


def _numbered(values: pa.Array, column: Column, numbers: Mapping[str, int]) -> pa.Array:
    encoded = category_text(values, column).dictionary_encode()
    keys = map(category_key, encoded.dictionary.to_pylist())
    table = [numbers.get(key, UNKNOWN_CATEGORY if key else None) for key in keys]
    return pa.array(table, pa.int64()).take(encoded.indices)


def cells_of(column: Column, kind: Kind, top: pa.Array, numbers: Mapping[str, int] | None) -> Cells:
    """A column's cells, from the values of its top-level column.

    Args:
        numbers: For categories, the number of each `category_key`.
    """
    top.validate()
    values = values_of(column, top)
    if kind.content is not Content.NUMBERS:
        return _byte_cells(values, are_paths=column.role is Role.PATHS)
    values.validate(full=True)  # A damaged file's offsets could lead anywhere.
    if numbers is None:
        return _number_cells(values, kind)
    numbered = within_lists(values, lambda items: _numbered(items, column, numbers))
    return _number_cells(numbered, kind, bad_value=UNKNOWN_CATEGORY)


def _flags(array: pa.Array) -> Array:
    return array.to_numpy(zero_copy_only=False)


def _byte_cells(values: pa.Array, *, are_paths: bool) -> Cells:
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if is_embedded_file(values.type):
        content = _byte_cells(pc.struct_field(values, ["bytes"]), are_paths=False)
        if content.marks is None or values.type.get_field_index("path") < 0:
            return content
        return _either(content, _byte_cells(pc.struct_field(values, ["path"]), are_paths=True))
    if isinstance(values, pa.DictionaryArray) and len(values.dictionary):
        distinct = _byte_cells(values.dictionary, are_paths=are_paths)
        indices = values.indices.fill_null(0).to_numpy()
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(values.dictionary):
            raise ValueError("a dictionary's index is out of bounds")
        records = distinct.records[indices]
        marks = (
            np.zeros(len(values), np.int8) if distinct.marks is None else distinct.marks[indices]
        )
        marks[_flags(values.indices.is_null())] = Mark.NULL
        return Cells(records, marks if marks.any() else None, distinct.owner)

    if not (_is_binary(values.type) or _is_string(values.type)):
        values = values.cast(pa.large_string())
    values = values.cast(pa.large_binary())  # This copies offsets at most, but for view types.
    values.validate(full=True)  # A damaged file's offsets could lead anywhere.
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, 8 * values.offset)
    records = np.empty((len(values), 2), np.int64)
    records[:, 0] = offsets[:-1] + (data or offset_buffer).address
    records[:, 1] = np.diff(offsets)
    if not (are_paths or values.null_count):
        return Cells(records, None, values)
    marks = np.full(len(values), Mark.PATH if are_paths else Mark.NONE, np.int8)
    marks[_flags(values.is_null())] = Mark.NULL
    if are_paths:
        marks[records[:, 1] == 0] = Mark.NULL
    return Cells(records, marks, values)


def _either(first: Cells, second: Cells) -> Cells:
    """The first's cells, and the second's where those are null. Both must have marks."""
    assert first.marks is not None
    assert second.marks is not None
    is_null = first.marks == Mark.NULL
    records = np.where(is_null[:, None], second.records, first.records)
    marks = np.where(is_null, second.marks, first.marks)
    return Cells(records, marks, (first.owner, second.owner))


def _number_cells(values: pa.Array, kind: Kind, bad_value: int | None = None) -> Cells:
    count = len(values)
    tensor_shape = _tensor_shape(values.type)
    marks = np.zeros(count, np.int8)
    records = np.zeros((count, 1 + kind.ndim), np.int64)
    # For each cell, where its items start among `values`, as those go down level by level.
    starts = np.arange(count + 1)

    def mark(items: Array, how: Mark) -> None:
        marks[starts.searchsorted(np.flatnonzero(items), "right") - 1] = how

    for axis in range(1 if tensor_shape else kind.ndim):
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if values.null_count:
            mark(_flags(values.is_null()), Mark.NULL)
        if not is_list(values.type):  # This shard has only nulls, or only empty lists.
            values = pa.nulls(len(values), pa.list_(pa.null()))
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        extents = _extents(lengths, starts, getattr(values.type, "list_size", 0))
        mark(lengths != extents.repeat(np.diff(starts)), Mark.RAGGED)
        records[:, 1 + axis] = extents
        starts = np.append(0, lengths.cumsum(dtype=np.int64))[starts]
        values = values.flatten()
    if tensor_shape:
        records[:, 1:] = tensor_shape

    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    values = values.cast(pa.from_numpy_dtype(kind.dtype))
    if values.null_count:
        mark(_flags(values.is_null()), Mark.NULL)
        values = values.fill_null(pa.scalar(kind.dtype.type(0)))
    numbers = values.to_numpy(zero_copy_only=False)
    if bad_value is not None:
        mark(numbers == bad_value, Mark.UNKNOWN)
    records[:, 0] = address_of(numbers) + starts[:-1] * numbers.itemsize
    return Cells(
        records if kind.ndim else numbers[:, None], marks if marks.any() else None, numbers
    )


def _extents(lengths: Array, starts: Array, fixed_length: int) -> Array:
    """For each cell, the length of its first list at one level.

    A cell without any, such as an image without boxes, gets the length that all others have.
    """
    has_list = starts[1:] > starts[:-1]
    is_uniform = len(lengths) and lengths.min() == lengths.max()
    extents = np.full(len(has_list), lengths[0] if is_uniform else fixed_length, np.int64)
    extents[has_list] = lengths[starts[:-1][has_list]]
    return extents


def gathered(
    kind: Kind, parts: Sequence[Cells], choices: Array, offsets: Array
) -> tuple[Batch, Array | None]:
    """For each row, cell `offsets[row]` of `parts[choices[row]]`; and their marks, if any has one.

    Scalars are copied. Other samples stay in Arrow's memory. The offsets must be in bounds, and a
    bad cell's sample must not be read.
    """
    record_type = np.dtype(np.int64) if kind.ndim else kind.dtype
    width = 1 + kind.ndim
    firsts = np.array([address_of(part.records) for part in parts], np.int64)
    addresses = firsts[choices] + offsets * (width * record_type.itemsize)
    widths = np.full((len(choices), 1), width)
    records = Batch(widths, record_type, "", addresses, parts).flat().reshape(-1, width)
    marks = None
    for number, part in enumerate(parts):
        if part.marks is not None:
            marks = np.zeros(len(choices), np.int8) if marks is None else marks
            rows = choices == number
            marks[rows] = part.marks[offsets[rows]]
    if not kind.ndim:
        return Batch.of(records[:, 0]), marks
    batch = Batch(records[:, 1:].copy(), kind.dtype, "", records[:, 0].copy(), parts)
    batch.read_only = True
    return batch, marks
