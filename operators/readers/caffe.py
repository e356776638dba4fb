"""`fn.readers.caffe` and `caffe2`."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from .io.file_list import HINTS, PathName
from .io.lmdb import Databases
from .io.protobuf import FLOATS, INTEGERS, Field, field_of, numbers_of
from .io.storage import Options, Storage

# The fields of Caffe's Datum.
_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOAT_DATA, _ENCODED = range(1, 8)

# Caffe2's TensorProtos has one field, which is repeated. Then come those of each TensorProto.
_PROTOS = 1
_DIMS, _DATA_TYPE, _BYTE_DATA, _STRING_DATA = 1, 2, 5, 6

# The values of a TensorProto's data type.
_FLOAT, _INT32, _BYTE, _STRING, _INT64 = 1, 2, 3, 4, 10
_TYPE_NAMES = {_FLOAT: "FLOAT", _INT32: "INT32", _BYTE: "BYTE", _STRING: "STRING", _INT64: "INT64"}


class _NumberField(NamedTuple):
    number: int
    kind: int
    dtype: type


_NUMBERS = {
    _FLOAT: _NumberField(3, FLOATS, np.float32),
    _INT32: _NumberField(4, INTEGERS, np.int32),
    _INT64: _NumberField(10, INTEGERS, np.int64),
}
"""By data type, the field of a TensorProto that has the values."""


class _Labels(IntEnum):
    SINGLE = 0
    SPARSE = 1
    DENSE = 2
    WEIGHTED = 3
    NONE = 4


def _reader(
    set_up: Callable[..., Any],
    count: int,
    listed: Callable[[], Databases],
    sampling: Sampling,
    **options: Any,
) -> DataNode | list[DataNode]:
    if not count:
        raise ValueError("expected an image or a label to be available")
    outputs = Node(set_up, (), options, count, reader=(listed, sampling)).outputs()
    return outputs if count > 1 else outputs[0]


def _require(context: OpContext, is_sound: Array, complaint: Callable[[int], str]) -> None:
    """Reject the records that are not sound, as bad data."""
    if not is_sound.all():
        bad_rows = np.flatnonzero(~is_sound).tolist()
        context.reject({row: ValueError(complaint(row)) for row in bad_rows})


def _pixels(context: OpContext, data: Field, shapes: Array) -> Batch:
    """Images that are not encoded."""
    _require(
        context,
        (shapes >= 0).all(axis=1) & (shapes.prod(axis=1, dtype=np.float64) == data.sizes),
        lambda row: f"the image of shape {shapes[row].tolist()} has {data.sizes[row]} bytes",
    )
    return Batch(shapes, np.uint8, "", data.addresses, data.owner)


@operator(family="fn.readers", hints=HINTS, locating=["storage_options"])
def caffe(
    *,
    path: Sequence[PathName],
    image_available: bool = True,
    label_available: bool = True,
    storage_options: Options = None,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """Read the ``Datum`` under each key of Caffe's LMDB databases, in the order of the keys.

    Args:
        path: The databases' folders, or their ``data.mdb`` files. They may be URLs.
        image_available: Whether to give each image's file as uint8. One whose ``encoded`` is false
            comes as its bytes are stored, in the shape (height, width, channels), as in DALI.
        label_available: Whether to give each label, as int32 of shape (1,).
        storage_options: For URLs, fsspec's options.
    """
    return _reader(
        _read_datums,
        image_available + label_available,
        lambda: Databases(path, Storage(storage_options)),
        sampling,
        has_image=image_available,
        has_label=label_available,
    )


def _datum_images(context: OpContext, datums: Batch) -> Batch:
    data, encoded = field_of(context, datums, _DATA), field_of(context, datums, _ENCODED)
    _require(context, data.counts > 0, lambda _: "the Datum has no data; float_data is not read")
    is_raw = (encoded.counts > 0) & (encoded.values == 0)
    if not is_raw.any():
        return data.payloads()
    context.require(is_raw == is_raw[0], lambda _: "expected all images to be encoded, or none")
    extents = [field_of(context, datums, number).values for number in (_HEIGHT, _WIDTH, _CHANNELS)]
    return _pixels(context, data, np.column_stack(extents))


def _read_datums(context: OpContext, *, has_image: bool, has_label: bool) -> SetUp[list[Batch]]:
    (datums,) = yield from context.state.read(context)
    outputs = [_datum_images(context, datums)] if has_image else []
    if has_label:
        label = field_of(context, datums, _LABEL)
        _require(context, label.counts > 0, lambda _: "the Datum has no label")
        outputs.append(Batch.of(label.values.astype(np.int32)[:, None]))
    return outputs


@operator(family="fn.readers", hints=HINTS, locating=["storage_options"])
def caffe2(
    *,
    path: Sequence[PathName],
    image_available: bool = True,
    label_type: int = 0,
    num_labels: int = 1,
    additional_inputs: int = 0,
    bbox: bool = False,
    storage_options: Options = None,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """Read the ``TensorProtos`` under each key of Caffe2's LMDB databases. See `caffe`.

    Args:
        image_available: Whether the first tensor is an image: a file, or HWC bytes.
        label_type: What comes next: 0 for one label, 1 for the indices of the labels that apply, 2
            for a vector, 3 for indices and then their weights, and 4 for nothing.
        num_labels: The length of the vector that indices become.
        additional_inputs: How many tensors of numbers follow.
        bbox: Whether the last tensor is a box of four int32.

    Returns:
        Those of the image, the label, the additional tensors and the box that there are.
    """
    if label_type not in list(_Labels) or num_labels < 1 or additional_inputs < 0:
        raise ValueError(
            "expected a label_type from 0 to 4, num_labels from 1 on and additional_inputs from 0 "
            f"on; got {label_type}, {num_labels} and {additional_inputs}"
        )
    return _reader(
        _read_tensors,
        image_available + (label_type != _Labels.NONE) + additional_inputs + bbox,
        lambda: Databases(path, Storage(storage_options)),
        sampling,
        has_image=image_available,
        labels=_Labels(label_type),
        num_labels=num_labels,
        additional=additional_inputs,
        has_box=bbox,
    )


class _Tensors:
    """Goes through the tensors of a batch of TensorProtos."""

    def __init__(self, context: OpContext, records: Batch) -> None:
        self._context = context
        self._records = records
        self._taken = 0

    def _take(self, what: str, *allowed: int) -> tuple[Batch, int]:
        """The next tensors, and their data type."""
        context = self._context
        found = field_of(context, self._records, _PROTOS, self._taken)
        _require(context, found.counts > self._taken, lambda _: f"the record has no {what}")
        self._taken += 1
        tensors = found.payloads()
        stated = field_of(context, tensors, _DATA_TYPE)
        kinds = np.where(stated.counts, stated.values, _FLOAT)

        def complaint(row: int, *expected: int) -> str:
            names = " or ".join(_TYPE_NAMES[kind] for kind in expected)
            return (
                f"expected the {what} to be {names}, got {_TYPE_NAMES.get(kinds[row], 'another')}"
            )

        _require(context, (kinds[:, None] == allowed).any(1), lambda row: complaint(row, *allowed))
        kind = int(kinds[0]) if len(kinds) else allowed[0]
        context.require(kinds == kind, lambda row: complaint(row, kind))
        return tensors, kind

    def images(self) -> Batch:
        """The next tensors, as files or as pixels."""
        context = self._context
        tensors, kind = self._take("image", _STRING, _BYTE)
        if kind == _STRING:
            strings = field_of(context, tensors, _STRING_DATA, 0)
            _require(context, strings.counts > 0, lambda _: "the image has no data")
            return strings.payloads()
        dims = numbers_of(context, tensors, _DIMS, INTEGERS)
        has_axes = (dims.sizes == 2) | (dims.sizes == 3)
        _require(context, has_axes, lambda row: f"expected an image, got the shape {dims[row]}")
        shapes = np.ones((len(context), 3), np.int64)
        shapes[spread(dims.sizes)] = dims.flat()
        return _pixels(context, field_of(context, tensors, _BYTE_DATA), shapes)

    def numbers(self, what: str, *allowed: int, count: int | Array | None = None) -> Batch:
        """The next tensors, each with one axis, and with `count` values if that is given."""
        tensors, kind = self._take(what, *allowed)
        number, list_kind, dtype = _NUMBERS[kind]
        values = numbers_of(self._context, tensors, number, list_kind)
        if count is not None:
            _require(
                self._context,
                values.sizes == count,
                lambda row: f"the {what} has a wrong number of values: {values.sizes[row]}",
            )
        return Batch.cut_from(values.flat().astype(dtype), values.shapes)


def _labels(context: OpContext, tensors: _Tensors, kind: _Labels, num_labels: int) -> Batch:
    values = tensors.numbers("label", _INT32, _FLOAT, count=1 if kind is _Labels.SINGLE else None)
    if kind in (_Labels.SINGLE, _Labels.DENSE):
        return values
    rows, _ = spread(values.sizes)
    indices = values.flat()
    fits = np.ones(len(context), np.bool_)
    fits[rows[~((indices >= 0) & (indices < num_labels))]] = False
    context.require(fits, lambda row: f"expected labels below {num_labels}, got {values[row]}")
    weights = np.ones(1, values.dtype)
    if kind is _Labels.WEIGHTED:
        weights = tensors.numbers("labels' weights", _FLOAT, count=values.sizes).flat()
    vectors = np.zeros((len(context), num_labels), weights.dtype)
    vectors[rows, indices.astype(np.int64)] = weights
    return Batch.of(vectors)


def _read_tensors(
    context: OpContext,
    *,
    has_image: bool,
    labels: _Labels,
    num_labels: int,
    additional: int,
    has_box: bool,
) -> SetUp[list[Batch]]:
    (records,) = yield from context.state.read(context)
    tensors = _Tensors(context, records)
    outputs = [tensors.images()] if has_image else []
    if labels is not _Labels.NONE:
        outputs.append(_labels(context, tensors, labels, num_labels))
    outputs += [tensors.numbers("additional input", *_NUMBERS) for _ in range(additional)]
    return [*outputs, tensors.numbers("box", _INT32, count=4)] if has_box else outputs
