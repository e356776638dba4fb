"""What the modules that read images through libraries share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dalilite._engine.batches.arrays import Array

from ...colour.spaces import white_of

INSTALL_CODECS = 'install the extra for it: pip install "dalilite[codecs]"'


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Libraries report damage with many types of exception. Make each a ValueError."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"cannot decode the image: {error}") from error


def to_full_range(pixels: Array, bits: int) -> Array:
    """Unsigned pixels of up to 16 `bits` as uint8 or uint16, with white at the largest value."""
    dtype = np.dtype(np.uint8 if bits <= 8 else np.uint16)
    if bits == 8 * dtype.itemsize:
        return pixels.astype(dtype, copy=False)
    return np.rint(pixels * (white_of(dtype) / (2**bits - 1))).astype(dtype)
