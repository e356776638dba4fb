"""Reading local files."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "readers.file": ["read"],
    },
)
