"""Every operator on awkward samples, in guarded and poisoned memory.

Each trial runs twice: with the guard pages after the memory and then before it, and with two
poisons. It must give the same bytes both times, or an error that we raise on purpose.

By default, the trials vary one thing at a time, and those that only vary a dtype or a layout stop
where they would compile one more kernel. ``--full-matrix`` combines the variations, adds odd
numbers, and runs them all to their end. To see which trial crashes, add ``-s``.
"""

import contextlib
import enum
import functools
import inspect
import itertools
import re
import traceback
import typing
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import dalilite
from dalilite import fn, math, pipeline_def, types
from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._jit import PoolKernel
from dalilite.fn import _catalogue as catalogue
from dalilite.tensors import TensorListCPU
from tests.helpers import operator_cases
from tests.helpers.guards import guarded, guarded_engine
from tests.helpers.operator_cases import CASES, MATH_CASES, SYNTAX_CASES

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning",  # NaN may pass through floats, but an integer made of it is garbage.
    "error:.*invalid value encountered in cast",
    "ignore:.*found no window",
)

DTYPES = [np.dtype(types.to_numpy_type(one)) for one in list(types.DALIDataType)[1:]]
MEMORIES = {"poison": 0xA5, "side": "end"}, {"poison": 0xFF, "side": "start"}
WAYS = "in a pipeline", "eagerly", "behind a decoder", "between kernels", "with nodes as options"
WITH_ROWS = {"no rows": "usual samples", "frames and no rows": "2 frames"}
SOURCE_FOLDERS = Path(dalilite.__file__).parent, Path(dalilite.operators.__file__).parent
NOT_VARIED = {"parallel", "save_preprocessed_annotations", "seed", "fields"}
"""These start processes, write files, make runs differ, or index the user's own objects."""

OPERATORS = {
    **{f"fn.{name}": (one, CASES.get(name)) for name, one in catalogue.current(fn).items()},
    **{f"math.{name}": (one, MATH_CASES.get(name)) for name, one in catalogue.listed(math)},
    **{f"syntax.{name}": (call, [case]) for name, (call, case) in SYNTAX_CASES.items()},
}


@functools.wraps(fn.readers.mix)
def _mix_of_two_readers(source, **options):
    return fn.readers.mix(fn.readers.dataset(source), fn.readers.dataset(source[::-1]), **options)


OPERATORS["fn.readers.mix"] = _mix_of_two_readers, CASES["readers.mix"]


def test_every_operator_has_a_case():
    assert CASES.keys() == catalogue.current(fn).keys()
    assert MATH_CASES.keys() == dict(catalogue.listed(math)).keys()
    assert SYNTAX_CASES.keys() == MEANINGS.keys()


class Shapes(NamedTuple):
    """Those of a batch. If it has no rows, its samples are dropped before the operator runs."""

    shapes: list
    layout: str
    has_rows: bool = True
    is_finite: bool = True


def awkward_batches(shape, layout):
    """Batches of the usual layout, by their descriptions."""
    ones = (1,) * len(shape)
    batches = {
        "usual samples": Shapes([shape, shape], layout),
        "no rows": Shapes([shape, shape], layout, has_rows=False),
        "one element": Shapes([ones, ones], layout),
        "one vector": Shapes([ones[:-1] + shape[-1:]] * 2, layout),
        "ragged samples": Shapes([shape, ones[:-1] + shape[-1:]], layout),
        "NaN and infinity": Shapes([shape, shape], layout, is_finite=False),
        "scalars": Shapes([(), ()], ""),
    }
    for axis in range(len(shape)):
        empty = (*shape[:axis], 0, *shape[axis + 1 :])
        batches[f"empty axis {axis}"] = Shapes([empty, empty], layout)
        batches[f"empty axis {axis} in one row"] = Shapes([shape, empty], layout)
    return batches


def other_layouts(shape, layout):
    """Batches that an operator takes apart or refuses, by their descriptions."""
    batches = {
        "no layout": Shapes([shape, shape], ""),
        "one more axis": Shapes([(2, *shape)] * 2, ""),
        "one axis fewer": Shapes([shape[1:]] * 2, ""),
    }
    if layout == "HWC":
        height, width, channels = shape
        for count in 0, 2:
            batches[f"{count} frames"] = Shapes([(count, *shape)] * 2, "FHWC")
            batches[f"{count} slices"] = Shapes([(count, *shape)] * 2, "DHWC")
            batches[f"{count} planes"] = Shapes([(count, height, width)] * 2, "CHW")
        batches["frames and no rows"] = Shapes([(2, *shape)] * 2, "FHWC", has_rows=False)
        batches["empty frames"] = Shapes([(2, 0, width, channels)] * 2, "FHWC")
        batches["many channels"] = Shapes([(height, width, 9)] * 2, "HWC")
    return batches


