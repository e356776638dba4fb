"""``--format memmap``."""

import math
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.python_jobs import call_on_pool
from dalilite._engine.pool.work import SetUp
from dalilite.cli.batches import Computed
from dalilite.cli.encoding import npy_header
from dalilite.cli.folder import MANIFEST, STATE, Record
from dalilite.cli.writers.base import Writer


class _ArrayFile(NamedTuple):
    name: str
    header: bytes
    row_bytes: int
    size: int


class MemmapWriter(Writer):
    """One ``.npy`` file for each output, with a row for each input; zeros for one that failed.

    Until a file is whole, it lies in the records' folder, where nobody takes it for a result.
    """

    @property
    def results(self) -> list[str]:
        return [*(file.name for file in self._files()), MANIFEST]

    @property
    def form(self) -> object:
        return self.columns, self.batches.count

    def _files(self) -> list[_ArrayFile]:
        count = self.batches.count
        files = []
        for number, (_, dtype, shape) in enumerate(self.columns.arrays):
            header = npy_header(np.dtype(dtype), (count, *shape))
            row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
            size = len(header) + count * row_bytes
            files.append(
                _ArrayFile(self.array_name("data", number, ".npy"), header, row_bytes, size)
            )
        return files

    def paths(self, unit: int) -> list[str]:
        return []

    def has_results(self) -> bool:
        return all(
            self.folder.has_whole({file.name: file.size})
            or self.folder.has_whole({f"{STATE}/{file.name}": file.size})
            for file in self._files()
        )

    def begin(self) -> None:
        for file in self._files():
            whole = self.folder.root / file.name
            growing = self.folder.root / STATE / file.name
            if whole.exists():
                whole.replace(growing)
            growing.touch()
            with open(growing, "r+b") as stream:
                stream.write(file.header)
                stream.truncate(file.size)

    def finish(self) -> None:
        for file in self._files():
            if (growing := self.folder.root / STATE / file.name).exists():
                growing.replace(self.folder.root / file.name)

    def write(self, unit: int) -> SetUp[Record]:
        batch = yield from self.batches.compute(unit)
        first_row = self.batches.start_of(unit)

        def save() -> None:
            for file, (index, dtype, shape) in zip(self._files(), self.columns.arrays, strict=True):
                with open(self.folder.root / STATE / file.name, "r+b") as stream:
                    stream.seek(len(file.header) + first_row * file.row_bytes)
                    stream.write(self._filled(batch, index, dtype, shape).data)

        yield from call_on_pool(save)
        rows = self._rows(batch, lambda member: f"data.npy[{first_row + member}]")
        return {"files": {}, "rows": rows}

    def _filled(self, batch: Computed, index: int, dtype: str, shape: tuple[int, ...]) -> Array:
        """One output's rows for all members of a batch, with zeros for those that failed."""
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
