"""DALI's enumerations."""

from enum import Enum, IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class _NamedNumber(IntEnum):
    """A number that prints as its name, as in DALI."""

    __str__ = Enum.__str__
    __format__ = Enum.__format__


class DALIDataType(_NamedNumber):
    """The type of a sample's elements."""

    NO_TYPE = -1
    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    UINT64 = 3
    INT8 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    FLOAT16 = 8
    FLOAT = 9
    FLOAT64 = 10
    BOOL = 11


class DALIInterpType(_NamedNumber):
    """A resampling filter."""

    INTERP_NN = 0
    INTERP_LINEAR = 1
    INTERP_CUBIC = 2
    INTERP_LANCZOS3 = 3
    INTERP_TRIANGULAR = 4
    INTERP_GAUSSIAN = 5


class DALIImageType(_NamedNumber):
    """A colour space."""

    RGB = 0
    BGR = 1
    GRAY = 2
    YCbCr = 3
    ANY_DATA = 4


NO_TYPE = DALIDataType.NO_TYPE
UINT8 = DALIDataType.UINT8
UINT16 = DALIDataType.UINT16
UINT32 = DALIDataType.UINT32
UINT64 = DALIDataType.UINT64
INT8 = DALIDataType.INT8
INT16 = DALIDataType.INT16
INT32 = DALIDataType.INT32
INT64 = DALIDataType.INT64
FLOAT16 = DALIDataType.FLOAT16
FLOAT = DALIDataType.FLOAT
FLOAT64 = DALIDataType.FLOAT64
BOOL = DALIDataType.BOOL

INTERP_NN = DALIInterpType.INTERP_NN
INTERP_LINEAR = DALIInterpType.INTERP_LINEAR
INTERP_CUBIC = DALIInterpType.INTERP_CUBIC
INTERP_LANCZOS3 = DALIInterpType.INTERP_LANCZOS3
INTERP_TRIANGULAR = DALIInterpType.INTERP_TRIANGULAR
INTERP_GAUSSIAN = DALIInterpType.INTERP_GAUSSIAN

RGB = DALIImageType.RGB
BGR = DALIImageType.BGR
GRAY = DALIImageType.GRAY
YCbCr = DALIImageType.YCbCr
ANY_DATA = DALIImageType.ANY_DATA

NCHW = "CHW"
NHWC = "HWC"
NFCHW = "FCHW"
NFHWC = "FHWC"
SAME = ""
TensorLayout = str
CPU_ONLY_DEVICE_ID = -99999

_NUMPY_TYPES: dict[DALIDataType, np.dtype[Any]] = {
    member: np.dtype("float32" if member is FLOAT else member.name.lower())
    for member in DALIDataType
    if member is not NO_TYPE
}
_DALI_TYPES = {dtype: member for member, dtype in _NUMPY_TYPES.items()}


def to_numpy_type(dali_type: DALIDataType) -> Any:
    """The NumPy scalar type for a DALI type."""
    if dali_type not in _NUMPY_TYPES:
        raise TypeError(f"expected a numeric type such as types.FLOAT, got {dali_type!r}")
    return _NUMPY_TYPES[dali_type].type


def to_dali_type(dtype: DTypeLike) -> DALIDataType:
    """The DALI type for a NumPy dtype."""
    if np.dtype(dtype) not in _DALI_TYPES:
        raise TypeError(f"expected integers, floats or booleans, got {np.dtype(dtype)}")
    return _DALI_TYPES[np.dtype(dtype)]
