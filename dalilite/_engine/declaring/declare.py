"""The `@operator` decorator, which makes a typed function one of `fn.*`."""

import functools
import inspect
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from dalilite._engine.declaring.call_sites import operator_site, recording
from dalilite._engine.declaring.declaration import Declaration, Operator
from dalilite._engine.declaring.eager_calls import run_at_once
from dalilite._engine.graph.nodes import PIPELINE, DataNode
from dalilite._engine.stages.errors import CallSite

__all__ = ["DECLARATIONS", "Operator", "operator"]

DECLARATIONS = weakref.WeakKeyDictionary[Operator, Declaration]()
"""The declaration of each function that `operator` has made."""


def _is_node_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(one, DataNode) for one in value)


def _input_sets(inputs: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """Where inputs are lists of nodes, DALI's "input sets", the inputs of each separate call."""
    counts = {len(one) for one in inputs if _is_node_list(one)}
    if len(counts) > 1:
        raise ValueError(f"expected equally long lists of inputs, got {sorted(counts)}")
    (count,) = counts
    columns = (one if _is_node_list(one) else [one] * count for one in inputs)
    return list(zip(*columns, strict=True))


def operator(
    function: Operator | None = None,
    /,
    *,
    family: str = "fn",
    hints: Collection[str] = (),
    stored_defaults: Mapping[str, Any] | None = None,
    locating: Collection[str] = (),
    older_names: Mapping[str, str] | None = None,
    nests_inputs: bool = False,
) -> Operator:
    """Declare an operator. Its signature is its schema, and its docstring its reference.

    Inputs are positional-only, and the rest are options; ``| DataNode`` marks one that may vary by
    sample. The body checks how options combine, and returns nodes. This adds ``device``, ``name``
    and ``preserve``, reads None as "the default", checks constants against their annotations, and
    runs the operator at once when it is called on arrays outside a pipeline. An option whose type
    is a dataclass or a named tuple stands for its fields, so that several operators can share
    them. A field that the function also declares, as an input or an option, is left for the body to
    fill.

    Args:
        function: The operator.
        family: The module that users find it in, such as ``"fn.readers"``.
        hints: DALI's tuning options, which are accepted and have no effect.
        stored_defaults: For an option whose default has changed, the earlier one, which
            digests go on leaving out.
        locating: Options that, like paths, say where the data is or how it is fetched. Digests
            leave them out, so that a saved state still fits when they change. A group of options
            lists its own in ``LOCATING``.
        older_names: For each name that DALI still accepts for an option, the current one.
        nests_inputs: Whether inputs may be tuples or dicts of nodes, which the body gets unchanged.
    """
    if function is None:
        return functools.partial(
            operator,
            family=family,
            hints=hints,
            stored_defaults=stored_defaults,
            locating=locating,
            older_names=older_names,
            nests_inputs=nests_inputs,
        )
    declaration = Declaration(function, hints, stored_defaults or {}, locating, older_names or {})
    declaration.nests_inputs = nests_inputs
    label = f"{family}.{function.__name__}" if family else function.__name__

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        inputs = declaration.split(arguments, options)
        options = {
            declaration.older_names.get(name, name): value
            for name, value in options.items()
            if value is not None
        }
        if nests_inputs or not any(map(_is_node_list, inputs)):
            return apply(inputs, operator_site(label, inputs, options), options)
        sets = _input_sets(inputs)
        site = operator_site(label, sets[0], options)
        results = [apply(one, site, options) for one in sets]
        if len(results) == 1:
            return results[0]
        if isinstance(results[0], list):  # For each output, a list over the sets.
            return [list(output) for output in zip(*results, strict=True)]
        return results

    def apply(inputs: tuple[Any, ...], site: CallSite, options: dict[str, Any]) -> Any:
        is_symbolic = any(isinstance(value, DataNode) for value in (*inputs, *options.values()))
        if inputs and not (is_symbolic or nests_inputs) and PIPELINE.get() is None:
            return run_at_once(declaration, inputs, site, options)
        with recording(site):
            return declaration.record(inputs, options, digests=True)

    DECLARATIONS[call] = declaration
    call.__signature__ = declaration.signature  # type: ignore[attr-defined]
    for group in declaration.groups.values():
        _, _, shared_arguments = (inspect.getdoc(group) or "").partition("Args:")
        call.__doc__ = f"{inspect.getdoc(call)}\n\nOther Args:{shared_arguments}"
    return call
