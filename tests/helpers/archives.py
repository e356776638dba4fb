"""Tar archives and TFRecord files for tests. `tests/peers` reads the real writers' too."""

import io
import itertools
import struct
import tarfile

import numpy as np

from dalilite import pipeline_def
from tests.helpers.support import samples


def tar_bytes(files, format=tarfile.PAX_FORMAT):
    """A file's content may also be a path, for a symbolic link, or a tuple of one, for a hard."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=format) as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            elif isinstance(content, tuple):
                member.type, (member.linkname,), content = tarfile.LNKTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def write_tar(path, files, format=tarfile.PAX_FORMAT):
    path.write_bytes(tar_bytes(files, format))
    return path


def tar_index(content, version="v1.2"):
    """The index that wds2idx writes, from what `tarfile` finds."""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        members = [member for member in archive if member.isreg()]
    lines = [
        " ".join(
            f"{one.name.partition('.')[2]} {one.offset_data} {one.size}"
            + f" {one.name}" * (version == "v1.2")
            for one in sample
        )
        for _, sample in itertools.groupby(members, lambda one: one.name.partition(".")[0])
    ]
    return "\n".join([f"{version} {len(lines)}", *lines, ""])


def record_index(records):
    """The index that tfrecord2idx writes."""
    sizes = [len(record) + 16 for record in records]
    starts = itertools.accumulate(sizes, initial=0)
    return "".join(f"{start} {size}\n" for start, size in zip(starts, sizes, strict=False))


def read_epoch(graph, batch_size=100, **options):
    """Each output's samples over one epoch."""
    pipe = pipeline_def(graph, batch_size=batch_size, seed=1, **options)()
    columns = zip(*([samples(output) for output in outputs] for outputs in pipe), strict=True)
    return [[sample for batch in column for sample in batch] for column in columns]


def varint(number):
    number %= 2**64
    digits = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([digit | 0x80 for digit in digits[:-1]] + digits[-1:])


def sized(field, content):
    return varint(field << 3 | 2) + varint(len(content)) + content


def _feature(values, packed=True):
    if isinstance(values, bytes):
        return sized(1, sized(1, values))
    floats = np.asarray(values).dtype.kind == "f"
    items = [struct.pack("<f", one) if floats else varint(one) for one in values]
    apart = b"".join(bytes([13 if floats else 8]) + item for item in items)
    return sized(2 if floats else 3, sized(1, b"".join(items)) if packed else apart)


def example(packed=True, **features):
    """Each feature is bytes, or a list of integers or of floats."""
    entries = (
        sized(1, name.encode()) + sized(2, _feature(one, packed)) for name, one in features.items()
    )
    return sized(1, b"".join(sized(1, entry) for entry in entries))


def checksum(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record_bytes(records):
    parts = (part for record in records for part in (struct.pack("<Q", len(record)), record))
    return b"".join(part + checksum(part) for part in parts)


def write_records(path, records):
    path.write_bytes(record_bytes(records))
    return path


def joined_inside(name, *features):
    """An Example whose one entry has several Features, each given as a list of values or bytes."""
    values = b"".join(sized(2, _feature(one)) for one in features)
    return sized(1, sized(1, sized(1, name.encode()) + values))
