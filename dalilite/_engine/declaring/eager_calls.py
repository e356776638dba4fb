"""An operator's call on arrays: record a small graph, keep it for later calls, and run it.

Threads share `_GRAPHS` without a lock. Two that race only record the same graph twice.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.declaring.call_sites import recording
from dalilite._engine.declaring.declaration import Declaration
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Subgraph, parameter
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.outputs.tensors import TensorListCPU
from dalilite._engine.stages.errors import CallSite, blaming


class _Recorded(NamedTuple):
    """The graph of a call, and whether the operator returned a bare node and not a list."""

    subgraph: Subgraph
    is_single: bool


_DATA = object()
"""Stands for an input or an option that is the user's data, and so a parameter of the graph."""

_GRAPHS: dict[Hashable, _Recorded] = {}
"""The graphs of recent calls, by their operator, their line and their constants."""
_MOST_GRAPHS = 256


def run_at_once(
    declaration: Declaration, inputs: tuple[Any, ...], site: CallSite, options: dict[str, Any]
) -> Any:
    """Run an operator on arrays. Its outputs have the form of the first input that is a batch."""
    like = next(filter(eager.is_batch, inputs), inputs[0])
    operands = [one if one is None or isinstance(one, int | float) else _DATA for one in inputs]
    data = [one for one, operand in zip(inputs, operands, strict=True) if operand is _DATA]
    data += [one for one in options.values() if isinstance(one, TensorListCPU)]
    options = {
        name: _DATA if isinstance(one, TensorListCPU) else one for name, one in options.items()
    }
    subgraph, is_single = _graph_of(declaration, operands, site, options)
    with blaming(site):
        results = eager.run(subgraph, data, like, is_seeded=options.get("seed", -1) != -1)
    return results[0] if is_single else results


def _graph_of(
    declaration: Declaration, operands: list[Any], site: CallSite, options: dict[str, Any]
) -> _Recorded:
    try:
        present = ["" if one is None else one for one in operands]
        key = declaration, site.line, site.device, _as_key([present, list(options.items())])
    except TypeError:  # An option such as an array or a function may change between calls.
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
    if value is _DATA or isinstance(value, str | int | float | np.generic):
        return type(value), value
    if type(value) in (tuple, list):
        return tuple(map(_as_key, value))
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
