"""From samples' indices to batches: loading pieces, gathering cells, and reading named files."""

import ctypes
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import FutureWork, PythonWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext

from ...decoders.text import as_text
from ..io.file_list import FileList
from ..io.reading import read_files
from .cells import Cells, Content, Kind, Mark, cells_of, gathered
from .columns import Column, values_of
from .pieces import Piece, Pieces

NamedFiles = Callable[[Sequence[str], Array], FileList]
"""From some paths and their samples' indices, the files."""


class Found(NamedTuple):
    """Where some samples lie in one top-level column.

    Attributes:
        pieces: The pieces that hold any, by ascending numbers. A piece is None until it is loaded.
        choices: For each sample, the place of its piece among `pieces`.
        offsets: For each sample, its row in that piece.
    """

    pieces: dict[int, Piece | None]
    choices: Array
    offsets: Array

    def loaded(self) -> list[Piece]:
        """The pieces, once all are there."""
        return [piece for piece in self.pieces.values() if piece is not None]

    def runs(self) -> Iterator[tuple[range, Piece, int]]:
        """For each run of neighbours in one piece: their rows, the piece, and their offset."""
        pieces = self.loaded()
        breaks = np.flatnonzero((np.diff(self.choices) != 0) | (np.diff(self.offsets) != 1)) + 1
        for start, stop in itertools.pairwise([0, *breaks.tolist(), len(self.choices)]):
            yield range(start, stop), pieces[self.choices[start]], int(self.offsets[start])


