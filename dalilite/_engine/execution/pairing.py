"""Noticing that two readers are meant to give pairs, such as images and masks, and do not.

Readers pair samples by position. A missing mask, or a suffix that sorts differently, would shift
the pairs with no other sign. So where the names of two readers plainly correspond, they must
correspond at every position.
"""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from dalilite._engine.graph.nodes import Node
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.options import Sampling

_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}(?=\0|\Z)")
_LAST_WORD = re.compile(r"(\d+|[^\W\d_]+)\Z")
INDEPENDENCE = (
    "If the two readers are independent, give them different seeds, such as seed=1 and seed=2"
)


class Listed(NamedTuple):
    """A reader's samples, and its options."""

    dataset: Dataset
    options: Sampling


def require_in_step(readers: Mapping[Node, Listed]) -> None:
    """Raise ValueError for the first bad pair of any two readers whose names correspond."""
    for (node, first), (other_node, second) in itertools.combinations(readers.items(), 2):
        if _may_pair(first, second) and (fault := _first_fault(first, second)):
            raise ValueError(
                f"{node.site} and {other_node.site} list corresponding names, but are out of step: "
                f"{fault}. {INDEPENDENCE}"
            )


def _may_pair(first: Listed, second: Listed) -> bool:
    one, other = first.dataset, second.dataset
    have_similar_sizes = 2 * min(len(one), len(other)) > max(len(one), len(other))
    return (
        first.options.seed == second.options.seed
        and one.has_own_names
        and other.has_own_names
        and not one.is_twin_of(other)
        and have_similar_sizes
    )


def _first_fault(first: Listed, second: Listed) -> str | None:
    one, other = first.dataset, second.dataset
    keys, other_keys = _keys(one), _keys(other)
    if keys == other_keys:
        if first.options.shuffles == second.options.shuffles or _share_files(one, other):
            return None
        return "only one of them shuffles"
    mostly_correspond = 2 * len(set(keys) & set(other_keys)) > max(len(keys), len(other_keys))
    if not mostly_correspond or _share_files(one, other):
        return None
    pairs = itertools.zip_longest(keys, other_keys)
    index = next(index for index, (key, other_key) in enumerate(pairs) if key != other_key)
    left, right = (each.locate(index) if index < len(each) else "nothing" for each in (one, other))
    return f"sample {index} would pair {left} with {right}"


def _keys(dataset: Dataset) -> list[str]:
    """What tells each name from the rest: no extension, and no start or end that all share.

    The keys are spelled backwards, which does not matter for comparing them.
    """
    # One long string, so that normalizing and the pattern each take a single call.
    names = "\0".join(map(dataset.name, range(len(dataset))))
    stems = _EXTENSION.sub("", composed(names)).split("\0")
    start = _shared_start(stems)
    backwards = [stem[start:][::-1] for stem in stems]
    end = _shared_start(backwards)
    return [stem[end:] for stem in backwards]


def _shared_start(names: list[str]) -> int:
    """The length of the start that all share, short of a word or number that goes on in some."""
    lowest, highest = min(names), max(names)  # What these two share, all do.
    equal_letters = itertools.takewhile(bool, map(str.__eq__, lowest, highest))
    start = lowest[: sum(equal_letters)]
    if not (word := _LAST_WORD.search(start)):
        return len(start)
    goes_on = str.isdecimal if word[0].isdecimal() else str.isalpha
    cuts_word = any(goes_on(name[len(start) : len(start) + 1]) for name in names)
    return word.start() if cuts_word else len(start)


def _share_files(one: Dataset, other: Dataset) -> bool:
    """Whether both draw on one set of files, as the two sides of a verification list do."""
    places = set(map(one.locate, range(len(one))))
    return not places.isdisjoint(map(other.locate, range(len(other))))
