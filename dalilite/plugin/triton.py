"""Stands where DALI's Triton plugin would be, to say what to use instead."""

raise ImportError(
    "dalilite has no plugin.triton, since it serializes no pipelines: call dalilite.compile's "
    "result from a model of Triton's Python backend"
)
