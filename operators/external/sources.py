"""The kinds of object that users give as a source, behind one interface."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Literal

import numpy as np

from dalilite._engine.pool.processes import ProcessOptions

Cycle = Literal["no", "quiet", "raise"]


class Source(ABC):
    """Gives items, which are batches or samples.

    Attributes:
        single_use: Whether it is an iterator that can be gone through only once.
        seed: From the pipeline's, for a source that runs in other processes.
    """

    single_use = False
    seed = 0

    @abstractmethod
    def next(self, position: object) -> Any:
        """The next item, or raise StopIteration. `position` is for functions that ask for it."""

    @abstractmethod
    def rewinds(self, looping: bool) -> bool:
        """Whether a new epoch's items come from the start, and do not follow the last ones."""

    @abstractmethod
    def can_seek(self) -> bool:
        """Whether it can go on from any item without giving the items before it."""

    def seek(self, count: int) -> None:  # noqa: B027
        """Go on as if `count` items had been given since the start. 0 is always possible."""

    def start(self, options: ProcessOptions) -> None:  # noqa: B027
        """As `Feed.start`."""

    def length(self) -> int | None:
        """The number of items in an epoch, if known."""
        return None


class Function(Source):
    """A function that gives an item for each call, and may take the item's position."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        positional = [
            one
            for one in parameters
            if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        if sum(parameter.default is parameter.empty for parameter in positional) > 1:
            raise TypeError("expected a source that takes no argument, or one")
        self._takes_position = bool(positional)

    def next(self, position: object) -> Any:
        return self._function(position) if self._takes_position else self._function()

    def rewinds(self, looping: bool) -> bool:
        return self._takes_position

    def can_seek(self) -> bool:
        return self._takes_position


class _Items(Source):
    """An iterable, or a generator function."""

    def __init__(self, items: Iterable[Any] | Callable[[], Iterator[Any]], cycle: Cycle) -> None:
        self._items = items
        self._cycle = cycle
        self._iterator: Iterator[Any] | None = None
        self.single_use = isinstance(items, Iterator) and not _rewinds(items)

    def next(self, position: object) -> Any:
        is_first = self._iterator is None
        if self._iterator is None:
            items = self._items
            self._iterator = iter(items if isinstance(items, Iterable) else items())
        try:
            return next(self._iterator)
        except StopIteration:
            if self._cycle != "quiet":
                raise
            if is_first:
                raise ValueError("the source is empty, so it cannot cycle") from None
        self._iterator = None
        return self.next(position)

    def rewinds(self, looping: bool) -> bool:
        if self.single_use or self._cycle == "quiet":
            return False
        return looping or self._cycle == "raise"

    def can_seek(self) -> bool:
        return isinstance(self._items, Sequence | np.ndarray)

    def seek(self, count: int) -> None:
        self._iterator = None
        if count and isinstance(items := self._items, Sequence | np.ndarray):
            first = count % len(items) if self._cycle == "quiet" else count
            self._iterator = map(items.__getitem__, range(first, len(items)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_iterator": None}

    def length(self) -> int | None:
        items = self._items
        return len(items) if isinstance(items, Sized) and self._cycle != "quiet" else None


def _rewinds(iterator: Iterator[Any]) -> bool:
    """Whether `__iter__` does more than ``return self``: DALI's examples rewind there."""
    method = type(iterator).__iter__
    return inspect.isfunction(method) and bool(method.__code__.co_names)


def open_source(source: Any, cycle: Cycle) -> Source:
    """Wrap what the user gave."""
    if isinstance(source, Iterable) or inspect.isgeneratorfunction(source):
        items = _Items(source, cycle)
        if cycle != "no" and items.single_use:
            raise TypeError("an iterator cannot cycle; give a list or a generator function")
        return items
    if not callable(source):
        if hasattr(source, "__getitem__"):
            return _Items(lambda: iter(source), cycle)
        raise TypeError(f"expected a function or an iterable as the source, got {source!r:.80}")
    if cycle != "no":
        raise ValueError("cycle needs an iterable or a generator function as the source")
    return Function(source)
