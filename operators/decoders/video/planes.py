"""From a decoded frame to the job of `colour.convert_frame`."""

import functools
import re
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of

from ..ffmpeg.library import Frame, blaming_the_file
from .colour import FINE_STEPS, WEIGHT_ONE
from .index import UNSPECIFIED_MATRIX, Track

_PLANAR = re.compile(r"yuv[aj]?4(?P<chroma>20|22|44)p((?P<bits>9|10|12)le)?")
"""The pixel formats that the kernel reads. swscale converts the others to one of them, or RGB."""

_GBR = 0
_BT601 = 0.299, 0.114
_LUMA_SHARES = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    **dict.fromkeys((UNSPECIFIED_MATRIX, 3, 5, 6), _BT601),
}
"""Red's and blue's, by the numbers of H.273, table 4. Like FFmpeg, we take BT.601 by default."""
_FULL_RANGE = 2
_CHROMA_AT_LEFT = "h264", "hevc", "mpeg2video", "mpeg4"
"""By default, these place chroma on a pair's left pixel. PyAV hides what a stream says of it."""


class Planes(NamedTuple):
    """The first fields of a job, in their order."""

    planes: tuple[int, ...]
    strides: tuple[int, ...]
    frame_height: int
    frame_width: int
    halves_height: bool
    halves_width: bool
    extra_bits: int
    is_chroma_centred: bool
    is_interlaced: bool
    weights: Array
    biases: Array


def _to_rgb(shares: tuple[float, float], is_full_range: bool, extra_bits: int) -> Array:
    """A 4x4 matrix that takes (Y, Cb, Cr, 1) on the scale of 8 bits to (R, G, B, 1)."""
    red, blue = shares
    green = 1 - red - blue
    if is_full_range:
        luma_gain = chroma_gain = 255 / (256 - 2.0**-extra_bits)
    else:
        luma_gain = 255 / 219
        chroma_gain = 255 / 224
    blue_gain = 2 * (1 - blue) * chroma_gain
    red_gain = 2 * (1 - red) * chroma_gain
    matrix = np.eye(4)
    matrix[:3, :3] = [
        [luma_gain, 0, red_gain],
        [luma_gain, -blue_gain * blue / green, -red_gain * red / green],
        [luma_gain, blue_gain, 0],
    ]
    # Black must stay black with the weights as the kernel has them.
    matrix = np.rint(matrix * WEIGHT_ONE) / WEIGHT_ONE
    matrix[:3, 3] = -matrix[:3, :3] @ (0 if is_full_range else 16, 128, 128)
    return matrix


def _fixed_point(matrix: Array) -> tuple[Array, Array]:
    weights = np.zeros((3, 4), np.int16)
    weights[:, :3] = np.rint(matrix[:3, :3] * WEIGHT_ONE)
    biases = np.rint((matrix[:, 3] + 0.5) * WEIGHT_ONE * FINE_STEPS).astype(np.int32)
    return weights.reshape(-1), biases


@functools.cache
def _mixing(space: int, is_full_range: bool, extra_bits: int, as_rgb: bool) -> tuple[Array, Array]:
    """The weights and the biases for planes in some colour space."""
    if space == _GBR:
        matrix = np.eye(4)[[2, 0, 1, 3]]
        return _fixed_point(matrix if as_rgb else np.linalg.inv(_to_rgb(_BT601, False, 0)) @ matrix)
    if not as_rgb:
        return _fixed_point(np.eye(4))
    if space not in _LUMA_SHARES:
        raise ValueError(f"its colours have H.273's matrix {space}, which is not converted to RGB")
    return _fixed_point(_to_rgb(_LUMA_SHARES[space], is_full_range, extra_bits))


@functools.cache
def _sampling(pixel_format: str) -> tuple[bool, bool, int] | None:
    """Whether chroma has half the height, and half the width; and the bits beyond 8."""
    if not (found := _PLANAR.fullmatch(pixel_format)):
        return None
    return found["chroma"] == "20", found["chroma"] != "44", int(found["bits"] or 8) - 8


def planes_of(frame: Frame, track: Track, *, as_rgb: bool) -> tuple[Planes, object]:
    """A frame at its track's size, and what keeps its memory alive.

    A stream that changes its size midway is scaled, as by FFmpeg's own program.
    """
    # For a YCbCr format, the number of RGB can only be a default that nobody set.
    space = frame.colorspace if frame.colorspace != UNSPECIFIED_MATRIX else track.matrix
    space = space or UNSPECIFIED_MATRIX
    colour_range = frame.color_range
    pixel_format = frame.format
    sampling = _sampling(pixel_format.name)
    if sampling is None or (frame.height, frame.width) != (track.height, track.width):
        has_chroma = len(pixel_format.components) > 2 and not pixel_format.is_rgb
        space = space if has_chroma else _GBR
        sampling = False, False, 0
        with blaming_the_file():
            frame = frame.reformat(
                track.width,
                track.height,
                "yuv444p" if has_chroma else "gbrp",
                src_color_range=colour_range,
                dst_color_range=colour_range,
                threads=1,
            )
    first, second, third = frame.planes[:3]
    addresses = first.buffer_ptr, second.buffer_ptr, third.buffer_ptr
    strides = first.line_size, second.line_size, third.line_size
    halves_height, halves_width, extra_bits = sampling
    weights, biases = _mixing(space, colour_range == _FULL_RANGE, extra_bits, as_rgb)
    planes = Planes(
        addresses,
        strides,
        track.height,
        track.width,
        halves_height,
        halves_width,
        extra_bits,
        is_chroma_centred=track.codec not in _CHROMA_AT_LEFT,
        is_interlaced=frame.interlaced_frame and track.height >= 3,
        weights=weights,
        biases=biases,
    )
    return planes, frame


def filled_planes(colour: tuple[int, ...], track: Track) -> tuple[Planes, object]:
    """As `planes_of`, for a frame of one colour."""
    row = np.zeros(track.width, np.uint8)
    matrix = np.zeros((4, 4))
    matrix[:3, 3] = colour
    weights, biases = _fixed_point(matrix)
    planes = Planes(
        planes=(address_of(row),) * 3,
        strides=(0, 0, 0),
        frame_height=track.height,
        frame_width=track.width,
        halves_height=False,
        halves_width=False,
        extra_bits=0,
        is_chroma_centred=False,
        is_interlaced=False,
        weights=weights,
        biases=biases,
    )
    return planes, row
