"""The translations of timm's transforms. Importing this enters them."""

from . import erasing, geometry, policies

__all__ = ["erasing", "geometry", "policies"]
