"""Converting the sample of a row program."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import saturated


def cast_slot(row: RowBuilder, data: Slot, dtype: np.dtype[Any]) -> Slot:
    """A sample as `fn.cast` converts it."""

    def convert(source: Array, target: Array) -> None:
        target[...] = saturated(source, dtype)

    if dtype == data.dtype:
        return data
    output = row.like(data, dtype)
    row.python(convert, [data], [output], is_cheap=output.storage.inline is not None)
    return output
