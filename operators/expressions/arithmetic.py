"""Python's arithmetic on nodes, and the functions of `dalilite.math`."""

from typing import Any

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import Operator, operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred

from .expression import Expression, Summand, apply

_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
    **{"lt": "< or >", "le": "<= or >=", "eq": "==", "ne": "!="},
}


def _set_up(
    context: OpContext, *inputs: Batch | Expression, name: str, constants: list[Batch | None]
) -> SetUp[Expression]:
    varying = iter(inputs)
    return apply(context, name, *(next(varying) if one is None else one for one in constants))


def _add(context: OpContext, *terms: Batch | Expression | Summand) -> SetUp[Deferred]:
    left, right = terms
    if isinstance(left, Summand) and isinstance(right, Summand):
        alike = (left.dtype, left.layout) == (right.dtype, right.layout)
        if alike and np.array_equal(left.shapes, right.shapes):
            return (yield from left.plus(right))
    operands = []
    for term in terms:
        operands.append((yield from term.compute()) if isinstance(term, Summand) else term)
    return (yield from apply(context, "add", *operands))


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
