"""Which line of the user's code calls an operator, and the options that every call may have."""

import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dalilite._engine.graph.nodes import SITE, DataNode
from dalilite._engine.stages.errors import CallSite, blaming

SITE_OPTIONS = ("device", "name", "preserve")
"""The options that every operator has, and that its body never sees."""

ORIGINS: dict[str, str] = {}
"""The user's own file and line, for each line of code that was rewritten for conditionals."""

_OUR_MODULES = re.compile(r"dalilite\.(?!cli)|malt\.")
_call_numbers = itertools.count(1)


def operator_site(label: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> CallSite:
    """The site of an operator's call. This takes the `SITE_OPTIONS` out of `options`."""
    has_gpu_input = any(isinstance(one, DataNode) and one.device == "gpu" for one in inputs)
    device = options.pop("device", "gpu" if has_gpu_input else "cpu")
    if device not in ("cpu", "gpu", "mixed"):
        raise ValueError(f"{label}: expected 'cpu', 'gpu' or 'mixed', got device={device!r}")
    name = options.pop("name", None)
    preserve = options.pop("preserve", False)
    output_device = "cpu" if device == "cpu" else "gpu"
    return CallSite(label, _users_line(), name, output_device, preserve, call=next(_call_numbers))


def calling_site(label: str) -> CallSite:
    """The site of something that the user's code is doing now."""
    return CallSite(label, _users_line())


def _users_line() -> str:
    caller = sys._getframe(1)
    while caller.f_back and _OUR_MODULES.match(caller.f_globals.get("__name__", "")):
        caller = caller.f_back
    line = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    return ORIGINS.get(line, line)


@contextmanager
def recording(site: CallSite) -> Iterator[None]:
    """Have the nodes that a block records, and its errors, belong to one call of an operator."""
    token = SITE.set(site)
    try:
        with blaming(site):
            yield
    finally:
        SITE.reset(token)
