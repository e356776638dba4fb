"""Listing many files side by side, since each one mostly waits for a disk or a network."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """As `map`, on `count` threads. After an error or Ctrl-C, no further item is begun."""
    threads = ThreadPoolExecutor(count, "dalilite-list")
    try:
        yield from threads.map(function, items)
    finally:
        threads.shutdown(cancel_futures=True)
