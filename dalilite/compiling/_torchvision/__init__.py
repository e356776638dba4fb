"""The translations of torchvision's transforms, v1 and v2. Importing this enters them."""

from . import colours, containers, conversions, detection, erasing, geometry, policies, warps

__all__ = [
    "colours",
    "containers",
    "conversions",
    "detection",
    "erasing",
    "geometry",
    "policies",
    "warps",
]
