"""Many images as one picture."""

from PIL import Image

from dalilite.batch import Array

_COLUMNS, _GAP = 8, 4


def contact_sheet(images: Array) -> Image.Image:
    """Lay uint8 RGB images of shape (count, height, width, 3) out in a grid."""
    count, height, width, _ = images.shape
    across, down = width + _GAP, height + _GAP
    size = min(count, _COLUMNS) * across + _GAP, -(-count // _COLUMNS) * down + _GAP
    sheet = Image.new("RGB", size, "white")
    for index, image in enumerate(images):
        row, column = divmod(index, _COLUMNS)
        sheet.paste(Image.fromarray(image), (_GAP + column * across, _GAP + row * down))
    return sheet
