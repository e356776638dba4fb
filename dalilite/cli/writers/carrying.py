"""What ``--format parquet`` carries along: a table's columns, or a tar sample's other files."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite.cli.batches import Batches, Computed
from dalilite.operators.readers.io.members import LABEL_SUFFIX
from dalilite.operators.readers.io.tar import Member
from dalilite.operators.readers.io.tar_archives import TarArchives
from dalilite.operators.readers.table.as_files import TableFiles
from dalilite.operators.readers.table.cells import Content
from dalilite.operators.readers.table.columns import Role, stored_features
from dalilite.operators.readers.table.dataset import Table

_TEXT_SUFFIXES = "txt", "json", LABEL_SUFFIX


class Carrier:
    """For an input that has nothing to carry. An output takes the place of a column of its name.

    Attributes:
        types: Arrow's type of each column that can be carried.
    """

    def __init__(self) -> None:
        self.types: dict[str, pa.DataType] = {}

    def output_names(self, names: Mapping[int, str | None]) -> dict[int, str]:
        """The column of each output that is written, given the names that the pipeline has."""
        columns: dict[int, str] = {}
        for index, name in names.items():
            is_free = name is not None and name not in columns.values()
            columns[index] = str(name) if is_free else f"output{index or ''}"
        return columns

    def schema(self, taken: Collection[str]) -> dict[str, pa.DataType]:
        """The columns that are carried, beside outputs of some names."""
        return {name: kind for name, kind in self.types.items() if name not in taken}

    def features(self, taken: Collection[str]) -> dict[str, Any]:
        """Hugging Face's description of the carried columns, as far as there is one."""
        return {}

    def members(self, index: int) -> dict[str, Member]:
        """The files that come along from an input's archive, by column."""
        return {}

    def read(self, batch: Computed, taken: Collection[str]) -> SetUp[dict[str, pa.Array]]:
        """The carried columns, for a batch's rows. One that cannot be read joins its `errors`."""
        yield from ()
        return {}


class _TableCarrier(Carrier):
    """All columns, but for the embedded files that the pipeline reads."""

    def __init__(self, table: Table, is_used: list[bool], labels: list[int]) -> None:
        self._table = table
        self._label_outputs = labels
        self._replaced = [
            column.top
            for column in table.used_columns(is_used)
            if table.kinds[column].content is Content.FILES
            and column.role is Role.VALUES
            and len(column.path) == 1
        ]
        self.types = {}
        for top in dict.fromkeys(column.top for column in table.columns):
            if top not in self._replaced:
                self.types[top] = table.kinds.common_type(top)

    def output_names(self, names: Mapping[int, str | None]) -> dict[int, str]:
        names = dict(names)
        # An unnamed first output takes over the column of the files that it was made from.
        has_one_source = len(self._replaced) == 1
        if has_one_source and names[0] is None and self._replaced[0] not in names.values():
            names[0] = self._replaced[0]
        table = self._table
        if isinstance(table, TableFiles) and (table.label_column is None or "label" in self.types):
            # The reader's labels say nothing that the table's own column does not.
            needless = set(self._label_outputs) - {0}  # The first output is always written.
            names = {index: name for index, name in names.items() if index not in needless}
        return super().output_names(names)

    def features(self, taken: Collection[str]) -> dict[str, Any]:
        shards = self._table.shards
        stored = stored_features(shards.schemas[shards.first_sound()])
        return {name: stored[name] for name in self.schema(taken) if name in stored}

    def read(self, batch: Computed, taken: Collection[str]) -> SetUp[dict[str, pa.Array]]:
        if not batch.members:
            return {}
        indices = np.array(batch.indices)[batch.members]
        columns, errors = yield from self._table.stored_values(indices, self.schema(taken))
        batch.errors.update({batch.members[row]: error for row, error in errors.items()})
        return columns


class _ArchiveCarrier(Carrier):
    """A column for each suffix that any sample's other files have."""

    def __init__(self, archives: TarArchives) -> None:
        self._archives = archives
        suffixes = {suffix for index in range(len(archives)) for suffix in self.members(index)}
        self.types = {
            suffix: pa.string() if suffix.endswith(_TEXT_SUFFIXES) else pa.binary()
            for suffix in sorted(suffixes)
        }

    def members(self, index: int) -> dict[str, Member]:
        return self._archives.companions(index)

    def read(self, batch: Computed, taken: Collection[str]) -> SetUp[dict[str, pa.Array]]:
        types = self.schema(taken)

        def cells(row: int) -> dict[str, bytes | str]:
            index = batch.indices[batch.members[row]]
            members = ((name, one) for name, one in self.members(index).items() if name in types)
            files = {name: self._archives.read_companion(index, one) for name, one in members}
            return {
                name: content.decode() if types[name] == pa.string() else content
                for name, content in files.items()
            }

        work = PythonWork(cells, np.zeros(len(batch.members)), serial=True)
        yield work
        for row, error in work.errors.items():
            if not isinstance(error, FileNotFoundError | UnicodeDecodeError):
                raise error
            batch.errors[batch.members[row]] = f"cannot carry its other files along: {error}"
        rows = [work.results.get(row, {}) for row in range(len(batch.members))]
        return {
            name: pa.array([row.get(name) for row in rows], kind) for name, kind in types.items()
        }


def carrier_for(batches: Batches) -> Carrier:
    """The one for a pipeline's reader."""
    dataset = batches.dataset
    if isinstance(dataset, Table):
        labels = [index for index, is_label in enumerate(batches.are_labels) if is_label]
        return _TableCarrier(dataset, batches.reader_outputs_used, labels)
    return _ArchiveCarrier(dataset) if isinstance(dataset, TarArchives) else Carrier()
