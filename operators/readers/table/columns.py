"""A table's columns as the reader's outputs. Each field of a struct is a column of its own."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dalilite._engine.graph.spelling import did_you_mean

_PANDAS_INDEX = "__index_level_"


class Role(Enum):
    """What the user asked to be done with a column."""

    VALUES = auto()
    PATHS = auto()
    CATEGORIES = auto()


class Column(NamedTuple):
    """One output.

    Attributes:
        path: The name of a top-level column, and then those of the fields within it.
        names: For categories, the names that the user gave.
        stored_names: For Hugging Face's ``ClassLabel``, the names that its numbers stand for.
    """

    path: tuple[str, ...]
    role: Role = Role.VALUES
    names: tuple[Any, ...] | None = None
    stored_names: tuple[str, ...] | None = None

    @property
    def top(self) -> str:
        """The top-level column."""
        return self.path[0]

    @property
    def name(self) -> str:
        """As options spell it."""
        return ".".join(self.path)

    def __str__(self) -> str:
        return f"column {self.name!r}"


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is any of Arrow's lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_embedded_file(kind: pa.DataType) -> bool:
    """Whether a type is Hugging Face's ``{bytes, path}``."""
    names = {field.name for field in kind} if pa.types.is_struct(kind) else set()
    return "bytes" in names and names <= {"bytes", "path"}


def _stored_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _paths(path: tuple[str, ...], kind: pa.DataType) -> Iterator[tuple[str, ...]]:
    """The columns that a field gives. A list of structs is taken as a struct of lists."""
    while is_list(kind := _stored_type(kind)):
        kind = kind.value_type
    if pa.types.is_struct(kind) and not is_embedded_file(kind):
        for field in kind:
            yield from _paths((*path, field.name), field.type)
    else:
        yield path


def within_lists(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The same nesting of lists, if there is any, with `change` applied to their items."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if not is_list(array.type):
        return change(array)
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    offsets = np.append(0, lengths.cumsum(dtype=np.int64))
    items = within_lists(array.flatten(), change)
    return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())


def values_of(column: Column, top: pa.Array) -> pa.Array:
    """A column's values, from those of its top-level column. A field that is lacking is null."""
    for name in column.path[1:]:

        def field(structs: pa.Array, name: str = name) -> pa.Array:
            has_it = pa.types.is_struct(structs.type) and structs.type.get_field_index(name) >= 0
            return pc.struct_field(structs, [name]) if has_it else pa.nulls(len(structs))

        top = within_lists(top, field)
    return top


def stored_features(schema: pa.Schema) -> dict[str, Any]:
    """The description of each column that Hugging Face keeps in a schema."""
    notes = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    return notes.get("info", {}).get("features") or {}


def _class_label_names(features: Mapping[str, Any], path: Sequence[str]) -> tuple[str, ...] | None:
    """The names of a ``ClassLabel``, if that is the feature at the end of `path`."""
    feature: Any = features
    for name in path:
        feature = feature.get(name) if isinstance(feature, dict) else None
        while isinstance(feature, list) or (isinstance(feature, dict) and _is_sequence(feature)):
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
    is_label = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return tuple(feature["names"]) if is_label and feature.get("names") else None


def _is_sequence(feature: Mapping[str, Any]) -> bool:
    return feature.get("_type") in ("Sequence", "List", "LargeList")


def chosen_columns(
    schema: pa.Schema,
    columns: Sequence[str] | None,
    files: Sequence[str],
    categories: Mapping[str, Any] | Sequence[str],
    table_name: str,
) -> list[Column]:
    """The reader's outputs. Options name a field within a struct as ``"objects.category"``."""
    paths = [path for field in schema for path in _paths((field.name,), field.type)]
    if len(set(schema.names)) < len(schema.names):
        raise ValueError(f"expected distinct names of columns in {table_name}, got {schema.names}")

    def named(names: Iterable[str]) -> dict[tuple[str, ...], str]:
        """The paths that some names stand for, each with the name."""
        found: dict[tuple[str, ...], str] = {}
        for name in names:
            fitting = [
                path
                for path in paths
                if any(".".join(path[:length]) == name for length in range(1, len(path) + 1))
            ]
            if not fitting:
                raise ValueError(
                    f"{table_name} has no column {name!r}, but {schema.names!r:.500}"
                    f"{did_you_mean(name, schema.names)}"
                )
            found |= dict.fromkeys(fitting, name)
        return found

    file_paths = named(files)
    category_paths = named(categories)
    if both := file_paths.keys() & category_paths.keys():
        raise ValueError(f"{Column(both.pop())} is among both files and categories")
    if columns is None:
        columns = [name for name in schema.names if not name.startswith(_PANDAS_INDEX)]

    features = stored_features(schema)
    chosen = []
    for path in named(columns) | file_paths | category_paths:
        column = Column(path, stored_names=_class_label_names(features, path))
        if path in file_paths:
            column = column._replace(role=Role.PATHS)
        elif path in category_paths:
            given = categories[category_paths[path]] if isinstance(categories, Mapping) else None
            column = column._replace(role=Role.CATEGORIES, names=_given_names(column, given))
        chosen.append(column)
    if not chosen:
        raise ValueError(f"expected at least one column of {table_name}, got none")
    return chosen


def _given_names(column: Column, given: Any) -> tuple[Any, ...] | None:
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable | None):
        raise TypeError(f"expected a list of names for {column}, got {given!r:.80}")
    return None if given is None else tuple(given)
