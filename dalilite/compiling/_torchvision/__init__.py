"""The translations of torchvision's transforms, v1 and v2. Importing this enters them."""

from . import containers, conversions, detection, erasing, geometry

__all__ = ["containers", "conversions", "detection", "erasing", "geometry"]
