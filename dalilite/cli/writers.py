"""Storing the batches of one unit of work: as files, in an archive, or in one large array."""

import io
import math
import os
import re
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.interpreter import Outputs
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.faults import Unstorable, is_bad_output
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.encoding import Content, encoder, npy_header
from dalilite.cli.folder import MANIFEST, STATE, Folder, Record
from dalilite.cli.options import Format, Saving
from dalilite.operators.readers.io.members import LABEL_SUFFIX, NO_LABEL
from dalilite.operators.readers.io.tar import Member
from dalilite.operators.readers.io.tar_archives import TarArchives


class Columns(NamedTuple):
    """What a pipeline's outputs are, judged from its first batch.

    Attributes:
        arrays: For each output that is stored, its number, its type and the first sample's shape.
        numbers: For each that has one number a sample, its own number and its manifest column.
    """

    arrays: list[tuple[int, str, tuple[int, ...]]]
    numbers: list[tuple[int, str]]

    @classmethod
    def of(cls, outputs: Outputs, is_label: Callable[[int], bool]) -> "Columns":
        """The first output is always stored."""
        columns = cls([], [])
        for index, batch in enumerate(outputs):
            if index and len(batch) and set(batch.shape()) <= {(), (1,)}:
                columns.numbers.append((index, "label" if is_label(index) else f"output{index}"))
            else:
                columns.arrays.append((index, batch.batch.dtype.str, (batch.shape() or [()])[0]))
        return columns


def _numbered(stem: str, number: int, suffix: str) -> str:
    return f"{stem}.{number}{suffix}" if number else stem + suffix


