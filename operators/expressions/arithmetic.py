"""Python's arithmetic on nodes, and the functions of `dalilite.math`."""

from typing import Any

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import Operator, operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._engine.rows.builder import RowBuilder, by_row

from .elementwise import Expression, Planned, apply
from .summand import may_be_summand, record_sum

_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
    **{"lt": "< or >", "le": "<= or >=", "eq": "==", "ne": "!="},
}


@by_row
def _set_up(row: RowBuilder, *inputs: Planned, name: str, constants: list[Batch | None]) -> Planned:
    """`constants` has an entry for each operand: its value, or None for the next of `inputs`."""
    varying = iter(inputs)
    operands = [
        next(varying) if constant is None else row.fixed(constant[0], constant.layout)
        for constant in constants
    ]
    return apply(row, name, *operands)


def _record(name: str, *operands: DataNode) -> DataNode:
    if name == "add" and all(map(may_be_summand, operands)):
        return record_sum(*operands)
    # Constants are no inputs of the stage. Saved states list its inputs, so that must stay so.
    constants = [operand.constant for operand in operands]
    inputs = [operand for operand in operands if operand.constant is None]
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
