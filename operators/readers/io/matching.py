"""Pairing files by what the wildcards of their patterns stand for."""

import functools
import os
from collections.abc import Mapping
from typing import NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.splits import hashes_of

from . import patterns
from .durations import DURATION, durations
from .file_list import FileList, fingerprint_of
from .listing import Listing
from .storage import Storage

_Key = tuple[str, ...]
_SHOWN = 3


class Unmatched(NamedTuple):
    """A file, and the pattern under which it lacks a partner."""

    path: str
    pattern: str


def _keys(pattern: str, storage: Storage) -> dict[str, _Key]:
    """By each file's path, its key."""
    keys = {}
    for alternative in patterns.alternatives(pattern):
        has_any_suffix = alternative.endswith(".*")
        for path, wildcards in patterns.search(alternative, storage):
            keys[path] = wildcards[:-1] if has_any_suffix else wildcards
    if not keys:
        raise FileNotFoundError(f"no file matches the pattern {pattern}")
    return keys


def _by_key(found: list[dict[str, _Key]]) -> list[dict[_Key, str]]:
    """For each pattern, its files by their keys. A file goes where its key is shortest."""
    inverted: list[dict[_Key, str]] = []
    for own in found:
        paths: dict[_Key, str] = {}
        for path, key in own.items():
            rivals = (other[path] for other in found if other is not own and path in other)
            if any(len("".join(rival)) < len("".join(key)) for rival in rivals):
                continue
            if paths.setdefault(key, path) != path:
                raise ValueError(f"{paths[key]} and {path} would have the same partners")
        inverted.append(paths)
    return inverted


class Matched(Dataset):
    """Samples of one file for each pattern, in the order of their keys.

    Args:
        given: The patterns, by name.
        is_strict: Whether a file without its partners is an error, and not only `unmatched`.

    Attributes:
        members: For each pattern, every sample's file.
    """

    def __init__(
        self, given: Mapping[str, str], storage: Storage, *, is_strict: bool = True
    ) -> None:
        found = [_keys(pattern, storage) for pattern in given.values()]
        if len({len(key) for keys in found for key in keys.values()}) > 1:
            raise ValueError(f"expected equally many wildcards in each pattern, got {dict(given)}")
        by_key = _by_key(found)
        whole = set(by_key[0]).intersection(*by_key[1:])
        self.unmatched = [
            Unmatched(path, pattern)
            for paths in by_key
            for key, path in paths.items()
            if key not in whole
            for pattern, others in zip(given.values(), by_key, strict=True)
            if key not in others
        ]
        if self.unmatched and (is_strict or not whole):
            shown = self.unmatched[:_SHOWN]
            faults = "; ".join(f"{path} has no partner in {pattern}" for path, pattern in shown)
            more = len(self.unmatched) - len(shown)
            raise ValueError(faults + (f"; and {more:,} more" if more else ""))
        keys = sorted(whole)
        self._keys = Listing.of((os.fsencode("/".join(key)) or b"/", 0) for key in keys)
        listings = (Listing.of((os.fsencode(paths[key]), 0) for key in keys) for paths in by_key)
        self.members = [FileList("", listing, storage) for listing in listings]
        self.home = tuple(files.path(0) for files in self.members)
        self.extra_prefetch = max(files.extra_prefetch for files in self.members)
        self._relative = self.members[0].listing.without_common_folder()

    def __len__(self) -> int:
        return len(self.members[0])

    def name(self, index: int) -> str:
        return self.members[0].name(index)

    def locate(self, index: int) -> str:
        return " with ".join(files.locate(index) for files in self.members)

    def output_name(self, index: int) -> str:
        return self._relative.name(index)

    def stamp(self, index: int) -> object:
        return [files.stamp(index) for files in self.members]

    def name_hashes(self) -> Array:
        return hashes_of(composed(self._keys.name(index)) for index in range(len(self)))

    def numbers(self, name: str) -> Array:
        if name != DURATION:
            return super().numbers(name)
        return durations([files.seconds for files in self.members], len(self))

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(*(files.fingerprint.encode() for files in self.members))
