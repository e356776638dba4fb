"""Readers that DALI calls experimental."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "readers.fits": ["fits"],
        "readers.video": ["experimental_video as video"],
    },
)