def members(annotation):
    """An annotation, and all that it is made of."""
    yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for part in typing.get_args(annotation):
            yield from members(part)


def options_of(operator):
    parameters = inspect.signature(operator).parameters.values()
    return [one for one in parameters if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD)]


def choices(operator):
    """Each value of each option that is an enumeration, a `Literal` or a flag."""
    for option in options_of(operator):
        assert not isinstance(option.annotation, str)
        # Without `batch`, an external source would take its list of samples for one sample.
        if option.name in NOT_VARIED or (operator, option.name) == (fn.external_source, "batch"):
            continue
        for kind in members(option.annotation):
            if typing.get_origin(kind) is typing.Literal:
                yield from ({option.name: value} for value in typing.get_args(kind))
            elif isinstance(kind, enum.EnumType):
                yield from ({option.name: value} for value in kind)
            elif kind is bool:
                yield {option.name: not option.default}


def odd_numbers(operator, options):
    """Each option that is a number or a list of them, with values that users rarely mean."""
    for option in options_of(operator):
        kinds = list(members(option.annotation))
        if option.name in NOT_VARIED or not (float in kinds or int in kinds):
            continue
        values = [0, -1, 300, *([np.nan, np.inf, 1e-30] if float in kinds else [])]
        if Sequence[float] in kinds or Sequence[int] in kinds:
            length = np.size(options.get(option.name, [1, 1]))
            values = [[value] * length for value in values] + [[1] * n for n in (0, 1, 3, 13)]
        yield from ({option.name: value} for value in values)


class Trial(NamedTuple):
    samples: str
    dtype: np.dtype
    choice: dict
    way: str
    may_compile: bool = True


def is_a_dtype(choice):
    return any(isinstance(value, types.DALIDataType) for value in choice.values())


def cover(name, kind, all_choices):
    """Trials that vary the samples, and one more thing."""
    own, batches = np.dtype(kind.dtype), awkward_batches(kind.shape, kind.layout)
    for samples, way in itertools.product(batches, WAYS):
        if way == "eagerly" or samples in ("usual samples", "no rows", "one element"):
            yield Trial(samples, own, {}, way)
    # Each operator compiles for one more dtype, so that between them they try all.
    extra = DTYPES[zlib.crc32(name.encode()) % len(DTYPES)]
    yield Trial("usual samples", extra, {}, "eagerly", may_compile=name.startswith("fn."))
    for samples in "usual samples", "one element":
        for choice in all_choices:
            may_compile = samples == "usual samples" and not is_a_dtype(choice)
            yield Trial(samples, own, choice, "eagerly", may_compile)
        for dtype in DTYPES:
            yield Trial(samples, dtype, {}, "eagerly", may_compile=False)
    for samples in other_layouts(kind.shape, kind.layout):
        yield Trial(samples, own, {}, "eagerly", may_compile=False)


def full_matrix(kind, all_choices, numbers):
    """Each dtype and each choice on all samples in all ways, and each with each on a few."""
    own, batches = np.dtype(kind.dtype), awkward_batches(kind.shape, kind.layout)
    variants = [(dtype, {}) for dtype in DTYPES] + [(own, choice) for choice in all_choices]
    for variant, samples, way in itertools.product(variants, batches, WAYS):
        yield Trial(samples, *variant, way)
    for dtype, choice in itertools.product(DTYPES, all_choices):
        yield Trial("usual samples", dtype, choice, "eagerly")
    for choice, way in itertools.product(numbers, ["eagerly", "with nodes as options"]):
        yield Trial("usual samples", own, choice, way)
    for samples, way in itertools.product(other_layouts(kind.shape, kind.layout), WAYS):
        yield Trial(samples, own, {}, way)


def make_samples(kind, batch, dtype):
    samples = [np.array(kind.make(shape, dtype)) for shape in batch.shapes]
    if not batch.is_finite and dtype.kind == "f":
        for sample in samples:
            sample.flat[::3] = [np.nan, np.inf, -np.inf]
    return samples


def encoded_for_a_decoder(samples, layout):
    """Files of some samples, and what makes a node of such samples from a node of those files."""
    first = samples[0]
    if layout == "HWC" and all(map(operator_cases.is_picture, samples)):
        files = [operator_cases.as_jpeg(first), operator_cases.as_png(samples[1])]
        return files, lambda data: fn.decoders.image(data, output_type=types.ANY_DATA)
    if first.dtype == np.float32 and first.ndim == 1:
        files = list(map(operator_cases.as_sound, samples))
        return files, lambda data: fn.decoders.audio(data, downmix=True)[0]
    files = list(map(operator_cases.as_npy, samples))
    return files, lambda data: fn.reshape(fn.decoders.numpy(data), layout=layout)


