"""`fn.readers.coco`."""

from .reader import coco

__all__ = ["coco"]
