"""Python's operators on nodes. What they do is registered by `dalilite.operators`."""

from collections.abc import Callable
from typing import Any

MEANINGS: dict[str, Callable[..., Any]] = {}
"""The operator for each piece of syntax, under the name of its special method."""


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any, **options: Any) -> Any:
        return MEANINGS[name](*(operands[::-1] if reflected else operands), **options)

    return apply


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(name), _method(name, reflected=True)


class Syntax:
    """Arithmetic, comparisons, bit operations and indexing, each of which records a node."""

    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("sub")
    __mul__, __rmul__ = _pair("mul")
    __truediv__, __rtruediv__ = _pair("truediv")
    __floordiv__, __rfloordiv__ = _pair("floordiv")
    __mod__, __rmod__ = _pair("mod")
    __pow__, __rpow__ = _pair("pow")
    __and__, __rand__ = _pair("and")
    __or__, __ror__ = _pair("or")
    __xor__, __rxor__ = _pair("xor")
    __lshift__, __rlshift__ = _pair("lshift")
    __rshift__, __rrshift__ = _pair("rshift")
    __lt__, __gt__ = _pair("lt")
    __le__, __ge__ = _pair("le")
    __eq__, __ne__ = _method("eq"), _method("ne")
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs"), _method("invert")
    __getitem__ = _method("getitem")
    shape, source_info = _method("shape"), _method("source_info")

    __hash__ = object.__hash__
    __iter__ = None  # Or Python would iterate by indexing, for ever.
    __array_ufunc__ = None  # Makes ``array * node`` call `__rmul__`.

    def __pos__(self) -> Any:
        return self


class NewAxis:
    """In an index, `newaxis` inserts an axis of extent 1, and ``newaxis("C")`` names it too."""

    def __init__(self, name: str = "") -> None:
        if len(name) > 1:
            raise ValueError(f"expected a single letter as the name of an axis, got {name!r}")
        self.name = name

    def __call__(self, name: str = "") -> "NewAxis":
        return NewAxis(name)


newaxis = NewAxis()
