"""Reading local files."""

from dalilite.operators.readers.file import read

__all__ = ["read"]
