"""Which files are checked, and whether each is an image, audio or a video."""

import contextlib
import importlib.util
import io
import os
from enum import IntEnum

import numpy as np
import soundfile
from PIL import Image

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import Dataset
from dalilite.operators.decoders.ffmpeg.containers import SIGNATURE_BYTES, family_of
from dalilite.operators.decoders.formats import AUDIO_FORMATS, FFMPEG_AUDIO_FORMATS
from dalilite.operators.readers.io.listing import (
    AUDIO_FILTERS,
    IMAGE_FILTERS,
    VIDEO_FILTERS,
    matcher,
)

_SIGNATURES = {b"\x89PNG": "PNG", b"fLaC": "FLAC", b"II*\0": "TIFF", b"MM\0*": "TIFF"}
_has_audio_suffix = matcher(AUDIO_FILTERS, False)
_has_video_suffix = matcher(VIDEO_FILTERS, False)


class Medium(IntEnum):
    """What a file is decoded as."""

    IMAGE = 0
    AUDIO = 1
    VIDEO = 2


def _can_check_videos() -> bool:
    """Whether the extra for them is installed. Without it, they are passed over."""
    return importlib.util.find_spec("av") is not None


def checked_filters() -> tuple[str, ...]:
    """The files to check."""
    videos = VIDEO_FILTERS if _can_check_videos() else ()
    return IMAGE_FILTERS + AUDIO_FILTERS + videos


def medium_by_suffix(name: bytes) -> Medium:
    """Any name that is not one of audio or video is taken for an image's."""
    if _has_audio_suffix(name):
        return Medium.AUDIO
    return Medium.VIDEO if _has_video_suffix(name) else Medium.IMAGE


def media_by_names(dataset: Dataset) -> Array:
    """Each sample's `Medium`."""
    names = map(os.fsencode, map(dataset.name, range(len(dataset))))
    return np.fromiter(map(medium_by_suffix, names), np.int8)


def format_name(content: Array) -> str:
    """The name of a file's format. We decode some files whose headers these libraries refuse."""
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
        return Image.open(io.BytesIO(content.data)).format or ""
    with contextlib.suppress(soundfile.SoundFileError):
        return soundfile.info(io.BytesIO(content.data)).format
    if content[4:11].tobytes() == b"ftypM4A":
        return "M4A"
    return _SIGNATURES.get(content[:4].tobytes(), "other")


def medium_by_content(content: Array) -> Medium | None:
    """For a file that has no name. None if its format is unknown."""
    name = format_name(content)
    if name in AUDIO_FORMATS or name in FFMPEG_AUDIO_FORMATS:
        return Medium.AUDIO
    if name != "other":
        return Medium.IMAGE
    is_video = _can_check_videos() and family_of(content[:SIGNATURE_BYTES].tobytes())
    return Medium.VIDEO if is_video else None
