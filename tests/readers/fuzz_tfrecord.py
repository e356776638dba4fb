"""Fuzz TFRecords against a plain reader: ``python -m tests.readers.fuzz_tfrecord SEED COUNT``.

`tests/peers` compares that reader with protobuf's own.
"""

import struct
import sys
import tempfile
from pathlib import Path

import numpy as np

from dalilite import fn, tfrecord
from tests.helpers.archives import checksum, example, joined_inside, read_epoch, record_bytes
from tests.helpers.fuzzing import attempt, fuzz, mutate

STRINGS, FLOATS, INTEGERS = 1, 2, 3
FEATURES = {
    "s": tfrecord.FixedLenFeature((), tfrecord.string, ""),
    "f": tfrecord.VarLenFeature(tfrecord.float32, 0),
    "i": tfrecord.VarLenFeature(tfrecord.int64, 0),
}
EXAMPLES = [
    example(s=b"text", other=b"?", f=[0.5, -2.0], i=[1, 2**40, -1]),
    example(False, i=[3, 300], f=[1.5]),
    example(s=b"old", i=[1]) + example(s=b"new", f=[2.5]),
    joined_inside("i", [7, 8, 9], [1.0], [1], [2, 3]) + joined_inside("s", [4], b"last"),
]


def _varint(content, at):
    value = 0
    for count, byte in enumerate(content[at : at + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value % 2**64, at + count + 1
    raise ValueError("a varint has no end")


def _fields(content):
    """Each field's number, wire type and payload."""
    at = 0
    while at < len(content):
        tag, start = _varint(content, at)
        number, wire = divmod(tag, 8)
        if wire == 0:
            at = _varint(content, start)[1]
        elif wire == 2:
            length, start = _varint(content, start)
            at = start + length
        else:
            at = start + {1: 8, 5: 4}.get(wire, len(content) + 1)
        if at > len(content):
            raise ValueError("a field is cut off, or of an unknown type")
        yield number, wire, content[start:at]


def _children(content, number):
    return [payload for *tag, payload in _fields(content) if tag == [number, 2]]


def _values(content, kind):
    for number, wire, payload in _fields(content):
        if number != 1 or wire not in (2, {FLOATS: 5, INTEGERS: 0}.get(kind)):
            continue
        if kind == STRINGS:
            yield payload
        elif kind == FLOATS:
            yield from np.frombuffer(payload, "<f4")
        while kind == INTEGERS and payload:
            value, end = _varint(payload, 0)
            yield value - 2**64 * (value >= 2**63)
            payload = payload[end:]


def features_of(record):
    """The values of each of `FEATURES` in an Example, merged as protobuf's specification says."""
    found = {name: [] for name in FEATURES}
    for entry in (entry for features in _children(record, 1) for entry in _children(features, 1)):
        name = b"".join(_children(entry, 1)[-1:]).decode("latin-1")
        kind, values = None, []
        for feature in _children(entry, 2) if name in found else ():
            for number, wire, payload in _fields(feature):
                if wire == 2 and number in (STRINGS, FLOATS, INTEGERS):
                    values = (values if number == kind else []) + list(_values(payload, number))
                    kind = number
        found |= {name: values} if name in found else {}
    return found


def _records(content):
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        record = content[12 : 12 + length]
        assert content[8:12] == checksum(content[:8])
        assert content[12 + length : 16 + length] == checksum(record)
        yield record
        content = content[16 + length :]


def files(generator):
    whole = record_bytes(EXAMPLES)
    while True:
        yield bytes(mutate(whole, 12, generator))
        # Damage that its checksum vouches for reaches the depths of the parser.
        for record in EXAMPLES:
            yield record_bytes([bytes(mutate(record, 10, generator))])


def check(content, generator):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.rec")).write_bytes(content)
        graph = lambda: tuple(fn.readers.tfrecord(path=path, features=FEATURES).values())  # noqa: E731
        read = attempt(read_epoch, graph)
    if isinstance(read, Exception):
        return "refused"
    for record, string, floats, integers in zip(_records(content), *read, strict=True):
        expected = features_of(record)
        assert string.tobytes() == b"".join(expected["s"])
        assert floats.tobytes() == np.array(expected["f"], np.float32).tobytes()
        assert integers.tolist() == expected["i"]
    return "read"


if __name__ == "__main__":
    print(fuzz(files, check, *map(int, sys.argv[1:])))
