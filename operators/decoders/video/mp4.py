"""Indexing an MP4 or QuickTime file from its sample tables (ISO/IEC 14496-12, section 8).

FFmpeg tells a packet's time of display only as it reads the packet, so asking it means reading the
whole file. This takes the common case, and leaves anything else to `scan`.
"""

import io
import struct
from typing import IO, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

from ..ffmpeg.containers import boxes
from ..ffmpeg.sources import read_at
from .dispatch import codec_of
from .index import MAX_PACKETS, UNSPECIFIED_MATRIX, Index, Packets, Track, orientation_of
from .ordering import PEEKED_PACKETS, trusted_ranks

_CODECS = {
    b"avc1": ("h264", b"avcC"),
    b"avc3": ("h264", b"avcC"),
    b"hvc1": ("hevc", b"hvcC"),
    b"hev1": ("hevc", b"hvcC"),
    b"av01": ("libdav1d", b"av1C"),
}
"""By the type of a sample entry: the decoder, and the box that has its extradata."""

_GROUPING_BOXES = b"mdia", b"minf", b"stbl", b"edts"
_VISUAL_ENTRY_BYTES = 78
_VISUAL_SIZE_AT = 24
_IS_ENABLED = 1
_NORMAL_RATE = 1 << 16
_EMPTY_EDIT = -1

_Boxes = dict[bytes, bytes]
"""The content of some boxes, by their types."""


class _Unusual(Exception):
    """The file is not of the common case."""


def _expect(condition: object) -> None:
    if not condition:
        raise _Unusual


def _children(content: bytes) -> list[tuple[bytes, bytes]]:
    found = boxes(io.BytesIO(content), 0, len(content))
    return [(box.kind, content[box.start : box.end]) for box in found]


def _flattened(content: bytes, groups: tuple[bytes, ...] = _GROUPING_BOXES) -> _Boxes:
    """The boxes of a track, at any depth. Of two of a type, the outer or the earlier one counts."""
    children = _children(content)
    found: _Boxes = {}
    for kind, inner in children:
        if kind in groups:
            found |= _flattened(inner, tuple(set(groups) - {kind}))
    return found | dict(reversed(children))


def _table(box: bytes, columns: int = 1, dtype: str = ">u4", count_at: int = 4) -> Array:
    """The rows of a box that gives their number and then lists them, as int64."""
    (count,) = struct.unpack_from(">I", box, count_at)
    return np.frombuffer(box, dtype, count * columns, count_at + 4).reshape(-1, columns).astype(int)


def _expanded(runs: Array, count: int) -> Array:
    """A value for each of `count` samples, from rows of a run's length and its value."""
    _expect(runs[:, 0].sum() == count)
    return runs[:, 1].repeat(runs[:, 0])


def _field(box: bytes, layout: str, at: int, at_in_version_1: int) -> tuple[int, ...]:
    return struct.unpack_from(layout, box, at_in_version_1 if box[0] == 1 else at)


def _time_scale(header: bytes) -> int:
    """The ticks in a second, from the header of a movie or of a track's media."""
    (scale,) = _field(header, ">I", 12, 20)
    _expect(scale)
    return scale


class _Candidate(NamedTuple):
    """A video track. The one that sorts last is read, as in `scan`."""

    is_enabled: bool
    pixels: int
    minus_number: int
    boxes: _Boxes


def _choose_track(movie: list[tuple[bytes, bytes]]) -> tuple[int, _Boxes]:
    tracks = [_flattened(content) for kind, content in movie if kind == b"trak"]
    candidates = []
    for number, track in enumerate(tracks):
        if track[b"hdlr"][8:12] == b"vide":
            width, height = struct.unpack_from(">HH", track[b"stsd"], 16 + _VISUAL_SIZE_AT)
            is_enabled = bool(track[b"tkhd"][3] & _IS_ENABLED)
            candidates.append(_Candidate(is_enabled, height * width, -number, track))
    chosen = max(candidates)
    return -chosen.minus_number, chosen.boxes


