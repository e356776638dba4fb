"""The translations of timm's transforms. Importing this enters them."""

from . import geometry

__all__ = ["geometry"]
