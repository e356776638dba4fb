"""Row steps: an operator's set-up arithmetic for one sample, as a compiled function.

A step's parameters are numbers, small arrays and records. Their values lie in the row's *frame*, a
block of memory that the row program owns. The program calls a step with the address of the frame,
and the address of two int64 words for each parameter:

* the parameter's offset in the frame, and its length;
* or, for an array that lies elsewhere, the offset of its address, and the bitwise complement of the
  offset of its length.
"""

import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.linker import machine_code
from dalilite._jit.numba_internals import (
    COMPILER_LOCK,
    ONLY_FOR_KERNELS,
    OPTIONS,
    Builder,
    Context,
    IrValue,
    JobType,
    NumbaSignature,
    NumbaType,
    emit_array_at,
)
from dalilite._jit.parameter_types import Record as Record
from dalilite._jit.values import BUILDER, BYTE_POINTER, Pointer, Value, emitting_with
from dalilite._jit.vector import where

T = TypeVar("T")
_WRITTEN = "written"

Doubles = Annotated[NDArray[Any], np.float64, 1]
Bytes = Annotated[NDArray[Any], np.uint8, 1]

Out = Annotated[T, _WRITTEN]
"""Marks an array or a record that a step writes. Other arrays are read-only."""

OUT_OF_BOUNDS = -1
"""The status of a step that indexed outside an array."""


class Parameter(NamedTuple):
    """What a step's annotation says of one parameter. `ndim` is 0 for a number or a record."""

    name: str
    dtype: np.dtype[Any]
    ndim: int
    is_written: bool


class RowStep:
    """A function of one row's values. It returns 0, or a positive status that fails the row."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.function = function
        hints = typing.get_type_hints(function, include_extras=True)
        self.parameters = [
            _parameter(name, annotation) for name, annotation in hints.items() if name != "return"
        ]
        self._address = 0

    def address(self) -> int:
        """The machine code, for ``(words, frame, 0) -> status - OUT_OF_BOUNDS``."""
        if not self._address:
            name = fingerprint(self.function, self.parameters)
            with COMPILER_LOCK:
                self._address = machine_code(name, self._entry_point)
        return self._address

    def _entry_point(self) -> tuple[Callable[..., int], NumbaSignature]:
        checked = numba.njit(boundscheck=True, forceinline=True, **OPTIONS, **ONLY_FOR_KERNELS)
        body = checked(self.function)
        unpack = _unpacker(self.parameters)

        def entry_point(words: int, frame: int, _: int) -> int:
            # If the body raises, Numba returns 0 from here. So statuses are shifted to leave 0
            # free, and the caller adds `OUT_OF_BOUNDS` back, which turns that 0 into its status.
            return body(*unpack(words, frame)) - OUT_OF_BOUNDS

        entry_point.__qualname__ = f"{self.function.__module__}.{self.function.__qualname__}.entry"
        return entry_point, numba.int64(numba.int64, numba.int64, numba.int64)


def row_step(function: Callable[..., int]) -> RowStep:
    """Declare a `RowStep`.

    Annotate a number with its type, an array with `Ints` or the like, and a record of some dtype
    with ``Annotated[Record, dtype, 0]``. Indexing is checked, and nothing can be allocated.
    """
    return RowStep(function)


def _parameter(name: str, annotation: Any) -> Parameter:
    if typing.get_origin(annotation) is not Annotated:
        return Parameter(name, np.dtype(annotation), 0, is_written=False)
    dtype, ndim, *marks = annotation.__metadata__
    if ndim > 1:
        raise TypeError(f"expected {name} to have at most one axis; pass a matrix row after row")
    return Parameter(name, np.dtype(dtype), ndim, _WRITTEN in marks)


def _numba_type(parameter: Parameter) -> NumbaType:
    dtype = parameter.dtype
    element = JobType(dtype) if dtype.names else numba.from_dtype(dtype)
    if not parameter.ndim:
        return element
    return numba.types.Array(element, 1, "C", readonly=not parameter.is_written, aligned=False)


def _unpacker(parameters: list[Parameter]) -> Any:
    """Make the intrinsic that finds a step's arguments, as a tuple."""
    kinds = numba.types.Tuple([_numba_type(parameter) for parameter in parameters])

    def lower(
        context: Context, builder: Builder, _: NumbaSignature, values: list[IrValue]
    ) -> IrValue:
        words_address, frame_address = values
        with emitting_with(builder):
            words = Pointer(builder.inttoptr(words_address, BYTE_POINTER), np.int64)
            frame = Pointer(builder.inttoptr(frame_address, BYTE_POINTER), np.uint8)
            arguments = [
                _argument(context, parameter, kind, words + 2 * index, frame)
                for index, (parameter, kind) in enumerate(zip(parameters, kinds, strict=True))
            ]
            return context.make_tuple(builder, kinds, arguments)

    def typed(_: Any, words: NumbaType, frame: NumbaType) -> Any:
        return kinds(numba.int64, numba.int64), lower

    return intrinsic(typed)


def _argument(
    context: Context, parameter: Parameter, kind: NumbaType, words: Pointer, frame: Pointer
) -> IrValue:
    """Emit the code that finds one argument, by its two `words`."""
    builder = BUILDER.get()
    offset = words[0]
    place = frame + offset
    if not parameter.ndim and parameter.dtype.names:
        return builder.bitcast(place.ir, context.get_value_type(kind))
    if not parameter.ndim:
        return place.view(parameter.dtype).load().ir

    length_word = words[1]
    is_elsewhere = length_word < 0
    # For an array in the frame, both loads read the frame's first word, and are not used.
    stored_address = (frame + where(is_elsewhere, offset, 0)).view(np.int64).load()
    stored_length = (frame + where(is_elsewhere, length_word ^ -1, 0)).view(np.int64).load()
    address_in_frame = Value(builder.ptrtoint(place.ir, stored_address.ir.type), np.int64)
    start = where(is_elsewhere, stored_address, address_in_frame)
    length = where(is_elsewhere, stored_length, length_word)
    return emit_array_at(context, builder, kind, start.ir, length.ir)
