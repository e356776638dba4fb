"""PNG files for tests, chunk by chunk."""

import struct
import zlib

from tests.helpers.support import as_bytes

SIGNATURE = b"\x89PNG\r\n\x1a\n"


def chunk(name, data, checksum=None):
    checksum = zlib.crc32(name + data) if checksum is None else checksum
    return struct.pack(">I", len(data)) + name + data + checksum.to_bytes(4)


def chunks_of(content):
    """Each chunk's name and data."""
    data, position, found = bytes(content), len(SIGNATURE), []
    while position < len(data):
        length = int.from_bytes(data[position : position + 4])
        found.append((data[position + 4 : position + 8], data[position + 8 :][:length]))
        position += length + 12
    return found


def file_of(chunks):
    return as_bytes(SIGNATURE + b"".join(chunk(*one) for one in chunks))


def with_chunk(content, extra, *, after_pixels):
    """Add a chunk, as the arguments of `chunk`."""
    chunks = chunks_of(content)
    chunks.insert(-1 if after_pixels else 1, extra)
    return file_of(chunks)


def interlaced(pixels):
    """An Adam7 file of 8-bit RGB pixels, which Pillow cannot write."""
    passes = [
        *(pixels[::8, ::8], pixels[::8, 4::8], pixels[4::8, ::4], pixels[::4, 2::4]),
        *(pixels[2::4, ::2], pixels[::2, 1::2], pixels[1::2]),
    ]
    rows = b"".join(b"\0" + row.tobytes() for one in passes for row in one if row.size)
    header = struct.pack(">II5B", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 1)
    return file_of([(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")])
