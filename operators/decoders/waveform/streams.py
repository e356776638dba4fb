"""The recordings in an audio file: usually one, but files are also joined end to end."""

import os
from typing import BinaryIO, NamedTuple, Protocol

ID3_HEADER_BYTES = 10
_ID3_HAS_FOOTER = 0x10


class Bytes(Protocol):
    """What the parsers ask of a file: `bytes` itself, or `OnDisk`."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class OnDisk:
    """An open file, of which only the slices that are asked for are read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(self._size)
        self._file.seek(start)
        return self._file.read(max(stop - start, 0))


class Stream(NamedTuple):
    """One recording, and how to show it to libsndfile so that all of it is decoded.

    Attributes:
        start: Its first byte in the file.
        end: The byte after its last.
        frames: Its length, where we count that and libsndfile would guess.
        patch: An offset from `start`, and bytes that correct its header there.
        padding: How many zero bytes to append.
        unseekable_frames: How many frames at its end a seek must not land in.
        has_surplus: Whether more than a tag's bytes follow the sound that its header states.
        has_odd_depth: Whether it is FLAC of a depth that only our own decoder takes.
        has_doubtful_end: Whether only decoding tells if its end is cut off, or followed by a tag.
        is_for_ffmpeg: Whether it is in a container or a codec that libsndfile lacks.
    """

    start: int
    end: int
    frames: int | None = None
    patch: tuple[int, bytes] = (0, b"")
    padding: int = 0
    unseekable_frames: int = 0
    has_surplus: bool = False
    has_odd_depth: bool = False
    has_doubtful_end: bool = False
    is_for_ffmpeg: bool = False

    def is_all_of(self, file: Bytes) -> bool:
        """Whether the file can be opened as it is."""
        return (self.start, self.end) == (0, len(file)) and not self.patch[1] and not self.padding

    def bytes_in(self, file: Bytes) -> bytes:
        """The stream as a file of its own."""
        data = file[self.start : self.end]
        offset, correction = self.patch
        if correction:
            data = b"".join([data[:offset], correction, data[offset + len(correction) :]])
        return data + bytes(self.padding)


def id3_body_bytes(header: bytes) -> int:
    """The size in an ID3v2 tag's header, which has seven bits in each byte."""
    size = 0
    for byte in header[6:]:
        size = (size << 7) | (byte & 0x7F)
    return size


def after_id3_tags(file: Bytes, position: int) -> int:
    """Pass over the ID3v2 tags at `position`, if there are any."""
    while (tag := file[position : position + ID3_HEADER_BYTES]).startswith(b"ID3"):
        has_footer = int.from_bytes(tag[5:6]) & _ID3_HAS_FOOTER
        position += id3_body_bytes(tag) + ID3_HEADER_BYTES * (2 if has_footer else 1)
    return position
