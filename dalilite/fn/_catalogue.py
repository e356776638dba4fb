"""Every operator by its name within `fn`, for `ops`, the reference and the older names."""

import functools
import sys
from collections.abc import Iterator
from inspect import isfunction
from types import ModuleType
from typing import Any, NoReturn

from dalilite._engine.declaring.declare import DECLARATIONS, Operator
from dalilite.fn import _aliases as aliases

MISSING: set[Operator] = set()
"""The stand-ins that only say why an operator is missing."""


def listed(family: ModuleType, prefix: str = "") -> Iterator[tuple[str, Operator]]:
    """The functions of a module and of those below it."""
    for name, member in sorted(vars(family).items()):
        if isinstance(member, ModuleType) and member.__name__ == f"{family.__name__}.{name}":
            yield from listed(member, f"{prefix}{name}.")
        elif (
            isfunction(member)
            and (member in DECLARATIONS or member in MISSING)
            and not name.startswith("_")
        ):
            yield prefix + name, member


def current(fn: ModuleType) -> dict[str, Operator]:
    """The operators that there are, without their older names."""
    return {
        path: operator
        for path, operator in listed(fn)
        if path not in aliases.OPERATORS and operator not in MISSING
    }


def install(family: ModuleType, path: str, member: object) -> None:
    """Give a module a member. Modules on the way there are made, and can be imported."""
    *parents, name = path.split(".")
    for parent in parents:
        full = f"{family.__name__}.{parent}"
        family = vars(family).setdefault(parent, sys.modules.setdefault(full, ModuleType(full)))
    setattr(family, name, member)


def _missing(path: str, reason: str) -> Operator:
    def refuse(*inputs: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(f"dalilite has no {path}: {reason}")

    MISSING.add(refuse)
    return refuse


def complete(fn: ModuleType) -> None:
    """Add the older names, and those that only say why they are missing."""
    for old, new in aliases.OPERATORS.items():
        if not hasattr(fn, old):  # One that has other defaults is an operator of its own.
            install(fn, old, functools.reduce(getattr, new.split("."), fn))
    for reason, paths in aliases.MISSING.items():
        for path in paths:
            install(fn, path, _missing(path, reason))
