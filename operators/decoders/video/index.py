"""What is known of a video without decoding it: which packet holds each frame.

Frame N is the Nth that a plain decode from the start gives. Packets are numbered in the file's
order, which is the order of decoding. A packet's *rank* is its picture's place in the order of
display. Pictures that an edit list hides have ranks too, but are no frames.
"""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from ..ffmpeg.library import Decoder, pyav
from ..raster.orientation import FIRST_TRANSPOSED

MAX_PACKETS = 1 << 24
NO_RANK = -1
UNSPECIFIED_MATRIX = 2

_ORIENTATIONS = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
"""EXIF's numbers, by the signs of a display matrix's entries a, b, c and d."""


class Track(NamedTuple):
    """A video stream's parameters.

    Attributes:
        number: The stream's place in its container.
        codec: FFmpeg's name for its decoder.
        tag: The container's four letters for the codec, from which a decoder may infer the encoder.
        height: As stored, like `width`.
        orientation: As EXIF numbers them.
        matrix: What the container says of the colours, as H.273 numbers matrix coefficients.
    """

    number: int
    codec: str
    tag: str
    extradata: bytes
    height: int
    width: int
    orientation: int = 1
    matrix: int = UNSPECIFIED_MATRIX

    @property
    def upright_size(self) -> tuple[int, int]:
        """The height and the width of a frame as it is shown."""
        is_transposed = self.orientation >= FIRST_TRANSPOSED
        return (self.width, self.height) if is_transposed else (self.height, self.width)

    def new_decoder(self) -> Decoder:
        """A decoder that needs no demuxer, and is not open yet."""
        decoder = pyav().CodecContext.create(self.codec, "r")
        decoder.extradata = self.extradata or None
        decoder.height = self.height
        decoder.width = self.width
        if len(self.tag) == 4:
            decoder.codec_tag = self.tag
        return prepared(decoder)


def prepared(decoder: Decoder) -> Decoder:
    """Set a decoder up to run on the calling thread, and to report damage."""
    decoder.thread_count = 1
    # The others mark the frames that they have patched, and "explode" would refuse harmless quirks.
    detection = "crccheck" if decoder.name in ("h264", "mpeg4") else "crccheck+explode"
    decoder.options = {"max_pixels": str(whole.MAX_PIXELS), "err_detect": detection}
    return decoder


def orientation_of(display_matrix: Array) -> int:
    """The right angle and the mirroring nearest to a matrix of ISO/IEC 14496-12, section 6.2.2."""
    a, b, _, c, d = display_matrix[:5].tolist()
    entries = (0, b, c, 0) if abs(b) > abs(a) else (a, 0, 0, d)
    return _ORIENTATIONS.get(tuple(np.sign(entries).tolist()), 1)


class Packets(NamedTuple):
    """A column for each fact about a stream's packets.

    Attributes:
        positions: Where each starts in the file. Unless the index `is_direct`, only roughly.
        sizes: In bytes.
        is_key: Whether the container says that decoding may start there.
        is_shown: False for those that an edit list hides.
        seek_times: Unless the index `is_direct`, the timestamps that a demuxer seeks them by.
    """

    positions: Array
    sizes: Array
    is_key: Array
    is_shown: Array
    seek_times: Array | None = None


class Index:
    """A video's frames.

    Args:
        ranks: For each packet, or `NO_RANK` if it completes no picture.
        times: For each rank, in seconds on any clock.
        is_direct: Whether the packets can be read from the file without a demuxer.

    Attributes:
        frames: Each frame's packet.
        times: Each frame's, in seconds from the first frame's.
        keys: The packets at which decoding may start, besides packet 0.
        reorder_depth: How many pictures a decoder must hold back.
        has_only_pictures: Whether each packet is one whole picture.
    """

    def __init__(
        self, track: Track, packets: Packets, ranks: Array, times: Array, *, is_direct: bool
    ) -> None:
        whole.require(whole.Claim(pixels=track.height * track.width), 0)
        self.track = track
        self.is_direct = is_direct
        self.positions = packets.positions
        self.sizes = packets.sizes
        self.seek_times = packets.seek_times
        self.ranks = ranks
        has_rank = ranks != NO_RANK
        pictures = np.flatnonzero(has_rank)
        by_rank = np.empty_like(pictures)
        by_rank[ranks[pictures]] = pictures
        is_frame = packets.is_shown[by_rank]
        self.frames = by_rank[is_frame]
        if not (len(self.frames) and track.height > 0 and track.width > 0):
            raise ValueError("its video stream has no frames")
        self.times = times[is_frame] - times[is_frame.argmax()]
        self.keys = np.flatnonzero(packets.is_key & has_rank)
        self.reorder_depth = int((np.arange(len(pictures)) - ranks[pictures]).max())
        self.has_only_pictures = len(pictures) == len(ranks)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def duration(self) -> float:
        """In seconds. The last frame is taken to last as long as the one before it."""
        return float(2 * self.times[-1] - self.times[-2]) if len(self) > 1 else 0.0

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        return 1024 + 48 * len(self.ranks)


def require_few_packets(count: int) -> None:
    """Raise for a video that is too long to index."""
    if count > MAX_PACKETS:
        raise ValueError(f"expected a video of at most {MAX_PACKETS:,} frames")
