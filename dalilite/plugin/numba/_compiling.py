"""Compiling a user's function into a loop that calls it on samples, without the GIL.

The loop finds the samples in a table of int64. Each row of it has, for each of the function's
arguments, the sample's address and then its shape. Any number of threads may run one loop at once:
each takes the next row of an order by an atomic step.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic, is_jitted

from dalilite._engine.batches.arrays import Array
from dalilite._jit.machine import clear, fetch_add, pointer

# Numba compiles no call with a varying number of arguments, so each loop is written out.
_BY_SAMPLE = """
def loop(table, order, tickets, current):
    for _ in order:
        ticket = fetch_add(pointer(tickets, np.int64), 1)
        if ticket >= len(order):
            return
        current[0] = order[ticket]
        row = table[order[ticket]]
        function({})
"""
_BY_BATCH = """
def loop(table, order, tickets, current):
    function({})
"""

Loop = Callable[[Array, Array, Array, Array], None]
"""Takes the table, the order, the shared count of rows taken, and a cell for the current row."""


class SampleType(NamedTuple):
    """The type of one of a function's arguments."""

    dtype: np.dtype[Any]
    ndim: int


def _as_pointer(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), lower


_pointer_at = intrinsic(_as_pointer)


@functools.cache
def _viewer(kind: SampleType, *, is_output: bool, is_read_only: bool) -> Callable[..., Any]:
    """Compile what makes an array of an address and a shape. An output starts as zeros."""
    dtype = kind.dtype.type

    def view(address: int, shape: tuple[int, ...]) -> Array:
        array = numba.carray(_pointer_at(address), shape, dtype)
        if is_output:
            clear(pointer(address, np.uint8), array.nbytes)
        return array

    array_type = numba.types.Array(numba.from_dtype(kind.dtype), kind.ndim, "C", is_read_only)
    return numba.njit(array_type(numba.int64, numba.typeof((0,) * kind.ndim)))(view)


@functools.lru_cache(256)
def jitted(function: Callable[..., Any], *, checks_bounds: bool | None = None) -> Any:
    """A user's function as Numba's dispatcher, which it may already be."""
    if hasattr(function, "autograph_info__"):
        raise TypeError(
            f"enable_conditionals has rewritten {function.__name__}, so Numba cannot compile it; "
            "define it outside the pipeline's function"
        )
    return function if is_jitted(function) else numba.njit(boundscheck=checks_bounds)(function)


class Compiled(NamedTuple):
    """A function's loop, and whether the function may write to its inputs."""

    loop: Loop
    changes_inputs: bool


@functools.lru_cache(256)
def compiled(
    function: Callable[..., Any],
    outputs: tuple[SampleType, ...],
    inputs: tuple[SampleType, ...],
    is_by_batch: bool,
) -> Compiled:
    """Compile ``function(*outputs, *inputs)``, on arrays or on a list of them for each."""

    def loop_for(*, changes_inputs: bool) -> Compiled:
        names = {"function": jitted(function), "fetch_add": fetch_add, "pointer": pointer, "np": np}
        arguments, column = [], 0
        for number, kind in enumerate([*outputs, *inputs]):
            is_output = number < len(outputs)
            is_read_only = not (is_output or changes_inputs)
            names[f"view{number}"] = _viewer(kind, is_output=is_output, is_read_only=is_read_only)
            shape = "".join(f"row[{column + 1 + axis}], " for axis in range(kind.ndim))
            sample = f"view{number}(row[{column}], ({shape}))"
            arguments.append(f"[{sample} for row in table]" if is_by_batch else sample)
            column += 1 + kind.ndim
        exec((_BY_BATCH if is_by_batch else _BY_SAMPLE).format(", ".join(arguments)), names)
        signature = numba.void(numba.int64[:, ::1], *[numba.int64[::1]] * 3)
        return Compiled(numba.njit(signature, nogil=True)(names["loop"]), changes_inputs)

    try:
        return loop_for(changes_inputs=False)
    except numba.TypingError:
        pass  # If the function has another fault, this raises it again.
    return loop_for(changes_inputs=True)
