"""DALI's class API: ``ops.Resize(size=[8, 8])(images)`` is ``fn.resize(images, size=[8, 8])``."""

import sys as _sys

from dalilite.ops import _classes
from dalilite.ops._classes import Compose

__all__ = ["Compose"]
__all__ += _classes.install_all(_sys.modules[__name__])
