"""Python functions as a step of a batch's task."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from dalilite._engine.pool.work import PythonWork, SetUp, in_sequence

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_pool(function: Callable[[Item], Result], items: Sequence[Item]) -> SetUp[list[Result]]:
    """Call a function on each item. A set-up must not copy much itself: they run one at a time."""
    work = PythonWork(lambda number: function(items[number]), in_sequence(len(items)))
    yield work
    if work.errors:
        raise work.errors[min(work.errors)]
    return [work.results[number] for number in range(len(items))]


def call_on_pool(function: Callable[[], object]) -> SetUp[None]:
    """As `map_on_pool`, for a single call."""
    yield from map_on_pool(lambda _: function(), [None])
