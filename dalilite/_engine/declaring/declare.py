"""The `@operator` decorator, which makes a typed function one of `fn.*`."""

import dataclasses
import functools
import inspect
import itertools
import re
import sys
import typing
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from dalilite._engine.batches.digest import contents_digest, digest
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Subgraph, parameter
from dalilite._engine.graph import schema
from dalilite._engine.graph.nodes import PIPELINE, SITE, DataNode, constant
from dalilite._engine.outputs.tensors import TensorCPU, TensorListCPU
from dalilite._engine.stages.errors import CallSite, blaming

Operator = Callable[..., Any]
ORIGINS: dict[str, str] = {}
"""The user's own file and line, for each line of code that was rewritten for conditionals."""

_OURS = re.compile(r"dalilite\.(?!cli)|malt\.")
_calls = itertools.count(1)
_COMMON_HINTS = ("bytes_per_sample_hint", "seed")
_OLDER_NAMES = {"output_dtype": "dtype", "type": "dtype"}
"""Those that DALI 2.4 still accepts, on every operator that has the option."""


def _site(label: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> CallSite:
    """Take the options that every operator has out of `options`."""
    on_gpu = any(isinstance(one, DataNode) and one.device == "gpu" for one in inputs)
    device = options.pop("device", "gpu" if on_gpu else "cpu")
    if device not in ("cpu", "gpu", "mixed"):
        raise ValueError(f"{label}: expected 'cpu', 'gpu' or 'mixed', got device={device!r}")
    name, preserve = options.pop("name", None), options.pop("preserve", False)
    device = "cpu" if device == "cpu" else "gpu"
    return CallSite(label, _users_line(), name, device, preserve, call=next(_calls))


def _users_line() -> str:
    caller = sys._getframe(1)
    while caller.f_back and _OURS.match(caller.f_globals.get("__name__", "")):
        caller = caller.f_back
    line = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    return ORIGINS.get(line, line)


def calling_site(label: str) -> CallSite:
    """The site of something that the user's code is doing now."""
    return CallSite(label, _users_line())


def record_constant(array: Any, layout: str, options: dict[str, Any]) -> DataNode:
    """A node for `types.Constant`, which has the options that every operator has."""
    site = _site("types.Constant", (), options)
    if options:
        raise TypeError(f"{site}: got unexpected options {sorted(options)}")
    return constant(array, layout, site)


def _as_node(value: Any) -> Any:
    if value is None or isinstance(value, DataNode):
        return value
    return constant(value, value.layout() if isinstance(value, TensorCPU) else "")


def _is_group(annotation: Any) -> bool:
    return dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields")


def _is_set(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(one, DataNode) for one in value)


def _input_sets(inputs: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """Where an input is a list of nodes, the operator runs once for each."""
    counts = {len(one) for one in inputs if _is_set(one)}
    if len(counts) > 1:
        raise ValueError(f"expected equally long lists of inputs, got {sorted(counts)}")
    columns = (one if _is_set(one) else [one] * max(counts) for one in inputs)
    return list(zip(*columns, strict=True))


class Declaration:
    """What a function's signature says about its operator. `operator` describes the arguments.

    Attributes:
        function: The body, which takes checked options and records nodes.
        signature: As users call it, with each group of options spelled out.
        hints: The options that are accepted and have no effect.
    """

    def __init__(
        self,
        function: Operator,
        hints: Collection[str],
        stored_defaults: Mapping[str, Any],
        locating: Collection[str],
        older_names: Mapping[str, str],
    ) -> None:
        self.stored_defaults = dict(stored_defaults)
        self.function, own = function, inspect.signature(function)
        self.groups: dict[str, Any] = {
            name: one.annotation
            for name, one in own.parameters.items()
            if one.kind is one.KEYWORD_ONLY and _is_group(one.annotation)
        }
        parameters = [one for name, one in own.parameters.items() if name not in self.groups]
        for group in self.groups.values():
            shared = inspect.signature(group).parameters.values()
            fields = (one for one in shared if one.name not in own.parameters)
            parameters += [one.replace(kind=one.KEYWORD_ONLY) for one in fields]
        self.signature = own.replace(parameters=parameters)
        self.hints = {*hints, *_COMMON_HINTS} - set(self.signature.parameters)
        self.locating = {*locating}.union(
            *(getattr(one, "LOCATING", ()) for one in self.groups.values())
        )
        self.older_names = {
            old: new
            for old, new in (_OLDER_NAMES | dict(older_names)).items()
            if new in self.signature.parameters
        }

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        hints = map(typing.get_type_hints, [self.function, *self.groups.values()])
        return {name: hint for some in hints for name, hint in some.items()}

    def record(self, inputs: list[Any], options: dict[str, Any], *, lasts: bool) -> Any:
        """Check a call, and add its nodes to the graph. If that `lasts`, they get a digest."""
        options = {name: value for name, value in options.items() if name not in self.hints}
        self.signature.bind(*inputs, **options)
        options = {
            name: schema.check(name, self.annotations[name], value)
            for name, value in options.items()
        }
        if lasts:
            constants = [one.node.site.digest for one in inputs if one is not None and one.constant]
            decisive = self._decisive(options)
            site = SITE.get()._replace(digest=digest([decisive, constants]))
            SITE.set(site._replace(contents=contents_digest(decisive)))
        for name, group in self.groups.items():
            given = options.keys() & inspect.signature(group).parameters.keys()
            options[name] = group(**{field: options.pop(field) for field in given})
        return self.function(*inputs, **options)

    def _decisive(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options that a saved state depends on; not defaults, so that more can be added."""
        defaults = {name: one.default for name, one in self.signature.parameters.items()}
        defaults |= self.stored_defaults
        return {
            name: value
            for name, value in options.items()
            if name not in self.locating
            and "PathLike" not in str(self.annotations[name])
            and not (np.isscalar(value) and value == defaults[name])
        }

    @functools.cached_property
    def positional_options(self) -> tuple[int, list[str]]:
        """Where options that may come by position start among the arguments, and their names."""
        kinds = [one.kind for one in self.signature.parameters.values()]
        either = inspect.Parameter.POSITIONAL_OR_KEYWORD
        start = kinds.count(inspect.Parameter.POSITIONAL_ONLY)
        return start, list(self.signature.parameters)[start : start + kinds.count(either)]

    def split(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
        """The inputs among the arguments. Options that came by position join `options`."""
        start, names = self.positional_options
        given = dict(zip(names, arguments[start:], strict=False))
        if twice := given.keys() & options.keys():
            raise TypeError(f"{self.function.__name__}() got {twice.pop()} twice")
        if names and len(arguments) > start + len(names):
            raise TypeError(f"{self.function.__name__}() got too many positional arguments")
        options.update(given)
        return arguments[:start] if names else arguments


@contextmanager
def _recording(site: CallSite) -> Iterator[None]:
    """Have the nodes that a block records, and its errors, belong to one call of an operator."""
    token = SITE.set(site)
    try:
        with blaming(site):
            yield
    finally:
        SITE.reset(token)


_GIVEN = object()
"""In the key of an eager call, this stands for an input or an option that is the user's data."""

_EAGER_CALLS: dict[Hashable, tuple[Subgraph, bool]] = {}
"""The graphs of recent eager calls, and whether each has a single output."""
_MOST_EAGER_CALLS = 256


def _as_key(value: Any) -> Hashable:
    """A constant with its type, since 1, 1.0 and True are equal. Raises TypeError for others."""
    if value is _GIVEN or isinstance(value, str | int | float | np.generic):
        return type(value), value
    if type(value) in (tuple, list):
        return tuple(map(_as_key, value))
    raise TypeError


def _run_at_once(
    declaration: Declaration, inputs: tuple[Any, ...], site: CallSite, options: dict[str, Any]
) -> Any:
    """An eager call. Its graph, and so its program, serves later calls with the same constants."""
    like = next(filter(eager.is_batch, inputs), inputs[0])
    data = [one for one in inputs if one is not None and not isinstance(one, int | float)]
    data += [one for one in options.values() if isinstance(one, TensorListCPU)]
    operands = [one if one is None or isinstance(one, int | float) else _GIVEN for one in inputs]
    options = {
        name: _GIVEN if isinstance(one, TensorListCPU) else one for name, one in options.items()
    }
    try:
        constants = _as_key(
            [["" if one is None else one for one in operands], list(options.items())]
        )
        key = declaration, site.line, site.device, constants
    except TypeError:
        key = None
    if (recorded := _EAGER_CALLS.get(key)) is None:
        recorded = _record_call(declaration, operands, site, options)
        if key is not None:
            if len(_EAGER_CALLS) >= _MOST_EAGER_CALLS:
                _EAGER_CALLS.clear()
            _EAGER_CALLS[key] = recorded
    subgraph, is_single = recorded
    with blaming(site):
        results = eager.run(subgraph, data, like, is_seeded=options.get("seed", -1) != -1)
    return results[0] if is_single else results


def _record_call(
    declaration: Declaration, operands: list[Any], site: CallSite, options: dict[str, Any]
) -> tuple[Subgraph, bool]:
    parameters: list[DataNode] = []

    def bound(value: Any) -> Any:
        if value is not _GIVEN:
            return value
        parameters.append(parameter(site))
        return parameters[-1]

    with _recording(site):
        nodes = [_as_node(bound(one)) for one in operands]
        options = {name: bound(one) for name, one in options.items()}
        outputs = declaration.record(nodes, options, lasts=False)
    is_single = isinstance(outputs, DataNode)
    return Subgraph(parameters, [outputs] if is_single else outputs), is_single


DECLARATIONS = weakref.WeakKeyDictionary[Operator, Declaration]()
"""That of each function that `operator` has made."""


def operator(
    function: Operator | None = None,
    /,
    *,
    family: str = "fn",
    hints: Collection[str] = (),
    stored_defaults: Mapping[str, Any] | None = None,
    locating: Collection[str] = (),
    older_names: Mapping[str, str] | None = None,
) -> Operator:
    """Declare an operator. Its signature is its schema, and its docstring its reference.

    Inputs are positional-only, and the rest are options; ``| DataNode`` marks one that may vary by
    sample. The body checks how options combine, and returns nodes. This adds ``device``, ``name``
    and ``preserve``, reads None as "the default", checks constants against their annotations, and
    runs the operator at once when it is called on arrays outside a pipeline. An option whose type
    is a dataclass or a named tuple stands for its fields, which several operators can so share;
    a field that is named as an input is left for the body to fill.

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
    """
    if function is None:
        return functools.partial(
            operator,
            family=family,
            hints=hints,
            stored_defaults=stored_defaults,
            locating=locating,
            older_names=older_names,
        )
    declaration = Declaration(function, hints, stored_defaults or {}, locating, older_names or {})
    label = f"{family}.{function.__name__}" if family else function.__name__

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        inputs = declaration.split(arguments, options)
        options = {
            declaration.older_names.get(name, name): value
            for name, value in options.items()
            if value is not None
        }
        if not any(map(_is_set, inputs)):
            return apply(inputs, _site(label, inputs, options), options)
        sets = _input_sets(inputs)
        site = _site(label, sets[0], options)
        results = [apply(one, site, options) for one in sets]
        if len(results) > 1 and isinstance(results[0], list):
            return [list(output) for output in zip(*results, strict=True)]
        return results if len(results) > 1 else results[0]

    def apply(inputs: tuple[Any, ...], site: CallSite, options: dict[str, Any]) -> Any:
        is_symbolic = any(isinstance(value, DataNode) for value in (*inputs, *options.values()))
        if inputs and not is_symbolic and PIPELINE.get() is None:
            return _run_at_once(declaration, inputs, site, options)
        with _recording(site):
            return declaration.record(list(map(_as_node, inputs)), options, lasts=True)

    DECLARATIONS[call] = declaration
    call.__signature__ = declaration.signature  # type: ignore[attr-defined]
    for group in declaration.groups.values():
        shared = inspect.getdoc(group) or ""
        call.__doc__ = f"{inspect.getdoc(call)}\n\nOther Args:{shared.partition('Args:')[2]}"
    return call
