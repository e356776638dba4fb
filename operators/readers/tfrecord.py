"""`fn.readers.tfrecord`."""

import math
import os
import struct
from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of, row_addresses
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from .features import Feature, float32, int64, string
from .io import example
from .io.archives import UNCHECKED, Archives, Contents, compression_of
from .io.file_list import HINTS, PathName
from .io.indexes import record_index
from .io.listing import Listing
from .io.protobuf import BYTES, FLOATS, INTEGERS
from .io.storage import Options, Storage

_KINDS = {string: BYTES, float32: FLOATS, int64: INTEGERS}
_KIND_NAMES = {BYTES: "strings", FLOATS: "floats", INTEGERS: "integers"}
_FLAWS = {
    example.BAD_CHECKSUM: "the record's checksum is wrong: it is damaged",
    example.MALFORMED: "the record is no tf.train.Example",
}
_FRAME = example.HEADER + example.FOOTER
_JOINT = struct.Struct("<IQI")
_JOINTS = np.dtype([("of_previous", "<u4"), ("length", "<i8"), ("of_length", "<u4")])
"""One record's checksum, and then the next one's length and the checksum of that length."""


def _scan(file: IO[bytes], position: int = 0) -> Contents:
    """The records from the one at `position` on."""
    end = file.seek(0, os.SEEK_END)
    file.seek(position)
    joint = bytes(example.FOOTER) + file.read(example.HEADER)
    first = position
    joints = bytearray()
    while position + _FRAME <= end:
        _, length, length_checksum = _JOINT.unpack(joint)
        is_hole = length == length_checksum == 0
        if is_hole or length > end - position - _FRAME:
            break
        joints += joint
        position += length + _FRAME
        file.seek(position - example.FOOTER)
        joint = file.read(_JOINT.size).ljust(_JOINT.size, b"\0")
    table = np.frombuffer(joints + joint.ljust(_JOINT.size, b"\0"), _JOINTS)
    sizes = table["length"][:-1] + _FRAME
    offsets = first + sizes.cumsum() - sizes
    headers = row_addresses(table[:-1]) + example.FOOTER
    if (bad := example.first_bad_header(headers)) >= 0:
        position = int(offsets[bad])
    if position < end:
        file.seek(0)
        remark = "" if position else compression_of(file.read(example.HEADER))
        raise ValueError(f"the record at byte {position} is cut off or damaged{remark}")
    checksums = table["of_previous"][1:, None].astype(np.int64)
    return Contents(np.column_stack([offsets, sizes])[:, None], checksums)


def _parse(content: bytes, file: IO[bytes]) -> Contents:
    """The records of an index. All but the last are compared with the file as they are read."""
    parts = record_index(content, file.seek(0, os.SEEK_END))
    offsets = parts[:, 0]
    ends = parts.sum(axis=1)
    # An index with gaps picks some records on purpose. One without must reach the file's end.
    if not offsets[:1].any() and (offsets[1:] == ends[:-1]).all():
        start = int(offsets[-1]) if len(parts) else 0
        try:
            if not np.array_equal(_scan(file, start).parts[:, 0], parts[-1:]):
                raise ValueError("the two end with different records")
        except ValueError as error:
            raise ValueError(f"the index does not belong to this file: {error}") from None
    return Contents(parts[:, None], np.full((len(parts), 1), UNCHECKED))


@operator(family="fn.readers", hints=[*HINTS, "use_o_direct"], locating=["storage_options"])
def tfrecord(
    *,
    path: Sequence[PathName],
    features: Mapping[str, Feature],
    index_path: Sequence[PathName] | None = None,
    storage_options: Options = None,
    sampling: Sampling,
) -> dict[str, DataNode]:
    """Read features of the ``tf.train.Example`` in each record, after checking its checksum.

    Args:
        path: The files, which must not be compressed. They may be URLs.
        features: What to read: for each name, a `FixedLenFeature` or a `VarLenFeature` of
            `dalilite.tfrecord`. A record that lacks one gives its default, or an empty sample.
        index_path: For each file, an index from DALI's tfrecord2idx, which spares listing it.
        storage_options: For URLs, fsspec's options.

    Returns:
        A node for each name: float32 or int64 numbers, or a string as uint8.
    """
    if not features or not all(isinstance(one, Feature) for one in features.values()):
        raise TypeError(
            f"expected a FixedLenFeature or VarLenFeature for each name, got {features}"
        )

    def listed() -> Archives:
        storage = Storage(storage_options)
        return Archives(path, index_path, storage, _scan, _parse, listed_by="tfrecord")

    options = {
        "features": dict(features),
        "names": Listing.of((name.encode(), 0) for name in features)[:2],
    }
    outputs = Node(_set_up, (), options, len(features), reader=(listed, sampling)).outputs()
    return dict(zip(features, outputs, strict=True))


