"""Tar archives and TFRecord files for tests. `tests/peers` reads the real writers' too."""

import io
import struct
import tarfile

import numpy as np


def write_tar(path, files, format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=format) as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def _varint(number):
    number %= 2**64
    digits = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([digit | 0x80 for digit in digits[:-1]] + digits[-1:])


def _sized(field, content):
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def example(packed=True, **features):
    """Each feature is bytes, or a list of integers or of floats."""

    def feature(values):
        if isinstance(values, bytes):
            return _sized(1, _sized(1, values))
        floats = np.asarray(values).dtype.kind == "f"
        items = [struct.pack("<f", one) if floats else _varint(one) for one in values]
        apart = b"".join(bytes([13 if floats else 8]) + item for item in items)
        return _sized(2 if floats else 3, _sized(1, b"".join(items)) if packed else apart)

    entries = (_sized(1, name.encode()) + _sized(2, feature(one)) for name, one in features.items())
    return _sized(1, b"".join(_sized(1, entry) for entry in entries))


def _checksum(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def write_records(path, records):
    parts = (part for record in records for part in (struct.pack("<Q", len(record)), record))
    path.write_bytes(b"".join(part + _checksum(part) for part in parts))
    return path
