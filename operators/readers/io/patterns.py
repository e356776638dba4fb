"""Patterns for paths and URLs, such as ``*.tar``, ``**/*.png`` and ``train-{0000..0099}.tar``."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dalilite._engine.sampling.dataset import composed

from . import urls
from .listing import Tree, is_litter
from .storage import Storage
from .urls import URL, Address

_BRACES = re.compile(r"\{(\d+\.\.\d+|[^{},]*(?:,[^{},]*)+)\}")
_MOST_ALTERNATIVES = 1_000_000
_WILDCARDS = {"**/": "((?:[^/]+/)*)", "*": "([^/]*)", "?": "([^/])"}
_WILDCARD = re.compile(r"((?<![^/])\*\*/|\*+|\?|\[[^/\]]+\])")
_SUFFIX = re.compile(r"\.\w+\Z")


class Found(NamedTuple):
    """A file that fits a pattern, and what each of the pattern's wildcards stands for."""

    path: str
    wildcards: tuple[str, ...]


def _choices(braces: str) -> list[str]:
    if "," in braces:
        return braces.split(",")
    first, last = braces.split("..")
    if not 0 <= int(last) - int(first) < _MOST_ALTERNATIVES:
        raise ValueError(f"expected a rising range of at most a million numbers, got {{{braces}}}")
    width = len(first) if first.startswith("0") else 0
    return [f"{number:0{width}}" for number in range(int(first), int(last) + 1)]


def alternatives(pattern: str) -> list[str]:
    """The pattern for each way to fill in its braces: ``{a,b}``, or a range ``{00..99}``."""
    parts = _BRACES.split(pattern)  # Literal text and the insides of braces take turns.
    options = [_choices(part) if place % 2 else [part] for place, part in enumerate(parts)]
    filled = list(itertools.islice(itertools.product(*options), _MOST_ALTERNATIVES + 1))
    if len(filled) > _MOST_ALTERNATIVES:
        raise ValueError(f"expected a pattern for at most a million paths, got {pattern}")
    return list(map("".join, filled))


def has_wildcard(path: str) -> bool:
    """In a URL, ``?`` and brackets belong to a query or an IPv6 address."""
    if URL.match(path):
        return "*" in Address.of(path).path.partition("?")[0]
    return bool(_WILDCARD.search(path))


def _expression(pattern: str) -> re.Pattern[str]:
    """A regular expression with a group for each wildcard. The suffix may be in any case."""
    pattern = composed(pattern)
    suffix = found[0] if (found := _SUFFIX.search(pattern)) else ""
    parts = []
    for place, part in enumerate(_WILDCARD.split(pattern.removesuffix(suffix))):
        if place % 2 == 0:
            parts.append(re.escape(part))
        elif part.startswith("["):
            members = re.escape(part[1:-1].removeprefix("!")).replace(r"\-", "-")
            parts.append(f"([{'^' if part[1] == '!' else ''}{members}])")
        else:
            parts.append(_WILDCARDS.get(part, _WILDCARDS["*"]))
    return re.compile(f"{''.join(parts)}(?i:{re.escape(suffix)})")


def split(pattern: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the rest of the pattern."""
    address = Address.of(pattern)
    is_url = bool(URL.match(pattern))
    path = address.path if is_url else pattern.replace(os.sep, "/")
    names = path.split("/")
    folder = ""
    for name in names[:-1]:
        # A folder that exists may have brackets in its name.
        is_literal = "*" not in name if is_url else os.path.isdir(f"{folder}{name}/")
        if _WILDCARD.search(name) and not is_literal:
            break
        folder += f"{name}/"
    rest = path.removeprefix(folder)
    if is_url:
        folder = str(address._replace(path=folder))
    return folder, rest


def _candidates(folder: str, rest: str, storage: Storage) -> list[bytes]:
    """The files below `folder` that lie at the depth of `rest`, and in folders that fit it."""
    *levels, _ = rest.split("/")
    if URL.match(folder) and not levels:  # A `Tree` would list all that lies deeper too.
        return storage.remote(folder).files_in(folder, is_litter)
    tree = Tree(folder or os.curdir, storage)
    prefixes = [b""]
    for level in levels:
        if level == "**":
            below = (tree.files_below(prefix.rstrip(b"/"), bool) for prefix in prefixes)
            return list(itertools.chain.from_iterable(below))
        fits = _expression(level).fullmatch
        prefixes = [
            prefix + name + b"/"
            for prefix in prefixes
            for name in tree.scan(prefix.rstrip(b"/"))[0]
            if fits(composed(os.fsdecode(name)))
        ]
    return [prefix + name for prefix in prefixes for name in tree.scan(prefix.rstrip(b"/"))[1]]


def search(pattern: str, storage: Storage) -> Iterator[Found]:
    """The files that fit a pattern without braces, in byte order. Litter fits none."""
    folder, rest = split(pattern)
    fits = _expression(rest).fullmatch
    is_url = bool(URL.match(folder))
    for name in map(os.fsdecode, sorted(_candidates(folder, rest, storage))):
        if found := fits(composed(name)):
            yield Found(urls.join(folder, name) if is_url else folder + name, found.groups())


def _is_respelling(pattern: str, spellings: dict[str, str]) -> bool:
    """Whether an earlier pattern differs from this one only in the case of its suffix."""
    key = _SUFFIX.sub(lambda suffix: suffix[0].lower(), pattern)
    return spellings.setdefault(key, pattern) != pattern


def expanded(
    paths: Iterable[str | os.PathLike[str]],
    storage: Storage,
    spellings: dict[str, str] | None = None,
) -> list[str]:
    """Each path, or the files of each pattern. The name of a file that exists is no pattern.

    ``*.jpg`` finds ``a.JPG`` too, so a later ``*.JPG`` gives nothing, and no file comes twice.

    Args:
        spellings: Notes the patterns, for a list that is expanded in several calls.
    """
    spellings = {} if spellings is None else spellings
    files: list[str] = []
    # The command line's `Input` may stand for several files.
    unpacked = (one for path in paths for one in getattr(path, "shards", None) or [path])
    for given in map(os.fsdecode, unpacked):
        for path in [given] if os.path.lexists(given) else alternatives(given):
            if not has_wildcard(path) or os.path.lexists(path):
                files.append(path)
            elif _is_respelling(path, spellings):
                continue
            elif found := [one.path for one in search(path, storage)]:
                files += found
            else:
                raise FileNotFoundError(f"no file matches the pattern {path}")
    return files
