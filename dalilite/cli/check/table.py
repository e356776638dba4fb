"""The report on a table."""

import functools

import numpy as np

from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.sampling.options import Sampling
from dalilite.cli.check.files import class_counts
from dalilite.cli.check.media import Medium, checked_filters, medium_by_content, medium_by_suffix
from dalilite.cli.check.statistics import Report
from dalilite.cli.check.survey import Survey, other_sizes
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.listing import matcher
from dalilite.operators.readers.io.storage import Storage
from dalilite.operators.readers.table.as_files import Guess
from dalilite.operators.readers.table.cells import Content, Mark
from dalilite.operators.readers.table.columns import Column
from dalilite.operators.readers.table.dataset import Table
from dalilite.operators.readers.table.reader import reader_of

_CELLS_TO_JUDGE = 16
_MOST_CELLS_AT_ONCE = 1024


def _media(table: Table, column: Column) -> set[Medium]:
    """The media that a column's first files are known to be. A path counts by its suffix."""
    media: set[Medium | None] = set()
    start = 0
    while not media and start < len(table):  # The first cells may all be empty.
        stop = min(2 * start + _CELLS_TO_JUDGE, start + _MOST_CELLS_AT_ONCE, len(table))
        cells, marks = table.fetcher.cells_now(column, np.arange(start, stop))
        for row in range(stop - start):
            if marks is None or marks[row] == Mark.NONE:
                media.add(medium_by_content(cells[row]))
            elif marks[row] == Mark.PATH:
                media.add(medium_by_suffix(cells[row].tobytes().strip()))
        start = stop
    return {medium for medium in media if medium is not None}


def _bad_cells(table: Table, column: Column) -> Report:
    """A column's type, its number of bad cells and the first of them; or why it cannot be read."""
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
    """Decode every column of files, and count the other columns' bad cells."""
    guess = Guess(data.shards, data.choices)
    file_columns = guess.file_columns(matcher(checked_filters(), False))
    chosen = guess.chosen(**guess.roles(file_columns))
    table = Table(guess.shards, chosen, data.choices.root, None, Storage(None), Sampling())
    table.label_by(next((one for one in chosen if one.name == guess.label_column()), None))

    def read(place: int) -> DataNode:
        return reader_of(lambda: table, len(chosen), Sampling())[place]

    columns = {column.name: _bad_cells(table, column) for column in chosen}
    surveys = []
    shard_errors = table.shards.damaged.items()
    bad_shards = [{"file": table.shards.name(shard), "error": why} for shard, why in shard_errors]
    bad_files = []
    for place, column in enumerate(chosen):
        if column.name not in file_columns:
            continue
        media = _media(table, column)
        if media or data.choices.column:
            survey = Survey(functools.partial(read, place), threads)
            surveys.append(survey)
            medium = max(media, default=Medium.IMAGE)
            columns[column.name] |= survey.run(np.full(len(table), medium))
            found = survey.unreadable(table.locate)
            bad_files += [one | {"column": column.name} for one in found if one not in bad_shards]
    return {
        "rows": len(table) - len(shard_errors),  # A damaged shard stands as one row.
        "classes": class_counts(table),
        "columns": columns,
        "other_sizes": list(map(table.locate, other_sizes(surveys))),
        "duplicates": surveys[0].duplicates(table.locate) if surveys else [],
        "unreadable": bad_shards + bad_files,
    }
