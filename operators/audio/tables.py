"""Tables that Python makes and kernels read, such as a filter bank for each size of spectrum.

A program has a directory of the tables that it has met, which a step searches. Only a row that
finds none goes to Python. Each entry of a directory is written once, by the thread that drew its
number, and a step takes an entry without an address for a miss.
"""

import itertools
from collections.abc import Callable

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Cells
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import pointer
from dalilite._jit.row_steps import Out, row_step

_MOST_LISTED = 64
"""Further tables last only as long as their batch."""


@row_step
def _look_up(keys: int, addresses: int, key: int, address: Out[Ints]) -> int:
    for entry in range(_MOST_LISTED):
        if pointer(keys, np.int64)[entry] == key:
            address[0] = pointer(addresses, np.int64)[entry]
            break
    return 0


def table_for(row: RowBuilder, key: Cells, make: Callable[[int], Array]) -> Cells:
    """The address of ``make(key)``, for an int64 `key`. What `make` raises fails the row."""
    holds = row.holds
    if key.known is not None:
        holds.append(table := make(int(key.known)))
        return row.constant(address_of(table))
    keys, addresses = directory = np.zeros((2, _MOST_LISTED), np.int64)
    holds.append(directory)
    entries = itertools.count()

    def add(missing_key: Array, address: Array) -> Array:
        table = make(int(missing_key))
        address[...] = address_of(table)
        if (entry := next(entries)) < _MOST_LISTED:
            holds.append(table)
            keys[entry] = missing_key
            addresses[entry] = address
        return table

    address = row.cells()
    row.step(_look_up, address_of(keys), address_of(addresses), key, address)
    with row.when(address, 0):
        row.python(add, [key], [address], is_cheap=True)
    return address