class Fetcher:
    """Reads columns.

    Args:
        pieces: For each top-level column, its pieces.
        numbers: For each column of categories, the number of each.
        remote_threads: What loads pieces, if that mostly waits for a network.
    """

    def __init__(
        self,
        pieces: Mapping[str, Pieces],
        kinds: Mapping[Column, Kind],
        numbers: Mapping[Column, Mapping[str, int]],
        remote_threads: Executor | None,
    ) -> None:
        self._pieces = pieces
        self._kinds = kinds
        self._numbers = numbers
        self._remote_threads = remote_threads
        # By column, a running guess at the mean size of the files that it names.
        self._usual_sizes: dict[Column, float] = defaultdict(float)

    def _cells(self, column: Column, piece: Piece) -> Cells | str:
        """A column's cells in a piece, or else why it has none."""
        if piece.values is None:
            return piece.error
        if column not in piece.cells:
            kind = self._kinds[column]
            try:
                piece.cells[column] = cells_of(
                    column, kind, piece.values, self._numbers.get(column)
                )
            except ValueError as error:
                piece.cells[column] = f"cannot read {column} here: {error}"
        return piece.cells[column]

    def _plan(
        self, top: str, columns: Sequence[Column], indices: Array
    ) -> tuple[Found, list[Callable[[], None]]]:
        """Where samples lie, and the jobs that load what is missing, and make its cells."""
        pieces = self._pieces[top]
        numbers, offsets = pieces.find(indices)
        distinct, choices = np.unique(numbers, return_inverse=True)
        found = Found(
            {number: pieces.kept(number) for number in distinct.tolist()}, choices, offsets
        )
        missing = [
            number
            for number, piece in found.pieces.items()
            if piece is None or not (piece.error or all(one in piece.cells for one in columns))
        ]

        def load(some: Sequence[int]) -> None:
            for number, piece in zip(some, pieces.load(some), strict=True):
                found.pieces[number] = piece
                for column in columns:
                    self._cells(column, piece)

        jobs = pieces.jobs(missing) if missing else ()
        return found, [functools.partial(load, some) for some in jobs]

    def fetch(
        self, indices: Array, columns: Mapping[str, Sequence[Column]]
    ) -> SetUp[dict[str, Found]]:
        """Load some samples' pieces, of all top-level columns at once, for some columns in each."""
        found: dict[str, Found] = {}
        jobs: list[Callable[[], None]] = []
        for top, within in columns.items():
            found[top], own_jobs = self._plan(top, within, indices)
            jobs += own_jobs
        if jobs and self._remote_threads:
            futures = list(map(self._remote_threads.submit, jobs))
            yield FutureWork(futures)
            for future in futures:
                future.result()
        elif jobs:
            work = PythonWork(lambda number: jobs[number](), in_sequence(len(jobs)))
            work.ahead = True
            yield work
            for error in work.errors.values():
                raise error
        return found

    def _gathered(self, column: Column, found: Found) -> tuple[Batch, Array | None]:
        """Some samples with their marks. Those of a piece that has no cells count as nulls."""
        kind = self._kinds[column]
        parts = [self._cells(column, piece) for piece in found.loaded()]
        offsets = found.offsets
        lost = [place for place, part in enumerate(parts) if isinstance(part, str)]
        if lost:
            offsets = np.where(np.isin(found.choices, lost), 0, offsets)
        sound = [_null_cell(kind) if isinstance(part, str) else part for part in parts]
        return gathered(kind, sound, found.choices, offsets)

    def cells_now(self, column: Column, indices: Array) -> tuple[Batch, Array | None]:
        """Some samples with their marks, read on this thread. A path stays a path."""
        found, jobs = self._plan(column.top, [column], indices)
        for job in jobs:
            job()
        return self._gathered(column, found)

    def path_in(self, column: Column, index: int) -> str | None:
        """The path in a sample's cell, if it holds one."""
        pieces = self._pieces[column.top]
        (number,), (offset,) = pieces.find(np.array([index]))
        cells = self._cells(column, pieces.kept(number) or pieces.load([number])[0])
        if isinstance(cells, str) or cells.marks is None or cells.marks[offset] != Mark.PATH:
            return None
        return _path(ctypes.string_at(*cells.records[offset].tolist()))

    def _complaint(self, column: Column, found: Found, row: int, mark: int) -> str:
        piece = found.loaded()[found.choices[row]]
        if isinstance(error := self._cells(column, piece), str):
            return error
        if mark == Mark.NULL:
            return f"{column} is empty or null"
        cell = values_of(column, piece.values)[found.offsets[row]].as_py()
        if mark == Mark.RAGGED:
            return f"expected lists of one length in {column}, got {cell!r:.200}"
        names = list(self._numbers[column])
        return f"{column} has {cell!r:.200}, which is not among the categories {names!r:.300}"

    def batches(
        self, context: OpContext, columns: Sequence[Column], named_files: NamedFiles
    ) -> SetUp[list[Batch]]:
        """A batch of each column. Bad cells are rejected."""
        by_top = defaultdict(list)
        for column in columns:
            _ = self._kinds[column]  # This raises if the column cannot be read.
            by_top[column.top].append(column)
        found = yield from self.fetch(context.indices, by_top)

        gathers = [self._gathered(column, found[column.top]) for column in columns]
        errors: dict[int, ValueError] = {}
        for column, (_, marks) in zip(columns, gathers, strict=True):
            if marks is None:
                continue
            for row in np.flatnonzero(marks >= Mark.NULL).tolist():
                complaint = self._complaint(column, found[column.top], row, marks[row])
                errors.setdefault(row, ValueError(complaint))
        context.reject(errors)

        batches = []
        for column, (batch, marks) in zip(columns, gathers, strict=True):
            if self._kinds[column].content is Content.TEXT:
                batch = as_text(context, batch)
            elif marks is not None and len(rows := np.flatnonzero(marks == Mark.PATH)):
                batch = yield from self._with_files(context, column, batch, rows, named_files)
            batches.append(batch)
        return batches

    def _with_files(
        self, context: OpContext, column: Column, cells: Batch, rows: Array, named_files: NamedFiles
    ) -> SetUp[Batch]:
        """The same batch, with files' bytes in place of the paths in some rows."""
        part = context.take(rows)
        paths = _paths(cells.take(rows))
        part.reject(
            {
                row: ValueError(f"expected a path in {column}, got {path!r:.200}")
                for row, path in enumerate(paths)
                if not path or "\0" in path
            }
        )
        files = named_files(paths, part.indices)
        files.usual_size = self._usual_sizes[column]
        contents = yield from read_files(part, files, np.arange(len(rows)))
        self._usual_sizes[column] = files.usual_size
        if len(rows) == len(cells):
            return contents
        shapes = cells.shapes.copy()
        addresses = cells.addresses.copy()
        shapes[rows] = contents.shapes
        addresses[rows] = contents.addresses
        mixed = Batch(shapes, np.uint8, "", addresses, (cells, contents))
        mixed.read_only = True
        return mixed


def _path(cell: bytes) -> str:
    """Without the spaces that a spreadsheet hides around it."""
    return cell.strip().decode(errors="surrogateescape")


def _paths(cells: Batch) -> list[str]:
    content = cells.flat().tobytes()
    spans = zip(cells.offsets.tolist(), cells.sizes.tolist(), strict=True)
    return [_path(content[start : start + size]) for start, size in spans]


def paths_in(cells: Batch, marks: Array | None) -> list[str]:
    """Each cell's path; empty if it holds none."""
    paths = [""] * len(cells)
    if marks is not None and len(rows := np.flatnonzero(marks == Mark.PATH)):
        for row, path in zip(rows.tolist(), _paths(cells.take(rows)), strict=True):
            paths[row] = path
    return paths


def _null_cell(kind: Kind) -> Cells:
    records = np.zeros((1, 1 + kind.ndim), np.int64 if kind.ndim else kind.dtype)
    return Cells(records, np.array([Mark.NULL], np.int8), None)
