"""Tables of many whole numbers from -1 on, in as few bytes as their largest needs."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array


def packed(numbers: Array) -> Array:
    """Each number plus 1, in the narrowest unsigned type."""
    shifted = numbers + 1
    return shifted.astype(np.min_scalar_type(shifted.max(initial=0)))


class PackedNumbers:
    """Rows of `packed` numbers, which grow in place. Indexing gives the numbers, as int64."""

    def __init__(self) -> None:
        self._content = bytearray()
        self._dtype: np.dtype[Any] = np.dtype(np.uint8)
        self._width: int | None = None
        self._leading_zeros = 0

    def append(self, rows: Array) -> None:
        """Add some rows that `packed` gave."""
        if self._width is None:
            self._width = rows.shape[1]
            self.append(packed(np.zeros((self._leading_zeros, rows.shape[1]), np.int64)))
        if rows.itemsize > self._dtype.itemsize:
            self._content = bytearray(np.frombuffer(self._content, self._dtype).astype(rows.dtype))
            self._dtype = rows.dtype
        self._content += rows.astype(self._dtype, copy=False).tobytes()

    def append_zeros(self) -> None:
        """Add one row of zeros, as wide as the others are or will be."""
        if self._width is None:
            self._leading_zeros += 1
        else:
            self.append(packed(np.zeros((1, self._width), np.int64)))

    def __getitem__(self, key: Any) -> Array:
        rows = np.frombuffer(self._content, self._dtype).reshape(-1, self._width or 1)
        return rows[key].astype(np.int64) - 1
