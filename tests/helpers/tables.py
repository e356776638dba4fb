"""Reading tables in tests."""

from dalilite import fn, pipeline_def

_PIPELINE_OPTIONS = "batch_size", "on_error", "cache", "num_threads"


def over(source, graph=lambda row: row, **options):
    """A pipeline that gives what `graph` makes of a table's row."""
    own = {name: options.pop(name) for name in _PIPELINE_OPTIONS if name in options}
    define = pipeline_def(**{"batch_size": 3, "seed": 1} | own)
    return define(lambda: graph(fn.readers.table(source, **options)))()


def values(batch):
    """Text as it is, and arrays as lists."""
    return (
        batch if isinstance(batch, list) else [batch.at(row).tolist() for row in range(len(batch))]
    )


def epoch(pipe):
    """Each output's values for one epoch, by its name."""
    columns = {}
    for step in pipe:
        for name, batch in step.items():
            columns.setdefault(name, []).extend(values(batch))
    return columns


def read(source, **options):
    return epoch(over(source, **options))
