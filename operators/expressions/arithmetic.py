"""Python's arithmetic on nodes, and the functions of `dalilite.math`."""

from typing import Any

import numpy as np

from dalilite.batch import Batch, Deferred
from dalilite.declare import Operator, operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.syntax import MEANINGS
from dalilite.work import Steps

from .expression import Expression, Summand, apply

_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
    **{"lt": "< or >", "le": "<= or >=", "eq": "==", "ne": "!="},
}


def _set_up(
    stage: Stage, *inputs: Batch | Expression, name: str, constants: list[Batch | None]
) -> Steps[Expression]:
    varying = iter(inputs)
    return apply(stage, name, *(next(varying) if one is None else one for one in constants))


def _add(stage: Stage, *terms: Batch | Expression | Summand) -> Steps[Deferred]:
    left, right = terms
    if isinstance(left, Summand) and isinstance(right, Summand):
        alike = (left.dtype, left.layout) == (right.dtype, right.layout)
        if alike and np.array_equal(left.shapes, right.shapes):
            return (yield from left.plus(right))
    operands = []
    for term in terms:
        operands.append((yield from term.compute()) if isinstance(term, Summand) else term)
    return (yield from apply(stage, "add", *operands))


def _record(name: str, *operands: DataNode) -> DataNode:
    # Constants go straight into the expression, and need no stage of their own.
    constants = [operand.constant for operand in operands]
    inputs = [operand for operand in operands if operand.constant is None]
    if name == "add" and len(inputs) == 2:
        return node(_add, *inputs, absorbs=(Expression, Summand))
    return node(_set_up, *inputs, absorbs=(Expression,), name=name, constants=constants)


def _declared(function: Operator, label: str, summary: str, family: str) -> Operator:
    function.__name__ = function.__qualname__ = label
    function.__doc__ = summary
    return operator(function, family=family)


def unary(name: str, summary: str, label: str = "", family: str = "math") -> Operator:
    """The operator for one of `OPERATIONS` that has one operand."""

    def function(x: DataNode, /) -> DataNode:
        return _record(name, x)

    return _declared(function, label or name, summary, family)


def binary(name: str, summary: str, label: str = "", family: str = "math") -> Operator:
    """The operator for one of `OPERATIONS` that has two."""

    def function(x: DataNode, y: DataNode, /) -> DataNode:
        return _record(name, x, y)

    return _declared(function, label or name, summary, family)


@operator(family="math")
def clamp(x: DataNode, low: DataNode, high: DataNode, /) -> DataNode:
    """`x`, raised to `low` and then lowered to `high`."""
    return _record("clamp", x, low, high)


def _syntax() -> dict[str, Any]:
    meanings = {name: binary(name, "", f"operator {sign}", "") for name, sign in _SYMBOLS.items()}
    for name, sign in {"neg": "-", "invert": "~", "abs": "abs"}.items():
        meanings[name] = unary(name, "", f"operator {sign}", "")
    return meanings


MEANINGS.update(_syntax())
