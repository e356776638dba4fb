"""A cache that drops what was least recently used.

Any number of threads may use one. Its lock is held only within a call, so two threads that miss the
same key both compute the value, and the later one's stays.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from dalilite._engine.pool.locks import ProcessLock

Value = TypeVar("Value")


class LruCache(Generic[Value]):
    """Values whose sizes add up to at most `budget`. The latest stays even if it is larger."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = ProcessLock()

    def get(self, key: Hashable) -> Value | None:
        """The value of a key, which then counts as used, or None."""
        with self._lock.get():
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            value, _ = self._entries[key]
            return value

    def put(self, key: Hashable, value: Value, size: int = 1) -> None:
        """Keep a value, in place of the key's earlier one."""
        with self._lock.get():
            _, earlier_size = self._entries.pop(key, (None, 0))
            self._entries[key] = value, size
            self._room += earlier_size - size
            while self._room < 0 and len(self._entries) > 1:
                _, (_, oldest_size) = self._entries.popitem(last=False)
                self._room += oldest_size
