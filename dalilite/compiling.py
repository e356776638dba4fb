"""`dalilite.compile`."""

from collections.abc import Callable
from typing import Any

import dalilite.fn  # noqa: F401  (It gives nodes their arithmetic.)
from dalilite._engine.declaring.compiled import CompiledFunction

__all__ = ["compile"]


def compile(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of nodes into one of samples, which runs without Python between operators.

    The result takes the function's arguments. Each is one sample: a file's path or its bytes, an
    array or a number. It returns what the function does, with an array in place of each node. Given
    lists of samples, it spreads them over the cores, and returns a list of such results. Given
    nodes, it adds its operators to their pipeline.

    ``if``, ``and``, ``or`` and ``not`` decide sample by sample. Random operators take their seed
    from PyTorch's generator, if PyTorch is imported. Any number of threads may call the result at
    once, and it can be pickled.
    """
    if not callable(transform):
        raise TypeError(f"expected a function to compile, got {transform!r:.80}")
    return transform if isinstance(transform, CompiledFunction) else CompiledFunction(transform)
