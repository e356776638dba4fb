"""Row steps: an operator's set-up arithmetic for one sample, as a compiled function.

A step's parameters are numbers, small arrays and records. Their values lie in the row's *frame*, a
block of memory that the row program owns. The program calls a step with the address of the frame,
and that of two words for each parameter:

* the parameter's offset in the frame, and its length;
* or, for an array that lies elsewhere, the offset of its address, and the bitwise complement of the
  offset of its length.
"""

import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.fragments import JobType
from dalilite._jit.linker import OPTIONS, machine_code
from dalilite._jit.parameter_types import Record as Record
from dalilite._jit.values import BUILDER, Pointer, Value, constant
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
        self.parameters = [_parameter(*hint) for hint in hints.items() if hint[0] != "return"]
        self._address = 0

    def address(self) -> int:
        """The machine code, for ``(words, frame, 0) -> status - OUT_OF_BOUNDS``."""
        if not self._address:
            name = fingerprint(self.function, self.parameters)
            with global_compiler_lock:
                self._address = machine_code(name, self._entry_point)
        return self._address

    def _entry_point(self) -> tuple[Callable[..., int], Any]:
        helper = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        body = numba.njit(boundscheck=True, forceinline=True, **helper, **OPTIONS)(self.function)
        unpack = _unpacker(self.parameters)

        def entry_point(words: int, frame: int, _: int) -> int:
            # Numba returns 0 from here if the body raises.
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


def _numba_type(parameter: Parameter) -> Any:
    dtype = parameter.dtype
    element = JobType(dtype) if dtype.names else numba.from_dtype(dtype)
    if not parameter.ndim:
        return element
    return numba.types.Array(element, 1, "C", readonly=not parameter.is_written, aligned=False)


def _unpacker(parameters: list[Parameter]) -> Any:
    """Make the intrinsic that finds a step's arguments, as a tuple."""
    kinds = numba.types.Tuple([_numba_type(parameter) for parameter in parameters])

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        token = BUILDER.set(builder)
        try:
            bytes_type = context.get_value_type(numba.types.voidptr)
            words = Pointer(builder.inttoptr(values[0], bytes_type), np.int64)
            frame = Pointer(builder.inttoptr(values[1], bytes_type), np.uint8)
            arguments = [
                _argument(context, parameter, kind, words + 2 * index, frame)
                for index, (parameter, kind) in enumerate(zip(parameters, kinds, strict=True))
            ]
            return context.make_tuple(builder, kinds, arguments)
        finally:
            BUILDER.reset(token)

    def typed(_: Any, words: Any, frame: Any) -> Any:
        return kinds(numba.int64, numba.int64), emit

    return intrinsic(typed)


def _argument(context: Any, parameter: Parameter, kind: Any, words: Pointer, frame: Pointer) -> Any:
    builder = BUILDER.get()
    place = frame + words[0]
    if not parameter.ndim and parameter.dtype.names:
        return builder.bitcast(place.ir, context.get_value_type(kind))
    if not parameter.ndim:
        return place.view(parameter.dtype).load().ir

    is_elsewhere = words[1] < 0
    # For an array in the frame, both loads read the frame's first word, and are not used.
    address = (frame + where(is_elsewhere, words[0], 0)).view(np.int64).load()
    stored_length = (frame + where(is_elsewhere, words[1] ^ -1, 0)).view(np.int64).load()
    start = where(
        is_elsewhere, address, Value(builder.ptrtoint(place.ir, address.ir.type), np.int64)
    )
    length = where(is_elsewhere, stored_length, words[1])
    itemsize = constant(parameter.dtype.itemsize, np.int64).ir
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(start.ir, array.data.type)
    populate_array(array, data, [length.ir], [itemsize], itemsize, meminfo=None)
    return array._getvalue()
