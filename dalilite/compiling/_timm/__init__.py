"""The translations of timm's transforms. Importing this enters them."""

from . import erasing, geometry, naflex, policies

__all__ = ["erasing", "geometry", "naflex", "policies"]