def _set_up(
    context: OpContext, *, features: dict[str, Feature], names: tuple[Array, Array]
) -> SetUp[list[Batch]]:
    (records,) = yield from context.state.read(context)
    found = np.zeros((len(context), len(features)), example.FOUND)
    jobs = example.find_features.jobs(
        len(context),
        source=records.addresses,
        size=records.sizes,
        checksum=context.state.checksums[context.indices, 0],
        names=address_of(names[0]),
        name_ends=address_of(names[1]),
        count=len(features),
        found=row_addresses(found),
    )
    call = KernelCall(example.find_features, jobs, holds=(records, *names, found))
    work = KernelWork(call, cost=records.sizes, nanoseconds=0.2 * records.total)
    yield work
    errors: dict[int, Exception] = {}
    for row in np.flatnonzero(work.status).tolist():
        is_stale = work.status[row] == example.NOT_AS_LISTED
        errors[row] = context.state.changed() if is_stale else ValueError(_FLAWS[work.status[row]])
    context.reject(errors)
    outputs = []
    for column, (name, feature) in zip(found.T, features.items(), strict=True):
        _require_fit(context, column, name, feature)
        outputs.append((yield from _values(context, records, column, feature)))
    return outputs


def _require_fit(context: OpContext, found: Array, name: str, feature: Feature) -> None:
    kind = _KINDS[feature.dtype]
    counts = found["count"]
    size = math.prod(feature.shape)
    if kind == BYTES:
        fits = counts == 1
        expected = "one string"
    elif feature.default is None:
        fits = counts % size == 0
        expected = f"a multiple of {size} {_KIND_NAMES[kind]}"
    else:
        fits = counts == size
        expected = f"{size} {_KIND_NAMES[kind]}"
    errors = {}
    for row in np.flatnonzero((counts > 0) & ~(fits & (found["kind"] == kind))).tolist():
        got = f"{counts[row]} {_KIND_NAMES[found['kind'][row]]}"
        errors[row] = ValueError(f"expected {name!r} to be {expected}, got {got}")
    context.reject(errors)


def _values(context: OpContext, records: Batch, found: Array, feature: Feature) -> SetUp[Batch]:
    kind = _KINDS[feature.dtype]
    counts = found["count"]
    default = feature.default
    if kind == BYTES:
        default = np.empty(0, np.uint8) if default is None else default
        lengths = np.where(counts, found["end"] - found["start"], len(default))
        starts = np.where(counts, records.addresses + found["start"], address_of(default))
        return Batch(lengths[:, None], np.uint8, "", starts, (records, default))
    shapes = np.full((len(context), 1 + len(feature.shape)), (0, *feature.shape))
    shapes[:, 0] = counts // math.prod(feature.shape)
    dtype = np.float32 if kind == FLOATS else np.int64
    output = context.allocate(shapes if default is None else shapes[:, 1:], dtype)
    if default is not None and len(context):
        output.array()[counts == 0] = default
    jobs = example.read_numbers.jobs(
        len(context),
        source=records.addresses,
        start=found["start"],
        end=found["end"],
        since=found["since"],
        target=output.addresses,
    )
    call = KernelCall(example.read_numbers, jobs, holds=(records, output))
    rows = np.flatnonzero(counts)
    yield KernelWork(call, cost=counts, rows=rows, nanoseconds=2 * output.total)
    return output
