"""From a `Job` to its pipeline."""

import inspect
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from dalilite.cli.console import USER_MODULE
from dalilite.cli.options import Job
from dalilite.operators.readers.io.inputs import Input
from dalilite.pipeline import DEFINITIONS, OPTIONS, Pipeline, pipeline_def
from dalilite.recipes import RECIPES

_DEFAULTS = {"batch_size": 32, "seed": 0}


def _function(job: Job) -> Callable[..., Any]:
    if job.file is None:
        if job.name not in RECIPES:
            raise ValueError(
                f"expected file.py:function, or one of {', '.join(RECIPES)}, got {job.name!r}"
            )
        return RECIPES[job.name]
    module = sys.modules[USER_MODULE] = types.ModuleType(USER_MODULE)
    module.__file__ = job.file
    sys.path.insert(0, os.path.dirname(job.file))
    exec(compile(job.source, job.file, "exec"), vars(module))
    if not callable(function := getattr(module, job.name, None)):
        raise ValueError(f"{job.file} has no function {job.name!r}")
    return function


def load(job: Job) -> Pipeline:
    """The pipeline, which skips bad files. A function without `pipeline_def` gets it here."""
    function = _function(job)
    function, declared = DEFINITIONS.get(function, (function, {}))
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise ValueError(f"expected {job.name} to take INPUT as its first argument")
    names = [one.name for one in parameters[1:]]
    unknown = job.parameters.keys() - {*names, *OPTIONS}
    if unknown and parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
        raise ValueError(
            f"{job.name} has no parameter {unknown.pop()!r}; it has {', '.join(names) or 'none'}"
        )
    # In DALI, None and -1 leave an option open.
    declared = {name: value for name, value in declared.items() if value not in (None, -1)}
    options: dict[str, Any] = {
        name: value for name, value in job.parameters.items() if name in OPTIONS
    }
    settings: dict[str, Any] = _DEFAULTS | declared | options | {"on_error": "skip"}
    create = pipeline_def(function, **settings)
    return create(Input.of(job.paths), **job.parameters)
