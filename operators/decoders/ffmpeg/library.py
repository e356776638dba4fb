"""Loading PyAV, and opening a file so that FFmpeg reads those bytes and nothing else."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NoReturn, TypeAlias

Container: TypeAlias = Any
Stream: TypeAlias = Any
Packet: TypeAlias = Any
Decoder: TypeAlias = Any
Frame: TypeAlias = Any
"""PyAV's classes, which cannot be named unless it is installed."""

_DEMUXERS = (
    *("mov", "matroska", "avi", "mpegts", "mpeg", "flv", "asf", "ogg", "ivf", "mxf", "nut", "dv"),
    *("h264", "hevc", "m4v", "mpegvideo", "obu", "yuv4mpegpipe", "gif", "aac"),
)
"""Those that FFmpeg may choose. The ones for playlists, scripts and name patterns are left out."""

_CONFINED = {"format_whitelist": ",".join(_DEMUXERS), "protocol_whitelist": "none"}
_WITHOUT_PROBING = {"codec_whitelist": "none", "probesize": "32"}


@functools.cache
def pyav() -> Any:
    """The module `av`."""
    try:
        import av
    except ImportError as error:
        raise ImportError(
            'video, M4A and AAC need the extra for them: pip install "dalilite[video]"'
        ) from error
    return av


def _refuse_reference(url: str, flags: int, options: object) -> NoReturn:
    raise ValueError(f"it refers to {url!r:.200}, and only a file's own bytes are read")


def open_container(file: IO[bytes], *, probes: bool = True) -> Container:
    """A demuxer at the start of a file, for a ``with`` statement.

    Args:
        probes: Whether FFmpeg may decode some packets, to learn what the headers do not say.
    """
    av = pyav()
    file.seek(0)
    options = _CONFINED if probes else _CONFINED | _WITHOUT_PROBING
    # A tag need not be UTF-8. PyAV 18 must be told so, and later ones take no such argument.
    for_tags = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        return av.open(file, "r", container_options=options, io_open=_refuse_reference, **for_tags)
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise ValueError(
            f"it is damaged, or in no container that is read ({error.strerror}); playlists and "
            "other references to files are refused"
        ) from None


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """FFmpeg reports damage with many codes, such as EPERM. Make each a ValueError."""
    try:
        yield
    except MemoryError:
        raise
    except pyav().FFmpegError as error:
        raise ValueError(f"the file is damaged, or cannot be decoded: {error.strerror}") from None


def packets_of(container: Container, stream: Stream) -> Iterator[Packet]:
    """A stream's packets from the demuxer's place on, without the empty ones that end a stream."""
    return (packet for packet in container.demux(stream) if packet.size)


def keep_only(container: Container, stream: Stream) -> None:
    """Let the demuxer pass over the data of all other streams."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = pyav().stream.Discard.all
