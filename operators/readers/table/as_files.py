"""A table as the command line's INPUT: one column of files, and perhaps one of labels."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..io.listing import Matcher
from ..io.members import NO_LABEL
from ..io.storage import Storage
from ..io.table_formats import TableChoices
from .cells import Content
from .columns import Column, chosen_columns, values_of
from .dataset import Table
from .kinds import Kinds
from .source import Source

_CELLS_TO_JUDGE = 16
_USUAL_NAMES = {"image": b"a.jpg", "audio": b"a.wav"}
"""Among several columns of files, the one to take if such a file is wanted."""
_NEMO_SEGMENT = {"audio_filepath", "offset"}
"""The columns with which a NeMo manifest names a part of a file."""


class Guess:
    """What a table's columns are likely for."""

    def __init__(self, paths: Sequence[str], choices: TableChoices) -> None:
        self.shards = shards = Source(paths, None).shards()
        self._first = shards.first_sound()
        self._choices = choices
        self.is_label_chosen = choices.label is not None
        self.columns = self.chosen(files=(), categories=())
        kinds = Kinds(shards)
        self._kinds = {one.name: kinds[one] for one in self.columns if kinds.can_read(one)}

    def chosen(self, files: Sequence[str], categories: Sequence[str]) -> list[Column]:
        """All columns, with these roles."""
        schema = self.shards.schemas[self._first]
        return chosen_columns(schema, None, files, categories, self.shards.name(self._first))

    def _with(self, content: Content) -> list[str]:
        return [name for name, kind in self._kinds.items() if kind.content is content]

    def is_embedded(self, name: str) -> bool:
        """Whether a column holds files, and not their paths."""
        return name in self._with(Content.FILES)

    def first_paths(self, name: str) -> list[bytes]:
        """The paths in a few of the first cells of a column of text."""
        column = next(one for one in self.columns if one.name == name)
        chunks = (chunk for chunk in self.shards.chunks(self._first, column.top) if len(chunk))
        values = values_of(column, next(chunks, pa.nulls(0))).drop_null()[:_CELLS_TO_JUDGE]
        return [os.fsencode(str(path).strip()) for path in values.to_pylist()]

    def file_columns(self, wanted: Matcher) -> list[str]:
        """The columns that hold files; or else those whose first cells mostly name wanted files."""
        if self._choices.column is not None:
            return [self._choices.column]
        texts = ((name, self.first_paths(name)) for name in self._with(Content.TEXT))
        return self._with(Content.FILES) or [
            name for name, paths in texts if 2 * sum(map(bool, map(wanted, paths))) > len(paths)
        ]

    def file_column(self, wanted: Matcher) -> str:
        """The column to process."""
        if self._choices.column is None and _NEMO_SEGMENT.issubset(self._kinds):
            raise ValueError(
                f"{self.shards.name(0)} has offsets, so its rows are segments of recordings: read "
                "them with fn.readers.nemo_asr in a function of your own, or take the whole files "
                "with --column audio_filepath"
            )
        names = self.file_columns(wanted)
        usual = [name for name in names if name in _USUAL_NAMES and wanted(_USUAL_NAMES[name])]
        if len(names) != 1 and len(usual) != 1:
            found = f"several, {names}" if names else f"none among {list(self._kinds)!r:.300}"
            raise ValueError(
                f"expected one column of files or of their paths in {self.shards.name(0)}, found "
                f"{found}; choose one with --column"
            )
        return (usual or names)[0]

    def label_column(self) -> str | None:
        """A ``ClassLabel``, or else the column ``label``, if it has whole numbers or text."""
        if self._choices.label is not None:
            return self._choices.label
        fitting = [
            name
            for name, kind in self._kinds.items()
            if kind.is_whole_number or kind.content is Content.TEXT
        ]
        stored = (one.name for one in self.columns if one.stored_names and one.name in fitting)
        return next(stored, "label" if "label" in fitting else None)

    def roles(self, file_columns: Sequence[str]) -> dict[str, list[str]]:
        """The reader's `files` and `categories`. A label that is a whole number stays as it is."""
        label = self.label_column()
        is_number = label in self._kinds and self._kinds[label].is_whole_number
        return {
            "files": [name for name in file_columns if not self.is_embedded(name)],
            "categories": [] if label is None or is_number else [label],
        }


class TableFiles(Table):
    """What `fn.readers.file` lists for a table.

    Attributes:
        file_column: The column that it reads.
    """

    def __init__(self, guess: Guess, name: str, root: str | None, sampling: Sampling) -> None:
        columns = guess.chosen(**guess.roles([name]))
        super().__init__(guess.shards, columns, root, None, Storage(None), sampling)
        by_name = {column.name: column for column in columns}
        label = guess.label_column()
        if name not in by_name or (label is not None and label not in by_name):
            raise ValueError("expected --column and --label to name a single field of a struct")
        if not guess.is_label_chosen:
            self.require_distinct_categories(f"say so with --label {label}")
        self.file_column = by_name[name]
        self.label_by(None if label is None else by_name[label])
        if self.label_column is not None and self.kinds[self.label_column].ndim:
            raise ValueError(f"expected one label in each row of {self.label_column}")

    def used_columns(self, is_used: Sequence[bool]) -> list[Column]:
        outputs = zip([self.file_column, self.label_column], is_used, strict=True)
        return [column for column, used in outputs if used and column is not None]

    def read_labelled(self, context: OpContext) -> SetUp[tuple[Batch | Unread | None, Batch]]:
        """The outputs of `fn.readers.file`."""
        outputs = yield from self.read_columns(context)
        read = outputs.get(self.label_column) if self.label_column else None
        labels = read.flat() if isinstance(read, Batch) else np.full(len(context), NO_LABEL)
        narrow = labels.astype(np.int32)
        too_large = np.flatnonzero(narrow != labels).tolist()
        context.reject(
            {row: ValueError(f"the label {labels[row]} is no int32") for row in too_large}
        )
        return outputs.get(self.file_column), Batch.of(narrow[:, None])
