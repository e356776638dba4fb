"""Storing the batches of one unit of work: as files, in a shard, or in one large array."""

from dalilite.cli.batches import Batches
from dalilite.cli.folder import Folder
from dalilite.cli.options import Format, Saving
from dalilite.cli.writers.base import Columns, Writer
from dalilite.cli.writers.files import FileWriter
from dalilite.cli.writers.memmap import MemmapWriter
from dalilite.cli.writers.shards import ShardWriter
from dalilite.operators.readers.io.table_formats import require_pyarrow

__all__ = ["Columns", "Writer", "writer_for"]

_WRITERS: dict[Format, type[Writer]] = {Format.WEBDATASET: ShardWriter, Format.MEMMAP: MemmapWriter}


def writer_for(batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> Writer:
    """The writer of a format."""
    kind = _WRITERS.get(saving.format, FileWriter)
    if saving.format is Format.PARQUET:
        require_pyarrow("--format parquet")
        from dalilite.cli.writers.parquet import ParquetWriter

        kind = ParquetWriter
    writer = kind(batches, folder, saving, columns)
    batches.expect_units_of(writer.batches_per_unit * batches.size)
    return writer
