"""Choosing what to know about a track's codec."""

from . import codecs, mpeg, nal
from .index import Track

_IN_ORDER = (
    *("libdav1d", "libaom-av1", "mjpeg", "prores", "dnxhd", "dvvideo", "ffv1", "ffvhuff"),
    *("huffyuv", "utvideo", "png", "rawvideo", "jpeg2000"),
)
SELF_CONTAINED = "h264", "hevc", "libdav1d", "vp8", "vp9", "mpeg4", "mjpeg"
"""The decoders that need no more of the container than a `Track` has."""


def codec_of(track: Track) -> codecs.Codec:
    """A new `Codec`, which has seen no packet."""
    match track.codec:
        case "h264":
            return nal.Avc(track)
        case "hevc":
            return nal.Hevc(track)
        case "vp8":
            return codecs.Vp8()
        case "vp9":
            return codecs.Vp9()
        case "mpeg4":
            return mpeg.Mpeg4()
        case "mpeg1video" | "mpeg2video":
            return mpeg.Mpeg2()
    return codecs.InOrder() if track.codec in _IN_ORDER else codecs.Codec()
