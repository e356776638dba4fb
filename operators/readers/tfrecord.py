"""`fn.readers.tfrecord`."""

import array
import math
import os
from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.memory import address_of, row_addresses
from dalilite.sampling import Sampling
from dalilite.stage import Stage
from dalilite.tfrecord import Feature, float32, int64, string
from dalilite.work import Call, Steps, Table

from . import example
from .archives import Archives, Contents, compression_of
from .file_list import HINTS, PathName
from .listing import Listing
from .storage import Options, Storage

_KINDS = {string: example.BYTES, float32: example.FLOATS, int64: example.INTEGERS}
_KIND_NAMES = {example.BYTES: "strings", example.FLOATS: "floats", example.INTEGERS: "integers"}
_FLAWS = {
    example.BAD_CHECKSUM: "the record's length or checksum is wrong: it, or its index, is damaged",
    example.MALFORMED: "the record is no tf.train.Example",
}


def _scan(file: IO[bytes]) -> Contents:
    parts, position, end = array.array("q"), 0, file.seek(0, os.SEEK_END)
    while position < end:
        file.seek(position)
        header = file.read(8)
        size = example.HEADER + int.from_bytes(header, "little") + example.FOOTER
        if position + size > end:
            remark = "" if position else compression_of(header)
            raise ValueError(f"the record at byte {position} is cut off or damaged{remark}")
        parts.extend((position, size))
        position += size
    return Contents(np.frombuffer(parts, np.int64).reshape(-1, 1, 2))


def _parse(content: bytes) -> Contents:
    words = content.split()
    if len(words) % 2 or not all(word.isdigit() and len(word) < 19 for word in words):
        raise ValueError("expected an index with an offset and a size on each line")
    return Contents(np.array(list(map(int, words)), np.int64).reshape(-1, 1, 2))


@operator(family="fn.readers", hints=[*HINTS, "use_o_direct"])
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
    reader = lambda: Archives(path, index_path, Storage(storage_options), _scan, _parse), sampling
    options = {
        "features": dict(features),
        "names": Listing.of((name.encode(), 0) for name in features)[:2],
    }
    return dict(
        zip(
            features,
            Node(_set_up, (), options, len(features), reader=reader).outputs(),
            strict=True,
        )
    )


def _set_up(
    stage: Stage, *, features: dict[str, Feature], names: tuple[Array, Array]
) -> Steps[list[Batch]]:
    (records,) = yield from stage.state.read(stage)
    found = np.zeros((len(stage), len(features)), example.FOUND)
    jobs = example.find_features.jobs(
        len(stage),
        source=records.addresses,
        size=records.sizes,
        names=address_of(names[0]),
        name_ends=address_of(names[1]),
        count=len(features),
        found=row_addresses(found),
    )
    table = Table(
        Call(example.find_features, jobs), cost=records.sizes, nanoseconds=0.2 * records.total
    )
    yield table
    stage.reject(
        {
            row: ValueError(_FLAWS[table.status[row]])
            for row in np.flatnonzero(table.status).tolist()
        }
    )
    outputs = []
    for column, (name, feature) in zip(found.T, features.items(), strict=True):
        _require_fit(stage, column, name, feature)
        outputs.append((yield from _values(stage, records, column, feature)))
    return outputs


def _require_fit(stage: Stage, found: Array, name: str, feature: Feature) -> None:
    kind, counts, size = _KINDS[feature.dtype], found["count"], math.prod(feature.shape)
    if kind == example.BYTES:
        fits, expected = counts == 1, "one string"
    elif feature.default is None:
        fits, expected = counts % size == 0, f"a multiple of {size} {_KIND_NAMES[kind]}"
    else:
        fits, expected = counts == size, f"{size} {_KIND_NAMES[kind]}"
    errors = {}
    for row in np.flatnonzero((counts > 0) & ~(fits & (found["kind"] == kind))).tolist():
        got = f"{counts[row]} {_KIND_NAMES[found['kind'][row]]}"
        errors[row] = ValueError(f"expected {name!r} to be {expected}, got {got}")
    stage.reject(errors)


def _values(stage: Stage, records: Batch, found: Array, feature: Feature) -> Steps[Batch]:
    kind, counts, default = _KINDS[feature.dtype], found["count"], feature.default
    if kind == example.BYTES:
        default = np.empty(0, np.uint8) if default is None else default
        lengths = np.where(counts, found["end"] - found["start"], len(default))
        starts = np.where(counts, records.addresses + found["start"], address_of(default))
        return Batch(lengths[:, None], np.uint8, "", starts, (records, default))
    shapes = np.full((len(stage), 1 + len(feature.shape)), (0, *feature.shape))
    shapes[:, 0] = counts // math.prod(feature.shape)
    dtype = np.float32 if kind == example.FLOATS else np.int64
    output = stage.allocate(shapes if default is None else shapes[:, 1:], dtype)
    if default is not None and len(stage):
        output.array()[counts == 0] = default
    jobs = example.read_numbers.jobs(
        len(stage),
        source=records.addresses,
        start=found["start"],
        end=found["end"],
        kind=kind,
        target=output.addresses,
    )
    call, rows = Call(example.read_numbers, jobs), np.flatnonzero(counts)
    yield Table(call, cost=counts, rows=rows, nanoseconds=2 * output.total)
    return output
