"""A decoder for windows of baseline JPEG files, bit-exact with libjpeg-turbo and so with Pillow.

It stops below the window, and only walks the Huffman codes of blocks beside and above it. It
declines whatever it is not sure of, and Pillow decodes that. The input is untrusted: nothing is
read outside it, and every loop is bounded by its length or by the size in its header.
"""

from .decode import CUT_OFF, DECLINED, decode, scratch_bytes
from .encoder import encode
from .header import NATIVE, UNKNOWN, least_bytes, read_header

__all__ = [
    "CUT_OFF",
    "DECLINED",
    "NATIVE",
    "UNKNOWN",
    "decode",
    "encode",
    "least_bytes",
    "read_header",
    "scratch_bytes",
]
