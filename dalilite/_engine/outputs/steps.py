"""What a pipeline hands out at each step: its outputs, in the tuple or dict that defined them."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, Protocol, overload

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.outputs.tensors import TensorListCPU


class Step(Protocol):
    """For type checkers: a tuple of batches, or a dict of them if the pipeline returns one."""

    @overload
    def __getitem__(self, key: int, /) -> TensorListCPU: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[TensorListCPU, ...]: ...
    @overload
    def __getitem__(self, key: str, /) -> Any: ...
    def __iter__(self) -> Iterator[TensorListCPU]: ...
    def __len__(self) -> int: ...
    def keys(self) -> KeysView[str]: ...
    def values(self) -> ValuesView[Any]: ...
    def items(self) -> ItemsView[str, Any]: ...


class TextList(list[str]):
    """A batch of text: a list of `str`, which also answers a `TensorListCPU`'s usual calls.

    Attributes:
        encoded: The samples as UTF-8 bytes.
    """

    def __init__(self, encoded: TensorListCPU) -> None:
        super().__init__(encoded.batch.texts())
        self.encoded = encoded

    def at(self, index: int) -> str:
        """One sample."""
        return self[index]

    def source_info(self, index: int) -> str:
        """Where a sample was read from, such as a file's path, or nothing."""
        return self.encoded.source_info(index)

    def as_array(self) -> Array:
        """The samples as an array of NumPy's variable-width strings."""
        return np.array(self, np.dtypes.StringDType())

    def as_cpu(self) -> TextList:
        """This list."""
        return self


def for_user(output: TensorListCPU) -> TensorListCPU | TextList:
    """An output as users get it."""
    return TextList(output) if output.batch.is_text else output


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting of tuples, lists and dicts, with a function applied to each leaf."""
    if isinstance(tree, Mapping):
        return {key: mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))([mapped(function, item) for item in tree])
    return function(tree)


def leaves(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each leaf of nested tuples, lists and dicts, after the keys and indices that lead to it."""
    if not isinstance(tree, Mapping | tuple | list):
        yield path, tree
        return
    for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from leaves(item, (*path, key))


def nested(paths: Sequence[Sequence[Any]], items: Sequence[Any]) -> dict[Any, Any]:
    """Dicts within a dict, with each item at the end of its path of keys."""
    tree: dict[Any, Any] = {}
    for (*branches, last), item in zip(paths, items, strict=True):
        place = tree
        for key in branches:
            place = place.setdefault(key, {})
        place[last] = item
    return tree


class Structure:
    """How a pipeline's outputs, which the engine keeps in one flat tuple, are nested for users.

    Args:
        numbers: The nesting, with each output's number at its leaf.

    Attributes:
        names: Each output's keys, joined by dots; None for one that lies in no dict.
    """

    def __init__(self, numbers: tuple[Any, ...] | dict[Any, Any]) -> None:
        self._numbers = numbers
        paths = [path for path, _ in leaves(numbers)]
        is_dict = isinstance(numbers, dict)
        self._is_flat_tuple = not is_dict and all(len(path) == 1 for path in paths)
        keys = (path if is_dict else path[1:] for path in paths)
        self.names = [".".join(map(str, one)) or None for one in keys]

    def of(self, outputs: Sequence[Any]) -> Any:
        """One item for each output, nested as the outputs were defined."""
        return tuple(outputs) if self._is_flat_tuple else mapped(outputs.__getitem__, self._numbers)

    def step(self, outputs: Sequence[TensorListCPU]) -> Step:
        """What users get for one batch of each output."""
        return self.of([for_user(output) for output in outputs])