class Writer(ABC):
    """Stores units, each of which is `batches_a_unit` batches."""

    batches_a_unit = 1

    def __init__(self, batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> None:
        self.batches, self.folder, self.saving, self.columns = batches, folder, saving, columns

    def __len__(self) -> int:
        return -(-len(self.batches) // self.batches_a_unit)

    def numbers(self, unit: int) -> range:
        """Those of a unit's batches."""
        return range(len(self.batches))[unit * self.batches_a_unit :][: self.batches_a_unit]

    def indices(self, unit: int) -> list[int]:
        """Those of a unit's inputs in the dataset."""
        return [
            index
            for number in self.numbers(unit)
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

    def begin(self) -> None:
        """Take the `results` away, since units are about to change."""
        (self.folder.root / MANIFEST).unlink(missing_ok=True)

    def finish(self) -> None:  # noqa: B027
        """Put the `results` in place, apart from the manifest."""

    def encoders(self, batch: Computed) -> SetUp[list[Callable[[int], Content]]]:
        """For each output that is stored, what gives a row's file."""
        numbers = (batch.outputs[index].batch for index, _ in self.columns.numbers)
        rates = next((one.flat() for one in numbers if one.dtype.kind == "f"), None)
        encoders, memory = [], self.batches.resources.memory
        for index, _, _ in self.columns.arrays:
            encoders.append((yield from encoder(batch.outputs[index], self.saving, rates, memory)))
        return encoders

    def _each(
        self, batch: Computed, function: Callable[[int], Any], *, serial: bool = False
    ) -> SetUp[dict[int, Any]]:
        """Call a function on the pool for each row, and note where one sample is the trouble."""
        sizes = batch.outputs[0].batch.sizes
        jobs = PythonWork(function, np.zeros_like(sizes) if serial else sizes, serial=serial)
        yield jobs
        for row, error in sorted(jobs.errors.items()):
            if not is_bad_output(error):
                raise error
            reason = error.strerror if isinstance(error, OSError) else error
            batch.errors[batch.members[row]] = f"cannot write it: {reason}"
        return jobs.results

    def _rows(self, batch: Computed, place: Callable[[int], str]) -> list[list[str]]:
        """The manifest's. `place` tells where a member's first array is."""
        rows, shapes = [], batch.outputs[0].shape()
        kept = {member: row for row, member in enumerate(batch.members)}
        for member, index in enumerate(batch.indices):
            name = self.batches.dataset.full_name(index)
            if member in batch.errors:
                rows.append(
                    [
                        name,
                        "failed",
                        "",
                        "",
                        *[""] * len(self.columns.numbers),
                        batch.errors[member],
                    ]
                )
                continue
            values = (
                batch.outputs[output].at(kept[member]).flat for output, _ in self.columns.numbers
            )
            shape = "x".join(map(str, shapes[kept[member]]))
            rows.append(
                [name, "ok", place(member), shape, *(" ".join(map(str, one)) for one in values), ""]
            )
        return rows


class _Files(Writer):
    """A file for each array, at its input's own path."""

    def _paths(self, index: int) -> list[str]:
        parts = [
            part
            for part in re.split(
                r"[/\\]" if os.name == "nt" else "/", self.batches.dataset.output_name(index)
            )
            if part not in ("", ".")
        ]
        # A list or an archive can name any place, and none of them may lead out of the folder.
        stem = "/".join(
            "_" + part if part in ("..", STATE, MANIFEST) or os.path.splitdrive(part)[0] else part
            for part in parts
        )
        suffix = f".{self.saving.format}"
        stem = stem.removesuffix(suffix) if self.saving.format is not Format.NPY else stem
        return [_numbered(stem, number, suffix) for number in range(len(self.columns.arrays))]

    def paths(self, unit: int) -> list[str]:
        return [path for index in self.indices(unit) for path in self._paths(index)]

    def write(self, unit: int) -> SetUp[Record]:
        batch = yield from self.batches.compute(unit)
        paths = {member: self._paths(batch.indices[member]) for member in batch.members}
        made: set[str] = set()
        encoders = yield from self.encoders(batch)

        def save(row: int) -> dict[str, int]:
            sizes: dict[str, int] = {}
            contents = [encode(row) for encode in encoders]
            try:
                for path, content in zip(paths[batch.members[row]], contents, strict=True):
                    if (folder := os.path.dirname(path)) not in made:
                        os.makedirs(self.folder.root / folder, exist_ok=True)
                        made.add(folder)
                    with self.folder.writing(path) as file:
                        sizes[path] = sum(map(file.write, content))
            except OSError:
                # No record will list this input's first files, so they would be in the way later.
                for path in sizes:
                    (self.folder.root / path).unlink(missing_ok=True)
                raise
            return sizes

        saved = yield from self._each(batch, save)
        files = {path: size for row in sorted(saved) for path, size in saved[row].items()}
        return {"files": files, "rows": self._rows(batch, lambda member: paths[member][0])}


class _Shards(Writer):
    """Tar archives, in which each input's number is the key of its arrays and numbers.

    If the input lies in an archive too, its sample's other files, such as a caption, come along.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.batches_a_unit = -(-(self.saving.shard_size or 1) // self.batches.size)
        self._array_suffixes = [
            f"{number}.npy" if number else "npy" for number in range(len(self.columns.arrays))
        ]
        self._number_suffixes = {
            index: LABEL_SUFFIX if column == "label" else f"{column}.txt"
            for index, column in self.columns.numbers
        }

    def paths(self, unit: int) -> list[str]:
        return [f"shard-{unit:06}.tar"]

    def carried(self, index: int) -> dict[str, Member]:
        dataset = self.batches.dataset
        if not isinstance(dataset, TarArchives):
            return {}
        companions = dataset.companions(index)
        own = {*self._array_suffixes, *self._number_suffixes.values()}
        if LABEL_SUFFIX in own and dataset.labels is not None and dataset.labels[index] != NO_LABEL:
            companions.pop(LABEL_SUFFIX, None)  # The label that is written was read from it.
        carried = {}
        for suffix, member in companions.items():
            free = suffix
            while free in own or (free != suffix and free in companions):
                free = f"input.{free}"
            carried[free] = member
        return carried

    def _carried_contents(self, index: int) -> dict[str, bytes]:
        dataset, carried = self.batches.dataset, self.carried(index)
        if not isinstance(dataset, TarArchives):
            return {}
        try:
            return {suffix: dataset.read_companion(index, one) for suffix, one in carried.items()}
        except FileNotFoundError as error:
            raise Unstorable(str(error)) from None

    def write(self, unit: int) -> SetUp[Record]:
        (path,), rows = self.paths(unit), []
        with self.folder.writing(path) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for number in self.numbers(unit):
                    rows += yield from self._append(archive, path, number)
            return {"files": {path: file.tell()}, "rows": rows}

    def _append(self, archive: tarfile.TarFile, path: str, number: int) -> SetUp[list[list[str]]]:
        batch = yield from self.batches.compute(number)
        encoders = yield from self.encoders(batch)

        def key(member: int) -> str:
            return f"{batch.indices[member]:09}"

        def append(row: int) -> None:
            encoded = (b"".join(encode(row)) for encode in encoders)
            files = dict(zip(self._array_suffixes, encoded, strict=True))
            for index, suffix in self._number_suffixes.items():
                files[suffix] = " ".join(map(str, batch.outputs[index].at(row).flat)).encode()
            files |= self._carried_contents(batch.indices[batch.members[row]])
            for suffix, content in files.items():
                member = tarfile.TarInfo(f"{key(batch.members[row])}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

        yield from self._each(batch, append, serial=True)
        return self._rows(batch, lambda member: f"{path}:{key(member)}")


class _Arrays(Writer):
    """One ``.npy`` file for each output, with a row for each input; zeros for one that failed."""

    @property
    def results(self) -> list[str]:
        return [
            *(_numbered("data", at, ".npy") for at in range(len(self.columns.arrays))),
            MANIFEST,
        ]

    @property
    def form(self) -> object:
        return self.columns, len(self.batches.dataset)

    def _arrays(self) -> list[tuple[str, bytes, int]]:
        """Each one's name, its header and the bytes of a row."""
        count, arrays = len(self.batches.dataset), []
        for name, (_, dtype, shape) in zip(self.results, self.columns.arrays, strict=False):
            header = npy_header(np.dtype(dtype), (count, *shape))
            arrays.append((name, header, math.prod(shape) * np.dtype(dtype).itemsize))
        return arrays

    def paths(self, unit: int) -> list[str]:
        return []

    def has_results(self) -> bool:
        sizes = {
            name: len(header) + size * len(self.batches.dataset)
            for name, header, size in self._arrays()
        }
        return all(
            any(self.folder.has_whole({place + name: size}) for place in ("", f"{STATE}/"))
            for name, size in sizes.items()
        )

    def begin(self) -> None:
        super().begin()
        for name, header, size in self._arrays():
            # Until it is whole, it lies where nobody takes it for that.
            whole, growing = self.folder.root / name, self.folder.root / STATE / name
            if whole.exists():
                whole.replace(growing)
            growing.touch()
            with open(growing, "r+b") as file:
                file.write(header)
                file.truncate(len(header) + size * len(self.batches.dataset))

    def finish(self) -> None:
        for name, _, _ in self._arrays():
            if (growing := self.folder.root / STATE / name).exists():
                growing.replace(self.folder.root / name)

    def write(self, unit: int) -> SetUp[Record]:
        batch, first = (yield from self.batches.compute(unit)), unit * self.batches.size

        def save(_: int) -> None:
            for (name, header, size), (index, dtype, shape) in zip(
                self._arrays(), self.columns.arrays, strict=True
            ):
                with open(self.folder.root / STATE / name, "r+b") as file:
                    file.seek(len(header) + first * size)
                    file.write(self._filled(batch, index, dtype, shape).data)

        jobs = PythonWork(save, np.zeros(1))
        yield jobs
        if jobs.errors:
            raise jobs.errors[0]
        return {
            "files": {},
            "rows": self._rows(batch, lambda member: f"data.npy[{first + member}]"),
        }

    def _filled(self, batch: Computed, index: int, dtype: str, shape: tuple[int, ...]) -> Array:
        output = batch.outputs[index]
        for member, own in zip(batch.members, output.shape(), strict=True):
            if (own, output.batch.dtype) != (shape, np.dtype(dtype)):
                name = self.batches.dataset.locate(batch.indices[member])
                raise ValueError(
                    f"--format memmap needs one shape and type, {shape} of {np.dtype(dtype)}, "
                    f"but {name} gives {own} of {output.batch.dtype}"
                )
        if not batch.errors:
            return output.as_array()
        rows = np.zeros((len(batch.indices), *shape), dtype)
        rows[batch.members] = output.as_array() if batch.members else 0
        return rows


def writer_for(batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> Writer:
    """The writer of a format."""
    kinds: dict[Format, Callable[..., Writer]] = {
        Format.WEBDATASET: _Shards,
        Format.MEMMAP: _Arrays,
    }
    return kinds.get(saving.format, _Files)(batches, folder, saving, columns)
