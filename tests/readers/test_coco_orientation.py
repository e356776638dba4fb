"""COCO images whose EXIF data turns them, and annotations that were drawn either way."""

import json

import numpy as np
import pytest

from dalilite import fn
from tests.helpers.archives import read_epoch
from tests.helpers.support import encode, oriented, pillow_pixels, upright_pixels


def write_dataset(folder, format, orientation, is_drawn_upright):
    """A white object on black. Returns the pixels that the labelling tool showed."""
    pixels = np.zeros((40, 96, 3), np.uint8)
    pixels[8:16, 64:88] = 255
    content = encode(pixels, format, exif=oriented(orientation))
    (folder / "a.img").write_bytes(content)
    seen = upright_pixels(content) if is_drawn_upright else pillow_pixels(content)
    ys, xs = (axis.tolist() for axis in np.nonzero(seen[..., 0] > 127))
    left, top, right, bottom = min(xs), min(ys), max(xs) + 1, max(ys) + 1
    image = {"id": 1, "file_name": "a.img", "height": seen.shape[0], "width": seen.shape[1]}
    drawn = {"image_id": 1, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}
    drawn["segmentation"] = [[left, top, right, top, right, bottom, left, bottom]]
    content = {"images": [image], "annotations": [drawn], "categories": [{"id": 1}]}
    (folder / "a.json").write_text(json.dumps(content))
    return seen


@pytest.mark.parametrize("cache", [None, "1MB"])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("orientation", "is_drawn_upright"),
    [(3, True), (5, False), (6, False), (6, True), (7, False), (8, False), (8, True)],
)
def test_an_image_lies_under_its_mask(tmp_path, orientation, is_drawn_upright, format, cache):
    seen = write_dataset(tmp_path, format, orientation, is_drawn_upright)

    def graph():
        options = {"annotations_file": tmp_path / "a.json", "pixelwise_masks": True}
        files, _, _, masks = fn.readers.coco(file_root=tmp_path, **options)
        return fn.decoders.image(files), fn.peek_image_shape(files), masks

    (image,), (shape,), (mask,) = read_epoch(graph, cache=cache)
    np.testing.assert_array_equal(image, seen)
    np.testing.assert_array_equal(mask[..., 0], seen[..., 0] > 127)
    assert tuple(shape) == seen.shape


def test_a_draft_of_an_annotated_image_is_refused(tmp_path):
    write_dataset(tmp_path, "JPEG", 1, is_drawn_upright=True)

    def graph():
        files, boxes, _ = fn.readers.coco(file_root=tmp_path, annotations_file=tmp_path / "a.json")
        return fn.decoders.image(files, draft_shorter=8), boxes

    with pytest.raises(ValueError, match="a draft would no longer fit the annotations"):
        read_epoch(graph)


def test_preprocessed_annotations_keep_the_sizes_for_that(tmp_path):
    seen = write_dataset(tmp_path, "JPEG", 6, is_drawn_upright=False)
    saving = {"annotations_file": tmp_path / "a.json", "save_preprocessed_annotations": True}
    saving["save_preprocessed_annotations_dir"] = tmp_path / "saved"
    for options in saving, {"preprocessed_annotations": tmp_path / "saved"}:
        reader = lambda options=options: fn.readers.coco(file_root=tmp_path, **options)  # noqa: E731
        ((image,),) = read_epoch(lambda reader=reader: fn.decoders.image(reader()[0]))
        np.testing.assert_array_equal(image, seen)
