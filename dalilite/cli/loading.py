"""From a `Job` to its pipeline."""

import inspect
import os
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

from dalilite import compiling, fn
from dalilite._engine.declaring.declaration import PathAsInput
from dalilite.cli.console import USER_MODULE
from dalilite.cli.options import Job
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.listing import AUDIO_FILTERS, IMAGE_FILTERS
from dalilite.operators.readers.io.table_formats import TableChoices
from dalilite.pipeline import DEFINITIONS, OPTIONS, Pipeline, pipeline_def
from dalilite.recipes import RECIPES, labelled_files

_DEFAULTS = {"batch_size": 32, "seed": 0}
_TRANSFORM_LIBRARIES = {"dalilite", "timm", "torch", "torchvision", "transformers"}


def _named(job: Job) -> Callable[..., Any]:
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
    if not callable(named := getattr(module, job.name, None)):
        raise ValueError(f"{job.file} has no function or transform {job.name!r}")
    return named


def input_of(job: Job) -> Input:
    """A job's INPUT."""
    return Input.of(job.paths, TableChoices(*job.table_choices))


def load(job: Job) -> Pipeline:
    """The pipeline of a function of INPUT, or one around a transform."""
    named = _named(job)
    data = input_of(job)
    if compiling.libraries_of(named) & _TRANSFORM_LIBRARIES:
        return _around(named, data, job)
    if job.file is None and data.matched:
        raise ValueError("matched files need a function of your own, and not a recipe")
    try:
        return _of_function(named, data, job)
    except Exception as error:
        if named in DEFINITIONS:
            raise
        # A plain function takes either INPUT or a node of files, and only calling it tells which.
        try:
            return _around(named, data, job)
        except Exception:
            if isinstance(error, PathAsInput):
                raise
            raise error from None


def _settings(job: Job, declared: Mapping[str, Any]) -> dict[str, Any]:
    """The pipeline's options. Unless ``--set`` says otherwise, it skips bad files."""
    # In DALI, None and -1 leave an option open.
    declared = {name: value for name, value in declared.items() if value not in (None, -1)}
    given = {name: value for name, value in job.parameters.items() if name in OPTIONS}
    return _DEFAULTS | declared | {"on_error": "skip"} | given


def _of_function(function: Callable[..., Any], data: Input, job: Job) -> Pipeline:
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
    create = pipeline_def(function, **_settings(job, declared))
    return create(data.matched or data, **job.parameters)


def _around(transform: Callable[..., Any], data: Input, job: Job) -> Pipeline:
    """A pipeline that gives what a transform makes of each file, and the file's label."""
    # Of a Hugging Face processor, the part that is not for text.
    for part in "image_processor", "feature_extractor":
        transform = vars(transform).get(part) or transform
    compiled = compiling.compile(transform)
    parameters = {name: value for name, value in job.parameters.items() if name not in OPTIONS}

    def pipeline() -> Any:
        if data.matched:
            return compiled(*fn.readers.matched(data.matched).values(), **parameters)
        if inspect.isfunction(inspect.unwrap(transform)):
            files, labels = fn.readers.file(file_root=data)
        else:
            is_for_audio = hasattr(transform, "sampling_rate")
            files, labels = labelled_files(data, AUDIO_FILTERS if is_for_audio else IMAGE_FILTERS)
        outputs = compiled(files, **parameters)
        if isinstance(outputs, Mapping):
            return dict(outputs) | {"label": outputs.get("label", labels)}
        return (*outputs, labels) if isinstance(outputs, tuple | list) else (outputs, labels)

    return pipeline_def(pipeline, **_settings(job, {}))()
