"""Reading local files."""

from dalilite.operators.readers.file import read as read
