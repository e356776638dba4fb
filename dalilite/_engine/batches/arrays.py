"""The user's data as NumPy arrays, with every value as it was."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sample = Array | str
DLPACK_CPU = 1, 0
"""DLPack's code for the CPU, and the device's number."""

_LARGEST_EXACT_FLOAT = 2**53
_BRIEF_COPY_BYTES = 1 << 17


class _Capsule:
    """NumPy takes DLPack only from an object that offers it."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU


def plain(data: Any) -> Array:
    """Anything array-like, bytes or DLPack as a C-contiguous array in this machine's byte order."""
    if type(data) is not np.ndarray:
        data = _converted(data)
    array = np.asarray(data, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def own_copy(sample: Any) -> Sample:
    """A user's sample as text, or as an array that the user's code can no longer change."""
    if isinstance(sample, str):
        return sample
    array = plain(sample)
    if array.size and array.nbytes < _BRIEF_COPY_BYTES and array.dtype.kind in "biuf":
        # NumPy would release the GIL, and getting it back takes longer than such a copy.
        return np.ndarray(array.shape, array.dtype, bytearray(array.data))
    return array.copy()


def _converted(data: Any) -> Array:
    if type(data).__name__ == "PyCapsule":
        return np.from_dlpack(_Capsule(data))
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    array = np.asarray(data)
    may_be_rounded = isinstance(data, Sequence) and array.dtype == np.float64
    if may_be_rounded and (abs(array) >= _LARGEST_EXACT_FLOAT).any():
        for whole in _integers_in(data):
            if float(whole) != whole:
                raise TypeError(
                    f"expected numbers of one type, got the integer {whole} among others that "
                    "would round it to a float"
                )
    return array


def _integers_in(data: Any) -> Iterator[int]:
    if isinstance(data, Sequence):
        for item in data:
            yield from _integers_in(item)
    elif (array := np.asarray(data)).dtype.kind in "iu":
        yield from array.ravel().tolist()


def array_at(
    address: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    owner: object,
    *,
    read_only: bool = False,
) -> Array:
    """A C-contiguous view of raw memory, which keeps `owner` alive."""
    interface = {
        "data": (address, read_only),
        "shape": tuple(shape),
        "typestr": dtype.str,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
