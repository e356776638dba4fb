"""The operator `fn.readers.table`."""

from collections.abc import Mapping, Sequence
from typing import Any

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import Node
from dalilite._engine.outputs.steps import nested
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.sampler import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..io.file_list import PathName
from ..io.storage import Options, Storage


def require_pyarrow(purpose: str) -> None:
    """Raise ImportError unless the extra for tables is installed."""
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise ImportError(f"{purpose} needs the extra dalilite[tables]") from None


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
        return Table(opener.shards(), chosen, file_root, where, Storage(storage_options), sampling)

    nodes = Node(_set_up, num_outputs=len(chosen), reader=(listed, sampling)).outputs()
    return nested([column.path for column in chosen], nodes)


def _set_up(context: OpContext) -> SetUp[list[Batch | Unread | None]]:
    return (yield from context.state.read(context))