def _describe(number: int, track: _Boxes, movie_header: bytes) -> Track:
    ((kind, entry),) = _children(track[b"stsd"][8:])
    codec, extradata_box = _CODECS[kind]
    extensions = dict(_children(entry[_VISUAL_ENTRY_BYTES:]))
    width, height = struct.unpack_from(">HH", entry, _VISUAL_SIZE_AT)
    _expect(orientation_of(np.array(_field(movie_header, ">9i", 36, 48))) == 1)
    orientation = orientation_of(np.array(_field(track[b"tkhd"], ">9i", 40, 52)))
    colour = extensions.get(b"colr", b"")
    has_matrix = colour.startswith((b"nclx", b"nclc"))
    matrix = int.from_bytes(colour[8:10]) if has_matrix else UNSPECIFIED_MATRIX
    return Track(number, codec, "", extensions[extradata_box], height, width, orientation, matrix)


def _positions(track: _Boxes, sizes: Array) -> Array:
    """Samples lie end to end within chunks, and runs of chunks hold equally many."""
    box, dtype = (track[b"co64"], ">i8") if b"co64" in track else (track[b"stco"], ">u4")
    chunk_positions = _table(box, 1, dtype)[:, 0]
    first_chunks, samples_per_chunk, _ = _table(track[b"stsc"], 3).T
    run_lengths = np.diff(first_chunks, append=len(chunk_positions) + 1)
    _expect(first_chunks[0] == 1 and run_lengths.min() > 0 and samples_per_chunk.min() > 0)
    counts = samples_per_chunk.repeat(run_lengths)
    _expect(counts.sum() == len(sizes))
    bytes_before = sizes.cumsum() - sizes
    first_samples = counts.cumsum() - counts
    return (chunk_positions - bytes_before[first_samples]).repeat(counts) + bytes_before


def _display_times(track: _Boxes, count: int) -> Array:
    durations = _expanded(_table(track[b"stts"], 2, ">i4"), count)
    _expect(durations.min() >= 0)
    offsets = _expanded(_table(track[b"ctts"], 2, ">i4"), count) if b"ctts" in track else 0
    return durations.cumsum() - durations + offsets


def _are_shown(track: _Boxes, times: Array, movie_scale: int) -> Array:
    """Apply an edit list of one edit, which may follow a delay."""
    if (box := track.get(b"elst")) is None:
        return np.ones(len(times), np.bool_)
    edits = list(struct.iter_unpack(">Qqi" if box[0] == 1 else ">Iii", box[8:]))
    ((duration, start, rate),) = edits[1:] if edits[0][1] == _EMPTY_EDIT else edits
    _expect(duration > 0 and start >= 0 and rate == _NORMAL_RATE)
    ticks = (duration * _time_scale(track[b"mdhd"]) + movie_scale // 2) // movie_scale
    return (start <= times) & (times < start + ticks)


def _index(file: IO[bytes], size: int) -> Index:
    (box,) = (box for box in boxes(file, 0, size) if box.kind == b"moov")
    movie = _children(read_at(file, box.start, box.end - box.start))
    _expect(b"mvex" not in dict(movie))  # That announces fragments.
    movie_header = dict(movie)[b"mvhd"]
    number, tables = _choose_track(movie)
    track = _describe(number, tables, movie_header)

    sizes = _table(tables[b"stsz"], count_at=8)[:, 0]
    has_common_size = any(tables[b"stsz"][4:8])
    _expect(not has_common_size and 0 < len(sizes) <= MAX_PACKETS and sizes.min() > 0)
    positions = _positions(tables, sizes)
    _expect(positions.min() >= 0 and (positions <= size - sizes).all())
    times = _display_times(tables, len(sizes))
    is_key = np.full(len(sizes), b"stss" not in tables)
    if b"stss" in tables:
        is_key[_table(tables[b"stss"])[:, 0] - 1] = True
    is_shown = _are_shown(tables, times, _time_scale(movie_header))
    packets = Packets(positions, sizes, is_key, is_shown)

    codec = codec_of(track)
    _expect(codec.is_regular(track.height, track.width))
    places = zip(positions[:PEEKED_PACKETS].tolist(), sizes[:PEEKED_PACKETS].tolist(), strict=True)
    _expect(codec.is_entry(read_at(file, int(positions[0]), int(sizes[0]))))
    ranks = trusted_ranks(codec, packets, times, (read_at(file, *place) for place in places))
    if ranks is None:
        raise _Unusual
    seconds = np.sort(times) / _time_scale(tables[b"mdhd"])
    return Index(track, packets, ranks, seconds, is_direct=True)


def index_of(file: IO[bytes], size: int) -> Index | None:
    """The index of a file that is whole, or None if it is not of the common case."""
    try:
        return _index(file, size)
    except (_Unusual, LookupError, OverflowError, ValueError, struct.error):
        return None
