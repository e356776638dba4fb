"""Suggesting the name that a user meant."""

import difflib
from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message that refuses `name`: the nearest known name, or nothing if none is near.

    A known name may be a path, such as ``"decoders.image"``. Its last part then counts.
    """
    by_spelling: dict[str, str] = {}
    for path in sorted(known, key=lambda path: path.count(".")):
        by_spelling.setdefault(path.rpartition(".")[2].lower(), path)
    nearest = difflib.get_close_matches(name.lower(), by_spelling, n=1)
    return f"; did you mean {by_spelling[nearest[0]]!r}?" if nearest else ""
