"""The examples that run on either library, and made-up annotations and volumes for them."""

import importlib.util
import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def on_library(name, library, scratch):
    """An example's pipeline, with only its imports changed."""
    path = Path(scratch, f"{name}_on_{library.replace('.', '_')}.py")
    source = (EXAMPLES / f"{name}.py").read_text()
    path.write_text(re.sub("^from dalilite", f"from {library}", source, flags=re.M))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return getattr(module, name)


def annotate(folder, path):
    """Give each image seven random boxes, which is COCO's mean."""
    generator, images, objects = np.random.default_rng(0), [], []
    for number, file in enumerate(sorted(Path(folder).rglob("*.[jJ]*[gG]"))):
        width, height = Image.open(file).size
        name = str(file.relative_to(folder))
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for box in generator.uniform([0, 0, 0.05, 0.05], 0.49, (7, 4)) * ([width, height] * 2):
            objects.append(
                {"image_id": number, "category_id": 1, "bbox": box.tolist(), "iscrowd": 0}
            )
    content = {"images": images, "annotations": objects, "categories": [{"id": 1}]}
    Path(path).write_text(json.dumps(content))
    return str(path)


def write_volumes(folder, shape, count=4, channels=4):
    """Noise, with three balls of their own label and brightness in each."""
    generator, places = np.random.default_rng(0), np.indices(shape, sparse=True)
    for number in range(count):
        label = np.zeros(shape, np.uint8)
        for value, centre in enumerate(generator.uniform(0.2, 0.8, (3, 3)) * shape, 1):
            distance = sum((axis - at) ** 2 for axis, at in zip(places, centre, strict=True))
            label[distance < (shape[0] / 8) ** 2] = value
        image = generator.standard_normal((channels, *shape), np.float32) / 10 + label
        np.save(Path(folder, f"{number}_x.npy"), image)
        np.save(Path(folder, f"{number}_y.npy"), label[None])
    return str(folder)
