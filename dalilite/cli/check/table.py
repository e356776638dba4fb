"""The report on a table."""

import functools

import numpy as np

from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.sampling.options import Sampling
from dalilite.cli.check.files import class_counts
from dalilite.cli.check.survey import Report, Survey, format_name, other_sizes
from dalilite.operators.decoders.formats import AUDIO_FORMATS
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.listing import AUDIO_FILTERS, IMAGE_FILTERS, matcher
from dalilite.operators.readers.io.storage import Storage
from dalilite.operators.readers.table.as_files import Guess
from dalilite.operators.readers.table.cells import Content, Mark
from dalilite.operators.readers.table.columns import Column
from dalilite.operators.readers.table.dataset import Table
from dalilite.operators.readers.table.reader import reader_of

_CELLS_TO_JUDGE = 16
_has_audio_suffix = matcher(AUDIO_FILTERS, False)


def _formats(table: Table, column: Column) -> set[str]:
    """Those of a column's first files, as far as they are known. A path counts by its suffix."""
    indices = np.arange(min(len(table), _CELLS_TO_JUDGE))
    cells, marks = table.fetcher.cells_now(column, indices)
    formats = set()
    for row in indices.tolist():
        if marks is None or marks[row] == Mark.NONE:
            formats.add(format_name(cells[row]))
        elif marks[row] == Mark.PATH:
            formats.add("WAV" if _has_audio_suffix(cells[row].tobytes().strip()) else "JPEG")
    return formats - {"other"}


def _bad_cells(table: Table, column: Column) -> Report:
    """How many a column has, and where the first is; or why it cannot be read."""
    try:
        kind = table.kinds[column]
    except (TypeError, ValueError) as error:
        return {"error": str(error)}
    is_number = kind.content is Content.NUMBERS
    axes = f" with {kind.ndim} {'axis' if kind.ndim == 1 else 'axes'}" if kind.ndim else ""
    report: Report = {"type": f"{kind.dtype}{axes}" if is_number else kind.content.name.lower()}
    if kind.content is Content.FILES:
        return report
    parts = [
        np.zeros(len(cells), np.bool_) if marks is None else marks >= Mark.NULL
        for cells, marks in table.in_parts(column)
    ]
    if len(bad := np.flatnonzero(np.concatenate(parts))):
        report |= {"bad_cells": len(bad), "first_bad_cell": table.locate(int(bad[0]))}
    return report


def report_on_table(data: Input, threads: int | None) -> Report:
    """Decode the files in every column of those, and count the other columns' bad cells."""
    guess = Guess(data.shards, data.choices)
    file_columns = guess.file_columns(matcher(IMAGE_FILTERS + AUDIO_FILTERS, False))
    chosen = guess.chosen(**guess.roles(file_columns))
    table = Table(guess.shards, chosen, data.choices.root, None, Storage(None), Sampling())
    table.label_by(next((one for one in chosen if one.name == guess.label_column()), None))

    def read(place: int) -> DataNode:
        return reader_of(lambda: table, len(chosen), Sampling())[place]

    columns = {column.name: _bad_cells(table, column) for column in chosen}
    surveys = []
    shard_errors = table.shards.damaged.items()
    unreadable = [{"file": table.shards.name(shard), "error": why} for shard, why in shard_errors]
    for place, column in enumerate(chosen):
        if column.name not in file_columns:
            continue
        formats = _formats(table, column)
        if formats or data.choices.column:
            surveys.append(survey := Survey(functools.partial(read, place), threads))
            is_audio = bool(formats & AUDIO_FORMATS.keys())
            columns[column.name] |= survey.run(np.full(len(table), is_audio))
            found = survey.unreadable(table.locate)
            unreadable += [
                one | {"column": column.name}
                for one in found
                if one not in unreadable[: len(shard_errors)]
            ]
    return {
        "rows": len(table) - len(shard_errors),
        "classes": class_counts(table),
        "columns": columns,
        "other_sizes": list(map(table.locate, other_sizes(surveys))),
        "duplicates": surveys[0].duplicates(table.locate) if surveys else [],
        "unreadable": unreadable,
    }
