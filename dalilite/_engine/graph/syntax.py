"""Python's operators on nodes. What they do is registered by `dalilite.operators`."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

Operand = TypeVar("Operand")

MEANINGS: dict[str, Callable[..., Any]] = {}
"""The operator for each piece of syntax, under the name of its special method."""


def _unary(name: str) -> Callable[[Operand], Operand]:
    return lambda node: MEANINGS[name](node)


def _binary(name: str) -> Callable[[Operand, Any], Operand]:
    return lambda node, other: MEANINGS[name](node, other)


def _reflected(name: str) -> Callable[[Operand, Any], Operand]:
    return lambda node, other: MEANINGS[name](other, node)


class Syntax:
    """Arithmetic, comparisons, bit operations and indexing, each of which records a node."""

    __add__ = _binary("add")
    __radd__ = _reflected("add")
    __sub__ = _binary("sub")
    __rsub__ = _reflected("sub")
    __mul__ = _binary("mul")
    __rmul__ = _reflected("mul")
    __truediv__ = _binary("truediv")
    __rtruediv__ = _reflected("truediv")
    __floordiv__ = _binary("floordiv")
    __rfloordiv__ = _reflected("floordiv")
    __mod__ = _binary("mod")
    __rmod__ = _reflected("mod")
    __pow__ = _binary("pow")
    __rpow__ = _reflected("pow")
    __and__ = _binary("and")
    __rand__ = _reflected("and")
    __or__ = _binary("or")
    __ror__ = _reflected("or")
    __xor__ = _binary("xor")
    __rxor__ = _reflected("xor")
    __lshift__ = _binary("lshift")
    __rlshift__ = _reflected("lshift")
    __rshift__ = _binary("rshift")
    __rrshift__ = _reflected("rshift")
    __lt__ = _binary("lt")
    __gt__ = _reflected("lt")
    __le__ = _binary("le")
    __ge__ = _reflected("le")
    __neg__ = _unary("neg")
    __abs__ = _unary("abs")
    __invert__ = _unary("invert")
    __getitem__ = _binary("getitem")

    def __eq__(self, other: object) -> Self:  # type: ignore[override]
        return MEANINGS["eq"](self, other)

    def __ne__(self, other: object) -> Self:  # type: ignore[override]
        return MEANINGS["ne"](self, other)

    def __pos__(self) -> Self:
        return self

    __hash__ = object.__hash__
    __iter__ = None  # Or Python would iterate by indexing, for ever.
    __array_ufunc__ = None  # Makes ``array * node`` call `__rmul__`.


class NewAxis:
    """In an index, `newaxis` inserts an axis of extent 1, and ``newaxis("C")`` names it too."""

    def __init__(self, name: str = "") -> None:
        if len(name) > 1:
            raise ValueError(f"expected a single letter as the name of an axis, got {name!r}")
        self.name = name

    def __call__(self, name: str = "") -> "NewAxis":
        return NewAxis(name)


newaxis = NewAxis()
