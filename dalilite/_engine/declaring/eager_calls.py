"""An operator's call on arrays: record a small graph, keep it for later calls, and run it.

An option that changes between the calls of one line becomes a parameter of the graph, if it can.

Threads share these tables without a lock. Two that race only record the same graph twice.
"""

from collections.abc import Hashable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.call_sites import recording
from dalilite._engine.declaring.declaration import Declaration
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Subgraph, parameter
from dalilite._engine.graph import schema
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.outputs.tensors import TensorListCPU
from dalilite._engine.stages.errors import CallSite, blaming


class _Recorded(NamedTuple):
    """The graph of a call, and whether the operator returned a bare node and not a list."""

    subgraph: Subgraph
    is_single: bool


_DATA = object()
"""Stands for an input or an option that is the user's data, and so a parameter of the graph."""

_SCALARS = str, int, float, np.generic, type(None)

_GRAPHS: dict[Hashable, _Recorded] = {}
"""The graphs of recent calls, by their operator, their line and their constants."""
_MOST_GRAPHS = 256


class _History(NamedTuple):
    """Of one line's calls: the first value of each option, and the options that changed."""

    first: dict[str, Any]
    varying: set[str]


_HISTORIES: dict[tuple[Declaration, Any], _History] = {}


def run_at_once(
    declaration: Declaration, inputs: tuple[Any, ...], site: CallSite, options: dict[str, Any]
) -> Any:
    """Run an operator on arrays. Its outputs have the form of the first input that is a batch."""
    like = next(filter(eager.is_batch, inputs), inputs[0])
    operands = [one if one is None or isinstance(one, int | float) else _DATA for one in inputs]
    data = [one for one, operand in zip(inputs, operands, strict=True) if operand is _DATA]
    varying = _varying(declaration, site, options)
    constants = {}
    with blaming(site):
        for name, value in options.items():
            if name in varying and _is_numbers(value):
                data.append(_as_sample(declaration, name, value))
                value = _DATA
            elif isinstance(value, TensorListCPU):
                data.append(value)
                value = _DATA
            constants[name] = value
        subgraph, is_single = _graph_of(declaration, operands, site, constants)
        results = eager.run(subgraph, data, like, is_seeded=options.get("seed", -1) != -1)
    return results[0] if is_single else results


def _is_numbers(value: Any) -> bool:
    """Flags and enums are not, since they have few values."""
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numbers, value))
    return type(value) in (int, float) or isinstance(value, np.number | np.ndarray)


def _varying(declaration: Declaration, site: CallSite, options: dict[str, Any]) -> set[str]:
    """The options that may vary by sample, and are arrays or have changed on this line."""
    history = _HISTORIES.get((declaration, site.line))
    if history is None:
        if len(_HISTORIES) >= _MOST_GRAPHS:
            _HISTORIES.clear()
        history = _HISTORIES[declaration, site.line] = _History({}, set())
    for name in (options.keys() & declaration.per_sample) - history.varying:
        try:
            key = _as_key(options[name])
        except TypeError:
            history.varying.add(name)
        else:
            if history.first.setdefault(name, key) != key:
                history.varying.add(name)
    return history.varying


def _as_sample(declaration: Declaration, name: str, value: Any) -> Array:
    """An option, checked as a constant is, with none of its digits lost."""
    checked = schema.check(name, declaration.annotations[name], value)
    if isinstance(checked, DataNode):
        assert checked.constant is not None
        return checked.constant[0]
    return np.asarray(checked)


def _graph_of(
    declaration: Declaration, operands: list[Any], site: CallSite, options: dict[str, Any]
) -> _Recorded:
    try:
        constants = _as_key([*operands, *options.values()])
        key = declaration, site.line, site.device, tuple(options), constants
    except TypeError:  # An option such as an array or a lambda may change between calls.
        key = None
    if (recorded := _GRAPHS.get(key)) is None:
        recorded = _record(declaration, operands, site, options)
        if key is not None:
            if len(_GRAPHS) >= _MOST_GRAPHS:
                _GRAPHS.clear()
            _GRAPHS[key] = recorded
    return recorded


def _as_key(value: Any) -> Hashable:
    """A constant with its type, since 1, 1.0 and True are equal. Raises TypeError for others."""
    kind = type(value)
    if kind is list or kind is tuple:
        return tuple([_as_key(item) for item in value])
    if value is _DATA or isinstance(value, _SCALARS):
        return kind, value
    # A function that is made anew for each call would only crowd out other graphs.
    if kind is FunctionType and "<" not in value.__qualname__:
        return value
    raise TypeError


def _record(
    declaration: Declaration, operands: list[Any], site: CallSite, options: dict[str, Any]
) -> _Recorded:
    parameters: list[DataNode] = []

    def bound(value: Any) -> Any:
        if value is not _DATA:
            return value
        parameters.append(parameter(site))
        return parameters[-1]

    with recording(site):
        inputs = [bound(one) for one in operands]
        options = {name: bound(one) for name, one in options.items()}
        outputs = declaration.record(inputs, options, digests=False)
    is_single = isinstance(outputs, DataNode)
    return _Recorded(Subgraph(parameters, [outputs] if is_single else outputs), is_single)
