"""Stands where DALI's dynamic mode would be, to say what to use instead."""

raise ImportError("dalilite has no experimental.dynamic: call fn.* on arrays to run it at once")
