"""`fn.readers.table`. Only `reader` can be imported without PyArrow."""

from .reader import table

__all__ = ["table"]
