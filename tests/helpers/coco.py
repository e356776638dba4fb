"""A small dataset in COCO's format."""

import json

import numpy as np

from tests.helpers.support import encode, picture


def _packed(lengths):
    text = ""
    for index, length in enumerate(lengths):
        value, more = length - (lengths[index - 2] if index > 2 else 0), True
        while more:
            low, value = value & 31, value >> 5
            more = value != (-1 if low & 16 else 0)
            text += chr(48 + low + 32 * more)
    return text


def write_coco(folder, crowds=0.2, packed=False, count=6):
    """Write images and their annotations, and return the path of those."""
    generator, images, annotations = np.random.default_rng(0), [], []
    for number in generator.permutation(count).tolist():
        height, width = 30 + number, 50 - number
        (folder / f"{number}.jpg").write_bytes(encode(picture(height, width, seed=number)))
        images.append(
            {"id": 3 * number, "file_name": f"{number}.jpg", "height": height, "width": width}
        )
        for category in generator.permutation([9, 2, 5, 4])[: number % 5].tolist():
            outlines = generator.uniform(-2, [width + 2, height + 2], (2, 5, 2)).round(2)
            shape = outlines[: 1 + category % 2].reshape(-1, 10).tolist()
            if is_crowd := generator.random() < crowds:
                edges = np.sort(generator.choice(height * width, 8, replace=False))
                lengths = np.diff([0, *edges, height * width]).tolist()
                shape = {"size": [height, width], "counts": _packed(lengths) if packed else lengths}
            box = generator.uniform([0, 0, 5, 5], [20, 10, 20, 20]).round(2).tolist()
            annotations.append(
                {"image_id": 3 * number, "category_id": category, "bbox": box}
                | {"iscrowd": int(is_crowd), "segmentation": shape}
            )
    categories = [{"id": number} for number in (5, 9, 2, 4)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder / "annotations.json"
