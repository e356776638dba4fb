"""A declaration's annotations and defaults, as the text of a stub. See `aliases.pyi`."""

import enum
import inspect
import os
import typing
from collections.abc import Sequence
from types import NoneType
from typing import Any, Literal

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.graph.schema import union_members

_WIDENED = {bool: "Bool", int: "Int", float: "Float", DALIDataType: "DataType"}
_WIDENED_LISTS = {bool: "Bools", int: "Ints", float: "Floats"}


def exact_type(annotation: Any) -> str:
    """An annotation as it stands, with classes under their bare names."""
    members = union_members(annotation)
    if len(members) > 1:
        return " | ".join(map(exact_type, members))
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return f"Literal[{', '.join(map(_literal, arguments))}]"
    if origin is os.PathLike:
        return "Path"
    if origin is not None:
        return f"{origin.__name__}[{', '.join(map(exact_type, arguments))}]"
    if isinstance(annotation, list):  # The parameters of a Callable.
        return f"[{', '.join(map(exact_type, annotation))}]"
    if annotation is Ellipsis:
        return "..."
    return "None" if annotation is NoneType else annotation.__name__


def option_type(annotation: Any, *, is_required: bool) -> str:
    """All that an operator accepts for an option. None stands for the default of any option."""
    names = _accepted(annotation)
    if "Any" in names:
        return "Any"
    return _union(names if is_required else [*names, "None"])


def _accepted(annotation: Any) -> list[str]:
    names = []
    for kind in union_members(annotation):
        if typing.get_origin(kind) is Sequence:
            (item,) = typing.get_args(kind)
            if item in _WIDENED_LISTS:
                names.append(_WIDENED_LISTS[item])
            else:  # A single item passes for a list of one.
                names += [*_accepted(item), f"Sequence[{_union(_accepted(item))}]"]
        elif kind is DataNode:
            names.append("PerSample")
        else:
            names.append(_WIDENED.get(kind) or exact_type(kind))
    return names


def _union(names: list[str]) -> str:
    covered = {"Path": "str", "Ints": "Int", "Floats": "Float"}
    needless = {covered[name] for name in names if name in covered}
    kept = [name for name in dict.fromkeys(names) if name not in needless]
    return " | ".join(sorted(kept, key=lambda name: name == "None"))


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)


def default_value(default: object) -> str:
    """What follows a parameter's type: its default, if it has one."""
    if default is inspect.Parameter.empty:
        return ""
    if isinstance(default, enum.Enum):
        return f" = {type(default).__name__}.{default.name}"
    is_plain = default is None or type(default) in (bool, int, float, str, tuple)
    text = _literal(default)
    return f" = {text}" if is_plain and len(text) <= 40 and "inf" not in text else " = ..."
