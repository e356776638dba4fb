"""Which of the user's functions are rewritten, so that their conditionals decide by sample."""

from collections.abc import Callable
from typing import Any

from dalilite._engine.graph.nodes import PIPELINE


def with_conditionals(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function whose ``if`` decides by sample, if the graph being defined allows that."""
    owner = PIPELINE.get()
    if owner is None or not owner.enable_conditionals:
        return function
    from dalilite._engine.declaring import autograph  # Its library takes long to load.

    return autograph.converted(function)
