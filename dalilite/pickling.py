"""How a source's function reaches worker processes that are spawned."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

__all__ = ["pickle_by_value"]

Function = TypeVar("Function", bound=Callable[..., Any])


def pickle_by_value(fun: Function) -> Function:
    """Have workers get the code of a function, and of its module's others, and not import it.

    Lambdas, local functions and those of a script or a notebook go that way without this.
    """
    cloudpickle.register_pickle_by_value(sys.modules[fun.__module__])
    return fun
