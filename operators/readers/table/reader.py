"""The operator `fn.readers.table`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.outputs.steps import nested
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..io.file_list import PathName
from ..io.storage import Options, Storage
from ..io.table_formats import require_pyarrow


@operator(family="fn.readers", locating=["source", "storage_options"])
def table(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    files: Sequence[str] = (),
    file_root: PathName | None = None,
    categories: Mapping[str, Any] | Sequence[str] = (),
    where: Any = None,
    storage_options: Options = None,
    sampling: Sampling,
) -> dict[str, Any]:
    """Read the rows of a table. This needs the extra ``dalilite[tables]``.

    Numbers and lists of numbers become arrays, and strings text. Binary columns and Hugging Face's
    ``{bytes, path}`` give a file's bytes. Only the columns that the pipeline uses are read, and a
    null or an empty cell in one of those is a bad sample.

    Args:
        source: Parquet, Arrow, CSV, TSV or JSON Lines, by a path, a URL, a pattern or a list of
            those; or a DataFrame, an Arrow table or a Hugging Face dataset.
        columns: The columns to give, besides `files` and `categories`; by default, all.
        files: Columns of paths. They give those files' bytes.
        file_root: The folder or the URL that paths are relative to; by default, the table's.
        categories: Columns to number, as int64, in the sorted order of all their values, whatever
            `where` keeps. Or a dict that gives each such column its names, in order.
        where: Which rows to read, such as ``pyarrow.compute.field("split") == "train"``.
        storage_options: For URLs, fsspec's options.

    Returns:
        A node for each column, by its name. A struct gives a dict of its own.
    """
    require_pyarrow("fn.readers.table")
    from .columns import chosen_columns
    from .dataset import Table
    from .source import Source

    opener = Source(source, storage_options)
    chosen = chosen_columns(opener.first_schema(), columns, files, categories, opener.name)

    def listed() -> Table:
        found = Table(opener.shards(), chosen, file_root, where, Storage(storage_options), sampling)
        found.require_distinct_categories("give all names, as in categories={column: names}")
        return found

    return nested([column.path for column in chosen], reader_of(listed, len(chosen), sampling))


def reader_of(listed: Callable[[], Dataset], count: int, sampling: Sampling) -> list[DataNode]:
    """Record the stage that reads a table of `count` columns."""
    return Node(_set_up, num_outputs=count, reader=(listed, sampling)).outputs()


def _set_up(context: OpContext) -> SetUp[list[Batch | Unread | None]]:
    outputs = yield from context.state.read_columns(context)
    return [outputs.get(column) for column in context.state.columns]
