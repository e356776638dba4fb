"""The functions that conditionals leave as they are, at the user's wish."""

import inspect
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
_EXEMPT = weakref.WeakValueDictionary[int, Callable[..., Any]]()


def do_not_convert(function: F) -> F:
    """Keep ``enable_conditionals`` from rewriting a function."""
    _EXEMPT[id(function)] = function
    return function


def is_left_alone(function: Callable[..., Any]) -> bool:
    """Whether a function, or one that it wraps, was given to `do_not_convert`."""
    return id(inspect.unwrap(function, stop=lambda one: id(one) in _EXEMPT)) in _EXEMPT
