"""What the jobs of all algorithms that go over tiles of the target have in common."""

from ..kernels.tiles import TILING_FIELD
from .filters import FILTER_FIELDS
from .source import SOURCE_FIELDS
from .target import TARGET_FIELDS

CONVOLUTION_FIELDS = [*TARGET_FIELDS, *SOURCE_FIELDS, *FILTER_FIELDS, ("tiling", TILING_FIELD)]
"""The first fields of such a job. A chain of layers sets them without knowing the algorithm."""
