"""A decoder for windows of JPEG files, bit-exact with libjpeg-turbo and so with Pillow.

Sections are those of the standard, ITU-T T.81. A file's way leads through these modules:

=============  ====================================================================================
`markers`      finds its segments (B.1)
`header`       reads the frame header and the tables before the first scan (B.2)
`scan`         reads a scan header, and tells where the scan's blocks lie (B.2.3, A.2)
`stuffing`     takes the stuffed bytes and the restart markers out of the scan's data (B.1.1.5)
`huffman`      expands the code tables (C, F.2.2.3)
`sequential`   turns the one scan of a baseline file into blocks of coefficients (F.2.2), with
               `streams` and `steps` to decode several stretches of it at once
`progressive`  or adds up the scans of a progressive file (G.1.2), with `bands` for each block
`window`       turns the window's blocks into pixels, through `idct` (A.3.3) and `colour`
=============  ====================================================================================

The decoder stops below the window, and transforms no block beside or above it. It declines whatever
it is not sure of, and Pillow decodes that. The input is untrusted: nothing is read outside it, and
every loop is bounded by its length or by the size in its header.
"""

from .encoder import encode
from .header import PROGRESSIVE, SEQUENTIAL, UNKNOWN, least_bytes, read_header
from .progressive import decode_progressive, progressive_scratch_bytes
from .sequential import decode_sequential, sequential_scratch_bytes
from .window import CUT_OFF, DECLINED, DECODED, JOB_FIELDS, DecoderVariant

__all__ = [
    "CUT_OFF",
    "DECLINED",
    "DECODED",
    "JOB_FIELDS",
    "PROGRESSIVE",
    "SEQUENTIAL",
    "UNKNOWN",
    "DecoderVariant",
    "decode_progressive",
    "decode_sequential",
    "encode",
    "least_bytes",
    "progressive_scratch_bytes",
    "read_header",
    "sequential_scratch_bytes",
]
