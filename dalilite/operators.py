"""Makes a checkout's top-level ``operators/`` importable as ``dalilite.operators``.

Wheels hold that folder inside the package, and leave this file out.
"""

import sys
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from operators import *  # noqa: F403
else:
    _spec = util.spec_from_file_location(
        __name__, Path(__file__).resolve().parent.parent / "operators" / "__init__.py"
    )
    _package = sys.modules[__name__] = util.module_from_spec(_spec)
    _spec.loader.exec_module(_package)
