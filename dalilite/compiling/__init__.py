"""`dalilite.compile`."""

import os
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, overload

import dalilite.fn  # noqa: F401  (It gives nodes their arithmetic.)
from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.compiled import CompiledFunction
from dalilite._engine.graph.nodes import DataNode

__all__ = ["compile"]

Nodes = TypeVar("Nodes", covariant=True)
Arrays = TypeVar("Arrays")
Sample = TypeVar("Sample", bound=str | bytes | os.PathLike[str] | Array)


class Compiled(Protocol[Nodes, Arrays]):
    """For type checkers: a compiled function, with what it returns for nodes and for samples."""

    @overload
    def __call__(self, first: DataNode, /, *others: Any, **named: Any) -> Nodes: ...
    @overload
    def __call__(self, first: list[Sample], /, *others: Any, **named: Any) -> list[Arrays]: ...
    @overload
    def __call__(self, first: object, /, *others: Any, **named: Any) -> Arrays: ...
    @overload
    def __call__(self, /, **named: Any) -> Any: ...


def libraries_of(transform: object) -> set[str]:
    """The top-level packages that define a transform's class and its bases."""
    return {base.__module__.partition(".")[0] for base in type(transform).mro()}


@overload
def compile(transform: Callable[..., DataNode]) -> Compiled[DataNode, Array]: ...
@overload
def compile(
    transform: Callable[..., tuple[DataNode, ...]],
) -> Compiled[tuple[DataNode, ...], tuple[Array, ...]]: ...
@overload
def compile(transform: Callable[..., list[DataNode]]) -> Compiled[list[DataNode], list[Array]]: ...
@overload
def compile(
    transform: Callable[..., dict[str, DataNode]],
) -> Compiled[dict[str, DataNode], dict[str, Array]]: ...
@overload
def compile(transform: Callable[..., Any]) -> Callable[..., Any]: ...
@overload
def compile(transform: tuple[Callable[..., Any], ...]) -> tuple[Callable[..., Any], ...]: ...
def compile(transform: Any) -> Any:
    """Turn a transform into one that runs without Python between its steps.

    **A transform of torchvision or timm, or a processor of Hugging Face** becomes one that takes
    the same arguments, and returns the same types and values. A path or bytes stands for
    ``Image.open(file).convert("RGB")``. A step without a translation runs as it is, and printing
    the result shows which. Compile again after changing the original.

    **A function of nodes** becomes one of samples: a file's path or its bytes, an array or a
    number for each argument. It returns what the function does, with an array in place of each
    node. Given lists of samples, it spreads them over the cores, and returns a list of such
    results. ``if``, ``and``, ``or`` and ``not`` decide sample by sample.

    Given nodes, the result adds its operators to their pipeline. Otherwise, random steps take their
    seed from PyTorch's generator, if PyTorch is imported. Any number of threads may call the result
    at once, and it can be pickled. A tuple of transforms, as from timm's ``separate=True``, gives a
    tuple.
    """
    if isinstance(transform, tuple) and not callable(transform):
        return tuple(map(compile, transform))
    if not callable(transform):
        raise TypeError(f"expected a function to compile, got {transform!r:.80}")
    libraries = libraries_of(transform)
    if "transformers" in libraries:
        from ._transformers import compiled

        return compiled(transform)
    if "dalilite" in libraries:
        return transform
    if libraries & {"torch", "torchvision", "timm"}:
        from ._transform import CompiledTransform

        return CompiledTransform(transform)
    return CompiledFunction(transform)
