"""What all formats share: units of work, a pipeline's columns, and the manifest's rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.execution.interpreter import Outputs
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.faults import is_bad_output
from dalilite._jit import ceil_div
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.encoding import Content, encoder
from dalilite.cli.folder import MANIFEST, Folder, Record
from dalilite.cli.manifest import Row, failed_row, ok_row, text_cell
from dalilite.cli.options import Saving
from dalilite.operators.readers.io.tar import Member
from dalilite.tensors import TensorListCPU


class Columns(NamedTuple):
    """What a pipeline's outputs are, judged from its first batch.

    Output folders hold digests of this tuple's `repr`, so its name and its form must not change.

    Attributes:
        arrays: For each output that is stored: its index, its dtype and its first sample's shape.
        numbers: For each output of single numbers, or of text: its index and its manifest column.
    """

    arrays: list[tuple[int, str, tuple[int, ...]]]
    numbers: list[tuple[int, str]]

    @classmethod
    def of(cls, outputs: Outputs, batches: Batches) -> "Columns":
        """The first output is always stored; but in a dict, only if no other is an array."""
        is_single = [_has_single_values(one) for one in outputs]
        if batches.names[0] is None or all(is_single):
            is_single[0] = False
        columns = cls([], [])
        for index, (batch, name) in enumerate(zip(outputs, batches.names, strict=True)):
            if is_single[index]:
                unnamed = "label" if batches.are_labels[index] else f"output{index}"
                columns.numbers.append((index, name or unnamed))
            else:
                shape = batch.shape()[0] if len(batch) else ()
                columns.arrays.append((index, batch.batch.dtype.str, shape))
        return columns


def _has_single_values(output: TensorListCPU) -> bool:
    """Whether each sample is a text, or one number."""
    return output.batch.is_text or (len(output) > 0 and set(output.shape()) <= {(), (1,)})


class Writer(ABC):
    """Stores units, each of which is `batches_per_unit` batches."""

    batches_per_unit = 1

    def __init__(self, batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> None:
        self.batches = batches
        self.folder = folder
        self.saving = saving
        self.columns = columns

    def array_name(self, stem: str, number: int, suffix: str) -> str:
        """The file of an input's array. All but the first have their name or number in it."""
        name = self.batches.names[self.columns.arrays[number][0]]
        return f"{stem}.{in_file_name(name) or number}{suffix}" if number else stem + suffix

    def __len__(self) -> int:
        return ceil_div(len(self.batches), self.batches_per_unit)

    def batch_numbers(self, unit: int) -> range:
        """The numbers of a unit's batches."""
        first = unit * self.batches_per_unit
        return range(first, min(first + self.batches_per_unit, len(self.batches)))

    def indices(self, unit: int) -> list[int]:
        """The dataset's indices of a unit's inputs."""
        return [
            index
            for number in self.batch_numbers(unit)
            for index in self.batches.indices(number).tolist()
        ]

    @abstractmethod
    def paths(self, unit: int) -> list[str]:
        """The files that a unit may write."""

    @abstractmethod
    def write(self, unit: int) -> SetUp[Record]:
        """Compute and store a unit. Returns its `files` with their sizes, and its `rows`."""

    @property
    def results(self) -> list[str]:
        """The files that stand for the whole run, and appear at its end."""
        return [MANIFEST]

    @property
    def form(self) -> object:
        """What else a stored unit depends on, besides its inputs and the settings."""
        return len(self.columns.arrays), self.columns.numbers

    def carried(self, index: int) -> dict[str, Member]:
        """The files that are copied from an input's archive, by the suffix that they get."""
        return {}

    def has_results(self) -> bool:
        """Whether what earlier units wrote, apart from their own files, is still there."""
        return True

    def begin(self) -> None:  # noqa: B027
        """Take the `results` away, apart from the manifest, since units are about to change."""

    def finish(self) -> None:  # noqa: B027
        """Put the `results` in place, apart from the manifest."""

    def encoders(self, batch: Computed) -> SetUp[list[Callable[[int], Content]]]:
        """For each output that is stored, a function from a row to its file."""
        numbers = (batch.outputs[index].batch for index, _ in self.columns.numbers)
        # The first output of single floats is taken for the sample rates.
        rates = next((one.flat() for one in numbers if one.dtype.kind == "f"), None)
        memory = self.batches.resources.memory
        encoders = []
        for index, _, _ in self.columns.arrays:
            encoders.append((yield from encoder(batch.outputs[index], self.saving, rates, memory)))
        return encoders

    def _each(
        self, batch: Computed, function: Callable[[int], Any], *, serial: bool = False
    ) -> SetUp[dict[int, Any]]:
        """Call a function on the pool for each row, and note the errors that are one sample's."""
        sizes = batch.outputs[self.columns.arrays[0][0]].batch.sizes
        work = PythonWork(function, np.zeros_like(sizes) if serial else sizes, serial=serial)
        yield work
        for row, error in sorted(work.errors.items()):
            if not is_bad_output(error):
                raise error
            reason = error.strerror if isinstance(error, OSError) else error
            batch.errors[batch.members[row]] = f"cannot write it: {reason}"
        return work.results

    def _rows(self, batch: Computed, place: Callable[[int], str]) -> list[Row]:
        """The manifest's rows for a batch. `place` tells where a member's first array is."""
        shapes = batch.outputs[self.columns.arrays[0][0]].shape()
        row_of = {member: row for row, member in enumerate(batch.members)}
        rows = []
        for member, index in enumerate(batch.indices):
            name = self.batches.dataset.full_name(index)
            if member in batch.errors:
                rows.append(failed_row(name, len(self.columns.numbers), batch.errors[member]))
                continue
            row = row_of[member]
            numbers = [_cell(batch.outputs[output], row) for output, _ in self.columns.numbers]
            rows.append(ok_row(name, place(member), shapes[row], numbers))
        return rows


def in_file_name(name: str | None) -> str | None:
    """An output's name, if it can be part of a file's."""
    return name if name and re.fullmatch(r"\w[\w.-]*", name) else None


def without_surrogates(text: str) -> str:
    """Text that UTF-8 can hold. The surrogates for a file name's stray bytes become escapes."""
    return text.encode(errors="backslashreplace").decode()


def as_text(output: TensorListCPU, row: int) -> str:
    """A sample of one of the `Columns.numbers`."""
    sample = output.batch.sample(row)
    if isinstance(sample, str):
        return without_surrogates(sample)
    return " ".join(map(str, sample.flat))


def _cell(output: TensorListCPU, row: int) -> str:
    return text_cell(as_text(output, row)) if output.batch.is_text else as_text(output, row)
