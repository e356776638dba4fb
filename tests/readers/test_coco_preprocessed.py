"""Preprocessed COCO annotations that cannot give what is asked of them."""

import json

import numpy as np
import pytest

from dalilite import fn
from tests.helpers.archives import read_epoch
from tests.helpers.coco import write_coco


def read(folder, **options):
    return read_epoch(lambda: fn.readers.coco(file_root=folder, **options))


def preprocess(annotations, **options):
    saved = annotations.with_name("saved")
    saving = {"save_preprocessed_annotations": True, "save_preprocessed_annotations_dir": saved}
    read(annotations.parent, annotations_file=annotations, **saving, **options)
    return saved


def test_ids_beyond_32_bits_never_come_back_wrapped(tmp_path):
    annotations = write_coco(tmp_path, count=1)
    content = json.loads(annotations.read_text())
    content["images"][0]["id"] = 2**32 + 7
    annotations.write_text(json.dumps(content))
    saved = preprocess(annotations)
    with pytest.raises(FileNotFoundError, match="original_ids"):
        read(tmp_path, preprocessed_annotations=saved, image_ids=True)


def test_no_mask_is_painted_at_a_negative_size(tmp_path):
    saved = preprocess(write_coco(tmp_path, crowds=1), pixelwise_masks=True)
    for name in "heights.dat", "widths.dat":
        table = np.fromfile(saved / name, "<i4")
        table[1:] *= -1
        table.tofile(saved / name)
    with pytest.raises(ValueError, match=r"pixels, got a size of \[-30, -50\]"):
        read(tmp_path, preprocessed_annotations=saved, pixelwise_masks=True)


def test_saving_again_leaves_no_masks_of_the_annotations_before(tmp_path):
    annotations = write_coco(tmp_path, crowds=1)
    preprocess(annotations, pixelwise_masks=True)
    saved = preprocess(annotations)
    with pytest.raises(FileNotFoundError, match="polygons_count"):
        read(tmp_path, preprocessed_annotations=saved, pixelwise_masks=True)
