"""Packages whose names are imported on their first use."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any


def load_on_first_use(package_name: str, homes: Mapping[str, str]) -> None:
    """Have a package answer for the names in its `__all__` that it has not imported.

    Type checkers do not see this, so the package also imports the names under `TYPE_CHECKING`.

    Args:
        homes: For each name, the module that defines it, which may be relative to the package. A
            name without a home is a submodule.
    """
    package = sys.modules[package_name]

    def load(name: str) -> Any:
        if name in homes:
            return getattr(import_module(homes[name], package_name), name)
        if name in package.__all__:
            return import_module(f".{name}", package_name)
        raise AttributeError(f"module {package_name!r} has no attribute {name!r}")

    def names() -> list[str]:
        return sorted({*vars(package), *package.__all__})

    vars(package).update(__getattr__=load, __dir__=names)