def per_sample_options(operator, options):
    """As arrays, the options that have a value and could vary by sample."""
    arrays = {}
    for option in options_of(operator):
        value = options.get(option.name, option.default)
        if DataNode in members(option.annotation) and value is not None:
            array = np.array(value)
            arrays[option.name] = array.astype(np.float32) if array.dtype.kind == "f" else array
    return arrays


def listed(outputs):
    if isinstance(outputs, dict):
        return list(outputs.values())
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


class Run(NamedTuple):
    """An operator's call in one trial. `columns` has the samples of each input."""

    operator: typing.Callable
    columns: list
    options: dict
    batch: Shapes
    layouts: list
    memory: dict

    def eagerly(self):
        if not self.columns or not hasattr(self.operator, "hints"):
            return self.in_a_pipeline("in a pipeline")
        inputs = []
        for column, layout in zip(self.columns, self.layouts, strict=True):
            samples = [guarded(sample, **self.memory) for sample in column]
            inputs.append(
                TensorListCPU(samples if self.batch.has_rows else np.array(samples)[:0], layout)
            )
        return listed(self.operator(*inputs, **self.options))

    def source(self, samples, layout=None):
        samples = [guarded(sample, **self.memory) for sample in samples]
        return fn.external_source([samples], cycle=True, layout=layout or None, no_copy=True)

    def graph(self, way):
        nodes = list(map(self.source, self.columns, self.layouts))
        options = self.options
        if way == "behind a decoder":
            files, decode = encoded_for_a_decoder(self.columns[0], self.layouts[0])
            nodes[0] = decode(self.source(files))
        if way == "between kernels" and self.columns[0][0].ndim:
            nodes[0] = fn.erase(nodes[0], axes=[0])  # A copy into the thread's buffer.
        if way == "with nodes as options":
            arrays = per_sample_options(self.operator, options)
            options = options | {name: self.source([one, one]) for name, one in arrays.items()}
        outputs = listed(self.operator(*nodes, **options))
        return list(map(fn.pad, outputs)) if way == "between kernels" else outputs

    def in_a_pipeline(self, way):
        def graph():
            if self.batch.has_rows:
                return tuple(self.graph(way))
            bad = self.source([np.array(0, np.int32)] * 2)
            return bad // bad, *self.graph(way)

        options = {"batch_size": 2, "num_threads": 2, "seed": 1, "exec_pipelined": False}
        on_error = "raise" if self.batch.has_rows else "skip"
        outputs = pipeline_def(graph, on_error=on_error, **options)().run()
        return outputs if self.batch.has_rows else outputs[1:]


@contextlib.contextmanager
def poisoned(memory):
    """As `guarded_engine`. The tables that set-up functions leave unset are poisoned too."""
    allocate = np.empty

    def empty(*arguments, **options):
        array = allocate(*arguments, **options)
        if not array.dtype.hasobject and array.flags.c_contiguous:
            array.reshape(-1).view(np.uint8)[:] = memory["poison"]
        return array

    with guarded_engine(**memory), mock.patch.object(np, "empty", empty):
        yield


class WouldCompile(Exception):
    """Ends a trial that may not compile, where it needs a kernel that no earlier one did."""


class Forms:
    """The forms of the kernels that one test has used."""

    def __init__(self):
        self.used, self.may_grow = set(), True

    @contextlib.contextmanager
    def watched(self):
        address = PoolKernel.address

        def watched_address(entry, form=None):
            if form is not None and not (self.may_grow or (entry, form) in self.used):
                raise WouldCompile
            self.used.add((entry, form))
            return address(entry, form)

        with mock.patch.object(PoolKernel, "address", watched_address):
            yield


def is_clean(error):
    """Whether an error is of a built-in type for bad input, from a ``raise`` of our own."""
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return (
        type(error) in (ValueError, TypeError, IndexError, ZeroDivisionError, RuntimeError)
        and any(Path(origin.filename).is_relative_to(folder) for folder in SOURCE_FOLDERS)
        and origin.line.startswith("raise ")
    )


class Refusal(NamedTuple):
    kind: type
    message: str


