"""An operator's schema, as read from its function's signature."""

import dataclasses
import functools
import inspect
import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from dalilite._engine.batches.digest import contents_digest, digest
from dalilite._engine.declaring.call_sites import SITE_OPTIONS
from dalilite._engine.graph import schema
from dalilite._engine.graph.nodes import SITE, DataNode, constant
from dalilite._engine.graph.spelling import did_you_mean
from dalilite._engine.outputs.tensors import TensorCPU

Operator = Callable[..., Any]

_COMMON_HINTS = ("bytes_per_sample_hint", "seed")
_OLDER_NAMES = {"output_dtype": "dtype", "type": "dtype"}
"""Names that DALI 2.4 still accepts, on every operator that has the option."""


class PathAsInput(TypeError):
    """An operator was given a path in place of a file's bytes."""


def _is_group(annotation: Any) -> bool:
    """Whether an option's type is a dataclass or a named tuple, and so stands for its fields."""
    return dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields")


def _as_node(value: Any) -> DataNode | None:
    if value is None or isinstance(value, DataNode):
        return value
    if isinstance(value, str | os.PathLike):
        raise PathAsInput(
            f"expected a node or an array, got {value!r:.80}; read files with a reader"
        )
    return constant(value, value.layout() if isinstance(value, TensorCPU) else "")


class Declaration:
    """What a function's signature says about its operator. `operator` describes the arguments.

    Attributes:
        function: The body, which takes checked options and records nodes.
        groups: The class of each group of options, by the name of the body's parameter.
        signature: As users call it, with each group of options spelled out.
        hints: The options that are accepted and have no effect.
    """

    nests_inputs = False

    def __init__(
        self,
        function: Operator,
        hints: Collection[str],
        stored_defaults: Mapping[str, Any],
        locating: Collection[str],
        older_names: Mapping[str, str],
    ) -> None:
        self.function = function
        self.stored_defaults = dict(stored_defaults)
        self.locating = set(locating)
        self.groups: dict[str, Any] = {}
        self._group_fields: dict[str, set[str]] = {}

        own = inspect.signature(function)
        plain = []
        shared = []
        for name, parameter in own.parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY or not _is_group(parameter.annotation):
                plain.append(parameter)
                continue
            group = self.groups[name] = parameter.annotation
            fields = [
                field.replace(kind=field.KEYWORD_ONLY)
                for field in inspect.signature(group).parameters.values()
                if field.name not in own.parameters
            ]
            shared += fields
            self._group_fields[name] = {field.name for field in fields}
            self.locating.update(getattr(group, "LOCATING", ()))

        self.signature = own.replace(parameters=plain + shared)
        self.hints = {*hints, *_COMMON_HINTS} - set(self.signature.parameters)
        self.older_names = {
            old: new
            for old, new in (_OLDER_NAMES | dict(older_names)).items()
            if new in self.signature.parameters
        }

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        """The type of each parameter, and of the result under ``"return"``."""
        annotations: dict[str, Any] = {}
        for owner in self.function, *self.groups.values():
            annotations |= typing.get_type_hints(owner)
        return annotations

    @functools.cached_property
    def per_sample(self) -> frozenset[str]:
        """The parameters that take a node."""
        kinds = self.annotations.items()
        return frozenset(name for name, kind in kinds if DataNode in schema.union_members(kind))

    def record(self, inputs: Iterable[Any], options: dict[str, Any], *, digests: bool) -> Any:
        """Check a call, and add its nodes to the graph.

        Args:
            inputs: Nodes, constants, or None for an optional input that is left out.
            options: Without the `SITE_OPTIONS`.
            digests: Whether the nodes may end up in a saved state, and so need a digest.
        """
        nodes = list(inputs) if self.nests_inputs else [_as_node(value) for value in inputs]
        options = {name: value for name, value in options.items() if name not in self.hints}
        self._refuse_unknown(options)
        self.signature.bind(*nodes, **options)
        options = {
            name: schema.check(name, self.annotations[name], value)
            for name, value in options.items()
        }
        if digests:
            constants = [
                one.node.site.digest for one in nodes if isinstance(one, DataNode) and one.constant
            ]
            decisive = self._decisive(options)
            site = SITE.get()._replace(
                digest=digest([decisive, constants]), contents=contents_digest(decisive)
            )
            SITE.set(site)
        for name, group in self.groups.items():
            given = options.keys() & self._group_fields[name]
            options[name] = group(**{field: options.pop(field) for field in given})
        return self.function(*nodes, **options)

    def _refuse_unknown(self, options: Iterable[str]) -> None:
        parameters = self.signature.parameters
        for name in options:
            if name not in parameters:
                own = [
                    one.name
                    for one in parameters.values()
                    if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD)
                ]
                suggestion = did_you_mean(name, [*own, *SITE_OPTIONS, *sorted(self.hints)])
                raise TypeError(f"got an unexpected keyword argument {name!r}{suggestion}")

    def _decisive(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options that a saved state depends on.

        An option at its default is left out, so that adding an option outdates no state.
        """
        defaults = {name: one.default for name, one in self.signature.parameters.items()}
        defaults |= self.stored_defaults
        decisive = {}
        for name, value in options.items():
            is_locating = name in self.locating or "PathLike" in str(self.annotations[name])
            if not is_locating and not (np.isscalar(value) and value == defaults[name]):
                decisive[name] = value
        return decisive

    @functools.cached_property
    def _positional_options(self) -> tuple[int, list[str]]:
        """Where options that may come by position start among the arguments, and their names."""
        parameters = self.signature.parameters.values()
        start = sum(one.kind is one.POSITIONAL_ONLY for one in parameters)
        return start, [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]

    def split(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
        """The inputs among the arguments. Options that came by position join `options`."""
        start, names = self._positional_options
        if not names:
            return arguments
        given = dict(zip(names, arguments[start:], strict=False))
        if twice := given.keys() & options.keys():
            raise TypeError(f"{self.function.__name__}() got {twice.pop()} twice")
        if len(arguments) > start + len(names):
            raise TypeError(f"{self.function.__name__}() got too many positional arguments")
        options.update(given)
        return arguments[:start]
