"""A multi-way branch, for fragments."""

from collections.abc import Iterator

from dalilite._jit.values import BUILDER, Value


def cases(number: Value, count: int) -> Iterator[int]:
    """In a ``for`` loop: each turn emits the code that runs if `number` equals the turn's index.

    A case passes its results on through memory. If `number` is none of them, nothing runs.
    """
    builder = BUILDER.get()
    end = builder.append_basic_block("switch.end")
    switch = builder.switch(number.ir, end)
    for index in range(count):
        block = builder.append_basic_block("switch.case")
        switch.add_case(index, block)
        builder.position_at_end(block)
        yield index
        builder.branch(end)
    builder.position_at_end(end)
