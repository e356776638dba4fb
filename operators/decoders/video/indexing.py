"""Getting a file's index in the quickest way that is certain, and keeping it for later clips.

Any number of threads may use one `Indexes`. Two that miss the same file both index it.
"""

from collections import OrderedDict
from collections.abc import Hashable

from dalilite._engine.pool.locks import ProcessLock

from ..ffmpeg.containers import Family, require_whole
from ..ffmpeg.library import blaming_the_file
from ..ffmpeg.sources import Source
from . import avi, mp4, scan
from .index import Index

_BUDGET_BYTES = 64 << 20


def index_of(source: Source) -> Index:
    """Raises ValueError for a file that is cut off, or is no video."""
    with blaming_the_file(), source.open() as file:
        family = require_whole(file, source.size)
        index = None
        if family is Family.MP4:
            index = mp4.index_of(file, source.size)
        elif family is Family.AVI:
            index = avi.index_of(file, source.size)
        return index or scan.by_reading(source, family) or scan.by_decoding(file, family)


class Indexes:
    """Those of the files that were used last."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, Index] = OrderedDict()
        self._bytes = 0
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[type["Indexes"], tuple[()]]:
        return Indexes, ()

    def of(self, source: Source) -> Index:
        """As `index_of`."""
        with self._lock.get():
            if source.identity in self._kept:
                self._kept.move_to_end(source.identity)
                return self._kept[source.identity]
        index = index_of(source)
        with self._lock.get():
            if source.identity is not None and source.identity not in self._kept:
                self._kept[source.identity] = index
                self._bytes += index.nbytes
            while self._bytes > _BUDGET_BYTES and len(self._kept) > 1:
                self._bytes -= self._kept.popitem(last=False)[1].nbytes
        return index
