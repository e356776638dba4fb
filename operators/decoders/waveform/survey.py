"""Finding the recordings in an audio file, and having `whole` judge each, before it is decoded."""

import functools
import os
import re
from typing import Any

from .. import whole
from ..ffmpeg import sound
from . import flac_streams, mpeg, ogg
from .containers import CONTAINERS
from .header import header_of
from .streams import ID3_HEADER_BYTES, Bytes, OnDisk, Stream, after_id3_tags, id3_body_bytes
from .wav_header import MPEG_TAGS, read_wav_header

_WAV = re.compile(rb"(RIFF|RIFX|RF64)....WAVE", re.DOTALL)
_SIGNATURE_BYTES = 32
_HEADER_BYTES = 1 << 16
"""How far into a WAV file its sound is looked for at first, and how far after a recording's sound
the next recording."""


def survey(file: Bytes) -> list[Stream]:
    """A file's recordings, of which there is at least one."""
    start = after_id3_tags(file, 0)
    whole.require(whole.Claim(least_bytes=start), len(file))
    signature = file[start : start + _SIGNATURE_BYTES]
    if signature.startswith(ogg.CAPTURE_PATTERN):
        return ogg.links(file, start)
    if flac_streams.MARKER.match(signature):
        return _with_tags(flac_streams.streams(file, start), file)
    if _WAV.match(signature):
        return _joined_wavs(file, start)
    for name, container in CONTAINERS.items():
        if container.signature.match(signature):
            return _joined(file, start, name)
    if sound.is_for_ffmpeg(file[start : start + sound.HEAD_BYTES]):
        return [Stream(0, len(file), is_for_ffmpeg=True)]
    if (start or mpeg.starts_here(file, start)) and (found := mpeg.runs(file, start)):
        return _with_tags(found, file)
    what = f"it starts with {signature[:16]!r}" if signature else "it is empty"
    raise ValueError(f"cannot decode the audio: not in a known format, or damaged: {what}")


def survey_on_disk(path: str | bytes, file: OnDisk, status: os.stat_result) -> list[Stream]:
    """As `survey`, but once for the many segments that a long recording may have."""
    known = _known_streams(path, status.st_ino, status.st_size, status.st_mtime_ns)
    if not known:
        known[:] = survey(file)
    return known


@functools.lru_cache(1 << 16)
def _known_streams(*identity: object) -> list[Stream]:
    """One list for each version of a file, which its first survey fills in."""
    return []


def _with_tags(found: list[Stream], file: Bytes) -> list[Stream]:
    """Give a lone stream its tags back, so that a file on disk needs no copy.

    libsndfile passes over one ID3v2 tag without a footer at the start, and an ID3v1 tag at the end.
    """
    only = found[0]
    is_untouched = len(found) == 1 and not only.patch[1] and not only.padding
    has_plain_start = only.start in (0, ID3_HEADER_BYTES + id3_body_bytes(file[:ID3_HEADER_BYTES]))
    has_plain_end = len(file) - only.end in (0, mpeg.ID3V1_BYTES)
    if is_untouched and has_plain_start and has_plain_end:
        return [only._replace(start=0, end=len(file))]
    return found


def _next_file(file: Bytes, sound_end: int, signature: re.Pattern[bytes]) -> int:
    """Where another file of the same format starts, or else the end."""
    found = signature.search(file[sound_end : sound_end + _HEADER_BYTES])
    return sound_end + found.start() if found else len(file)


def _joined(file: Bytes, start: int, name: str) -> list[Stream]:
    container, found = CONTAINERS[name], []
    while start < len(file):
        least_bytes = container.least_bytes(file, start)
        whole.require(whole.Claim(least_bytes=least_bytes), len(file))
        end = len(file)
        is_stated = least_bytes > start
        following = file[least_bytes : least_bytes + _SIGNATURE_BYTES]
        if is_stated and container.is_distinct:
            end = _next_file(file, least_bytes, container.signature)
        elif is_stated and container.signature.match(following):
            end = least_bytes
        has_surplus = is_stated and end - least_bytes > mpeg.ID3V1_BYTES
        found.append(Stream(start, end, has_surplus=has_surplus))
        start = end
    return found


def _joined_wavs(file: Bytes, start: int) -> list[Stream]:
    found: list[Stream] = []
    while start < len(file):
        size = len(file) - start
        (header,) = header_of(read_wav_header, file[start : start + _HEADER_BYTES], size)
        if not header["start"] and not found:
            (header,) = header_of(read_wav_header, file[start:], size)
        whole.require(whole.Claim(least_bytes=start + int(header["least_bytes"])), len(file))
        sound_start, sound_end = start + int(header["start"]), start + int(header["end"])
        end = _next_file(file, sound_end, _WAV) if header["start"] else len(file)
        if header["start"] and header["tag"] in MPEG_TAGS:
            found += mpeg.runs(file, sound_start, sound_end) or [Stream(start, end)]
        elif field := int(header["size_field"]):
            found.append(Stream(start, end, patch=(field, _size_field(header))))
        else:
            found.append(Stream(start, end))
        start = end
    return found


def _size_field(header: Any) -> bytes:
    """The bytes to put into a size field that a streaming writer left 0.

    RF64 gets the sound's true size. RIFF, whose field lies just before the sound, gets the
    placeholder for "to the end of the file".
    """
    is_rf64 = header["size_field"] != header["start"] - 4
    return int(header["end"] - header["start"]).to_bytes(8, "little") if is_rf64 else b"\xff" * 4
