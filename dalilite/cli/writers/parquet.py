"""``--format parquet``."""

import contextlib
import json
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.python_jobs import call_on_pool
from dalilite._engine.pool.work import SetUp
from dalilite._jit import ceil_div
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.encoding import Content, encoder
from dalilite.cli.folder import Folder, Record
from dalilite.cli.manifest import Row
from dalilite.cli.options import Saving
from dalilite.cli.writers.base import Columns, Writer, without_surrogates
from dalilite.cli.writers.carrying import carrier_for
from dalilite.operators.readers.io.tar import Member

_ROW_GROUP_BYTES = 16 << 20
_INPUT = "input"
_EMBEDDED_FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def _nested_lists(batch: Batch) -> pa.Array:
    """Each sample as lists within lists, a level for each axis; or as a number."""
    values = pa.array(batch.flat())
    for axis in reversed(range(batch.ndim)):
        lengths = batch.shapes[:, axis].repeat(batch.shapes[:, :axis].prod(axis=1))
        values = pa.ListArray.from_arrays(
            pa.array(np.append(0, lengths.cumsum()), pa.int32()), values
        )
    return values


class _Shard:
    """One file, which gets a row group whenever enough rows have gathered.

    Attributes:
        rows: How many it was given.
    """

    def __init__(self, open_file: Callable[[], IO[bytes]], plain_columns: list[str]) -> None:
        self.rows = 0
        self._open_file = open_file
        self._plain_columns = plain_columns
        self._waiting: list[pa.Table] = []
        self._writer: pq.ParquetWriter | None = None

    def append(self, table: pa.Table) -> None:
        self.rows += len(table)
        self._waiting.append(table)
        if sum(one.nbytes for one in self._waiting) >= _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        if self._writer is None:
            schema = self._waiting[0].schema
            # Dictionaries and statistics of pixels or features would only cost time.
            described = [name for name in schema.names if name not in self._plain_columns]
            self._writer = pq.ParquetWriter(
                self._open_file(),
                schema,
                use_dictionary=described,
                write_statistics=described,
                write_page_checksum=True,
            )
        group = pa.concat_tables(self._waiting)
        self._waiting = []
        self._writer.write_table(group, row_group_size=len(group))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class ParquetWriter(Writer):
    """Parquet files with a row for each input that did not fail.

    A row has the input's name, the pipeline's outputs, and what else the input's row or sample has.
    """

    def __init__(self, batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> None:
        super().__init__(batches, folder, saving, columns)
        self.batches_per_unit = ceil_div(saving.shard_size or 1, batches.size)
        self._array_types = {index: np.dtype(dtype) for index, dtype, _ in columns.arrays}
        names = {index: batches.names[index] for index in self._array_types} | dict(columns.numbers)
        self._carrier = carrier_for(batches)
        self._names = self._carrier.output_names(dict(sorted(names.items())))
        self._input_column = _INPUT
        while self._input_column in (*self._names.values(), *self._carrier.types):
            self._input_column = f"_{self._input_column}"

    def paths(self, unit: int) -> list[str]:
        return [f"shard-{unit:06}.parquet"]

    @property
    def form(self) -> object:
        arrays = [(dtype, len(shape)) for _, dtype, shape in self.columns.arrays]
        return arrays, self._names, str(self._carrier.schema(self._names.values()))

    def carried(self, index: int) -> dict[str, Member]:
        return self._carrier.members(index)

    def encoders(self, batch: Computed) -> SetUp[list[Callable[[int], Content]]]:
        """With a quality, only the first array becomes JPEG, which a mask would not survive."""
        if not self.saving.quality:
            return []
        first = batch.outputs[self.columns.arrays[0][0]]
        return [(yield from encoder(first, self.saving, None, self.batches.resources.memory))]

    def write(self, unit: int) -> SetUp[Record]:
        (path,) = self.paths(unit)
        rows: list[Row] = []
        with contextlib.ExitStack() as stack:

            def open_file() -> IO[bytes]:
                file = stack.enter_context(self.folder.writing(path))
                stack.callback(shard.close)
                return file

            shard = _Shard(open_file, [self._names[index] for index in self._array_types])
            for number in self.batch_numbers(unit):
                rows += yield from self._append(shard, path, number)
            yield from call_on_pool(shard.flush)
        files = {path: (self.folder.root / path).stat().st_size} if shard.rows else {}
        return {"files": files, "rows": rows}

    def _append(self, shard: _Shard, path: str, number: int) -> SetUp[list[Row]]:
        batch = yield from self.batches.compute(number)
        jpegs = yield from self._jpegs(batch)
        carried = yield from self._carrier.read(batch, self._names.values())
        kept = [member for member in batch.members if member not in batch.errors]
        places = {member: f"{path}:{shard.rows + row}" for row, member in enumerate(kept)}

        def append() -> None:
            names = [self.batches.dataset.full_name(batch.indices[one]) for one in batch.members]
            columns = {self._input_column: pa.array(map(without_surrogates, names), pa.string())}
            for index, name in self._names.items():
                columns[name] = jpegs[index] if index in jpegs else self._column(batch, index)
            table = pa.table(columns | carried, metadata=self._metadata(jpegs))
            if len(kept) < len(table):
                table = table.filter(np.isin(batch.members, kept))
            shard.append(table)

        if kept:
            yield from call_on_pool(append)
        return self._rows(batch, places.__getitem__)

    def _jpegs(self, batch: Computed) -> SetUp[dict[int, pa.Array]]:
        """By its index, the output that is stored as JPEG files, if one is."""
        if not (self.saving.quality and batch.members):
            return {}
        (encode,) = yield from self.encoders(batch)
        files = yield from self._each(batch, lambda row: b"".join(encode(row)), serial=True)
        cells = [{"bytes": files.get(row), "path": None} for row in range(len(batch.members))]
        return {self.columns.arrays[0][0]: pa.array(cells, _EMBEDDED_FILE)}

    def _column(self, batch: Computed, index: int) -> pa.Array:
        output = batch.outputs[index].batch
        if output.is_text:
            return pa.array(map(without_surrogates, output.texts()), pa.string())
        if index not in self._array_types:
            self._require_single_numbers(batch, index)
            return pa.array(output.flat())
        if output.dtype != self._array_types[index]:
            raise ValueError(
                f"--format parquet needs one type for {self._names[index]}, but got "
                f"{self._array_types[index]} and {output.dtype}"
            )
        return _nested_lists(output)

    def _require_single_numbers(self, batch: Computed, index: int) -> None:
        """A column of numbers got its type from the first batch, and has no room for a list."""
        for member, size in zip(batch.members, batch.outputs[index].batch.sizes, strict=True):
            if size != 1:
                raise ValueError(
                    f"--format parquet needs one number for {self._names[index]}, as the first "
                    f"batch had, but {self.batches.dataset.locate(batch.indices[member])} gives "
                    f"{size}; use a larger --batch-size, or give that output a second axis"
                )

    def _metadata(self, jpegs: dict[int, pa.Array]) -> dict[str, str]:
        """What makes Hugging Face's `datasets` decode images, and know classes by name."""
        features: dict[str, Any] = self._carrier.features(self._names.values())
        features |= {self._names[index]: {"_type": "Image"} for index in jpegs}
        return {"huggingface": json.dumps({"info": {"features": features}})} if features else {}