class Output(NamedTuple):
    type: tuple
    shapes: list
    content: bytes

    @classmethod
    def of(cls, batch):
        batch = getattr(batch, "encoded", batch)  # Text.
        kind = batch.dtype, batch.ndim(), batch.layout()
        return cls(kind, batch.shape(), batch.batch.flat().tobytes())


def outcome(run, way):
    """A list of each `Output`, or a `Refusal`."""
    try:
        with poisoned(run.memory):
            outputs = run.eagerly() if way == "eagerly" else run.in_a_pipeline(way)
    except Exception as error:
        if not is_clean(error):
            raise
        return Refusal(type(error), re.sub(r" at 0x\w+", "", str(error)))
    return list(map(Output.of, outputs))


def attempt(operator, case, trial, folder):
    """The outcome of a trial, which must be the same in both kinds of memory."""
    shape, layout = case.kind.shape, case.kind.layout
    batch = (awkward_batches(shape, layout) | other_layouts(shape, layout))[trial.samples]
    samples = make_samples(case.kind, batch, trial.dtype)
    columns = [list(column) for column in zip(*map(case.inputs, samples), strict=True)]
    # Inputs that are the samples, or are like them, get their layout.
    layouts = [batch.layout if one[0].shape == samples[0].shape else "" for one in columns]
    # A reader gets two batches, since it refuses an epoch of which all is skipped.
    files = case.files(samples * 2, folder) if case.files else {}
    options = case.options | files | trial.choice
    if any(option.name == "seed" for option in options_of(operator)):
        options["seed"] = 1
    first, second = (
        outcome(Run(operator, columns, options, batch, layouts, memory), trial.way)
        for memory in MEMORIES
    )
    assert first == second, "the result depends on memory that was never written"
    return first


def check_no_rows(without_rows, with_rows):
    """What works on some rows works on none, and gives later operators the same type or none."""
    if not isinstance(with_rows, Refusal):
        assert not isinstance(without_rows, Refusal), without_rows
        for empty, usual in zip(without_rows, with_rows, strict=True):
            assert empty.shapes == []
            assert empty.type in (usual.type, (types.UINT8, 0, ""))


def applies(operator, case, trial):
    """Whether a trial is possible, and differs from the others."""
    has_inputs = bool(case.inputs(np.zeros(1)))
    if trial.way in ("behind a decoder", "between kernels"):
        return has_inputs
    if trial.way == "with nodes as options":
        return bool(per_sample_options(operator, case.options))
    is_usual = trial.samples in ("usual samples", "no rows") and trial.dtype == case.kind.dtype
    return has_inputs or case.files or is_usual


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_gives_a_defined_result_or_a_clean_error(name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    operator, cases = OPERATORS[name]
    all_choices, forms, faults = list(choices(operator)), Forms(), {}
    is_full = request.config.getoption("--full-matrix")
    for case in cases:
        usual = Trial("usual samples", np.dtype(case.kind.dtype), {}, "in a pipeline")
        assert not isinstance(result := attempt(operator, case, usual, tmp_path), Refusal), result
        if is_full:
            trials = full_matrix(case.kind, all_choices, odd_numbers(operator, case.options))
        else:
            trials = cover(name, case.kind, all_choices)
        results = {}
        for trial in trials:
            if not applies(operator, case, trial):
                continue
            print(trial)
            forms.may_grow = trial.may_compile
            try:
                with forms.watched():
                    result = attempt(operator, case, trial, tmp_path)
                results[repr(trial[:4])] = result
                with_rows = repr(trial._replace(samples=WITH_ROWS.get(trial.samples))[:4])
                if with_rows in results:
                    check_no_rows(result, results[with_rows])
            except WouldCompile:
                pass
            except Exception as error:
                origin = traceback.extract_tb(error.__traceback__)[-1]
                place = origin.filename, origin.lineno
                faults.setdefault(place, f"{trial}: {error!r:.300} at {place}")
    assert not faults, "\n".join(faults.values())


@pytest.mark.parametrize(
    ("set_up", "error", "message"),
    [
        (lambda stage, data: stage.allocate(data.shapes, "u1"), AssertionError, "never written"),
        (lambda stage, data: Batch.of(np.empty(len(stage))), AssertionError, "never written"),
        (lambda stage, data: Batch.of(data.flat().reshape(-1, 999)), ValueError, "cannot reshape"),
    ],
)
def test_a_trial_fails_on_unwritten_memory_and_on_an_accidental_error(set_up, error, message):
    case = operator_cases.on(operator_cases.NUMBERS)
    trial = Trial("usual samples", np.dtype("f4"), {}, "in a pipeline")
    with pytest.raises(error, match=message):
        attempt(lambda data: node(set_up, data), case, trial, None)
