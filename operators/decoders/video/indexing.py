"""Getting a file's index in the quickest way that is certain, and keeping it for later clips.

Any number of threads may use one `Indexes`. Two that miss the same file both index it.
"""

from dalilite._engine.pool.lru import LruCache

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
    """The indexes of the files that were used last."""

    def __init__(self) -> None:
        self._kept = LruCache[Index](_BUDGET_BYTES)

    def __reduce__(self) -> tuple[type["Indexes"], tuple[()]]:
        return Indexes, ()

    def of(self, source: Source) -> Index:
        """As `index_of`."""
        if source.identity is None:
            return index_of(source)
        if (index := self._kept.get(source.identity)) is None:
            index = index_of(source)
            self._kept.put(source.identity, index, index.nbytes)
        return index
