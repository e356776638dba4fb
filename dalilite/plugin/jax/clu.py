"""Stands where DALI's peekable iterator would be, to say what to use instead."""

raise ImportError(
    "dalilite has no plugin.jax.clu: use plugin.jax.data_iterator, inside more_itertools.peekable "
    "if you need to peek"
)
