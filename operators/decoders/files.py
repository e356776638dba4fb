"""What every decoder requires of its input."""

import numpy as np

from dalilite.batch import Batch


def require_files(content: Batch) -> None:
    """Raise unless each sample can be the bytes of a file."""
    if content.dtype != np.uint8 or content.ndim != 1:
        raise TypeError(
            f"expected the bytes of files, as uint8 with 1 axis, got {content.dtype} with "
            f"{content.ndim}"
        )
