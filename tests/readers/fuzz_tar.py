"""Fuzz the listing of tars against `tarfile`: ``python -m tests.readers.fuzz_tar SEED COUNT``."""

import io
import logging
import sys
import tarfile
import tempfile
from pathlib import Path

from dalilite import fn
from dalilite.operators.readers.io import tar
from tests.helpers.archives import read_epoch, tar_bytes
from tests.helpers.fuzzing import attempt, fuzz, mutate

FILES = [
    ("a.bin", b"first"),
    ("deeper/" * 18 + "b.bin", bytes(range(256)) * 4),
    ("c.bin", "a.bin"),
    ("é.bin", b""),
    ("d.bin", ("é.bin",)),
    ("e.bin", b"x" * 12000),
]
FORMATS = tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT


class _Lying(bytes):
    """An archive with a header that was changed, and then given the right checksum."""


def _with_a_lying_header(content, generator):
    """Damage that the header's checksum vouches for reaches the depths of the parser."""
    data = bytearray(content)
    starts = [at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"]
    start = generator.choice(starts)
    name, size, kind, link, prefix = range(6), range(124, 136), [156] * 9, range(157, 163), [345]
    at = start + generator.choice([*name, *size, *kind, *link, *prefix])
    data[at] = generator.choice([*b"\0 -0157xLKS\x80\xff"])
    data[start + 148 : start + 156] = b" " * 8
    data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return _Lying(data)


def _with_a_hole(content, generator):
    start, length = generator.integers(1, 20, 2) * generator.choice([1, 512])
    return content[:start] + bytes(length) + content[start + length :]


def files(generator):
    while True:
        for content in (tar_bytes(FILES, format) for format in FORMATS):
            yield bytes(mutate(content, 3000, generator))
            yield _with_a_lying_header(content, generator)
            yield _with_a_hole(content, generator)


def reference(content):
    """Each regular file's offset and size. `tarfile` is told to read on past zeros and damage."""
    with tarfile.open(fileobj=io.BytesIO(content), ignore_zeros=True) as archive:
        members = [one for one in archive if one.isreg() and not one.name.endswith("/")]
        return [(one.offset_data, one.size) for one in members]


def check(content, generator):
    members = attempt(tar.members, io.BytesIO(content))
    if isinstance(members, Exception):
        return "refused"
    places = reference(content)
    listed = [(one.offset, one.size) for one in members if one.offset >= 0]
    assert set(listed) == set(places)
    # Without a lie in a sound header, no file can go missing.
    assert len(members) == len(FILES) or isinstance(content, _Lying)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.tar")).write_bytes(content)
        graph = lambda: fn.readers.webdataset(paths=path, ext="bin")  # noqa: E731
        read = attempt(read_epoch, graph, on_error="skip")
    if not isinstance(read, Exception):
        contents = {content[offset:][:size] for offset, size in places}
        assert {sample.tobytes() for sample in read[0]} <= contents | {b""}
    return "read"


if __name__ == "__main__":
    logging.disable()  # Links to nothing are skipped.
    print(fuzz(files, check, *map(int, sys.argv[1:])))
