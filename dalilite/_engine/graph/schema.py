"""Checks an operator's constant options against the annotations in its signature."""

import os
import typing
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from types import NoneType, UnionType
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import DALIDataType, to_dali_type
from dalilite._engine.graph.nodes import DataNode, constant

_NAMES = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
    DataNode: "a node",
}


def _numbers(kind: type, value: Any) -> Array:
    """`value` as an array of bool, int or float, or raise TypeError if that would change it."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError
    if kind is not float and array.dtype.kind == "f":
        whole = (abs(array) < 2.0**53) & (array == np.trunc(array))
        if not whole.all():
            raise TypeError
    if kind is bool and not ((array == 0) | (array == 1)).all():
        raise TypeError
    return array.astype(kind)


def _convert(kind: Any, value: Any) -> Any:
    """`value` as one member of a union, or raise TypeError or ValueError."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if kind is Any or (kind is NoneType and value is None):
        return value
    if origin is Literal:
        return arguments[arguments.index(value)]
    if origin is Sequence:
        if arguments[0] in (bool, int, float):
            array = _numbers(arguments[0], value)
            if array.ndim > 1:
                raise TypeError
            return tuple(array.reshape(-1).tolist())
        items = [value] if isinstance(value, str | os.PathLike | int | type) else value
        return tuple(_first_fit(arguments[0], item) for item in items)
    if kind in (bool, int, float):
        return value if type(value) is kind else _numbers(kind, value).item()
    if kind is DALIDataType and not isinstance(value, int):
        return to_dali_type(value)
    if isinstance(kind, type) and issubclass(kind, IntEnum):
        if isinstance(value, IntEnum) and not isinstance(value, kind):
            raise TypeError
        return kind(value)
    if isinstance(value, origin or kind):
        return value
    raise TypeError


def union_members(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or else the annotation itself."""
    is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _first_fit(annotation: Any, value: Any) -> Any:
    for kind in union_members(annotation):
        try:
            return _convert(kind, value)
        except (TypeError, ValueError):
            continue
    raise TypeError


def _describe(kind: Any) -> str:
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is Sequence:
        return f"a list, each {_describe(union_members(arguments[0])[0])}"
    return _NAMES.get(origin or kind) or f"a {kind.__name__}"


def check(name: str, annotation: Any, value: Any) -> Any:
    """Return an option as its annotated type.

    Lists become tuples. Whole floats pass for integers, arrays for lists, and a single item for a
    list of one. If the option can vary by sample, an array of more axes becomes a constant node.
    """
    members = [kind for kind in union_members(annotation) if kind is not NoneType]
    if isinstance(value, DataNode):
        if DataNode not in members:
            raise TypeError(f"{name} cannot vary by sample; expected a constant, got {value!r}")
        return value
    try:
        return _first_fit(annotation, value)
    except TypeError:
        takes_list = any(typing.get_origin(kind) is Sequence for kind in members)
        if DataNode in members and np.ndim(value) > (1 if takes_list else 0):
            return constant(value)
        is_choice = typing.get_origin(members[0]) is Literal
        expected = " or ".join(map(_describe, members))
        complaint = f"expected {expected}, got {name}={value!r:.200}"
        raise (ValueError if is_choice else TypeError)(complaint) from None
