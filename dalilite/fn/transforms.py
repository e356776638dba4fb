"""Operators that make affine matrices."""

from dalilite.operators.geometry.transforms import combine as combine
from dalilite.operators.geometry.transforms import crop as crop
from dalilite.operators.geometry.transforms import rotation as rotation
from dalilite.operators.geometry.transforms import scale as scale
from dalilite.operators.geometry.transforms import shear as shear
from dalilite.operators.geometry.transforms import translation as translation
