"""EXIF orientations: 1 to 4 mirror the stored image, and 5 to 8 then swap its axes too."""

from dalilite._engine.batches.arrays import Array

Window = tuple[int, int, int, int]
"""Top, left, height and width."""

ROWS_REVERSED = (3, 4, 6, 7)
COLUMNS_REVERSED = (2, 3, 7, 8)
FIRST_TRANSPOSED = 5


def valid_orientation(value: object) -> int:
    """The orientation that a tag's value stands for: 1 if it makes no sense."""
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def upright(pixels: Array, orientation: int) -> Array:
    """A view of stored pixels, turned as they are meant to be seen."""
    pixels = pixels[::-1] if orientation in ROWS_REVERSED else pixels
    pixels = pixels[:, ::-1] if orientation in COLUMNS_REVERSED else pixels
    return pixels.swapaxes(0, 1) if orientation >= FIRST_TRANSPOSED else pixels


def as_stored(window: Window, orientation: int, full_height: int, full_width: int) -> Window:
    """Where a window of the upright image lies in the stored one, whose size is given."""
    top, left, height, width = window
    if orientation >= FIRST_TRANSPOSED:
        top, left, height, width = left, top, width, height
    if orientation in ROWS_REVERSED:
        top = full_height - top - height
    if orientation in COLUMNS_REVERSED:
        left = full_width - left - width
    return top, left, height, width
