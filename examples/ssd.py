"""SSD300's training pipeline, on data in COCO's format."""

import argparse
import itertools
import math

from dalilite import fn, pipeline_def, types

MEAN = [0.485 * 255, 0.456 * 255, 0.406 * 255]
STD = [0.229 * 255, 0.224 * 255, 0.225 * 255]


def default_boxes():
    """The 8,732 anchors, as left, top, right and bottom, end to end."""
    cells, steps = [38, 19, 10, 5, 3, 1], [8, 16, 32, 64, 100, 300]
    sides, ratios = [21, 45, 99, 153, 207, 261, 315], [[2], [2, 3], [2, 3], [2, 3], [2], [2]]
    boxes = []
    for level, (count, step) in enumerate(zip(cells, steps, strict=True)):
        side, larger = sides[level], math.sqrt(sides[level] * sides[level + 1])
        sizes = [(side, side), (larger, larger)]
        for root in map(math.sqrt, ratios[level]):
            sizes += [(side * root, side / root), (side / root, side * root)]
        for (width, height), row, column in itertools.product(sizes, range(count), range(count)):
            x, y = (column + 0.5) * step, (row + 0.5) * step
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            boxes += [min(max(corner / 300, 0.0), 1.0) for corner in corners]
    return boxes


@pipeline_def
def ssd(folder, annotations):
    files, boxes, labels = fn.readers.coco(
        file_root=folder,
        annotations_file=annotations,
        skip_empty=True,
        ratio=True,
        ltrb=True,
        shuffle_after_epoch=True,
        name="Reader",
    )
    begin, size, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        aspect_ratio=[0.5, 2.0],
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1.0],
        bbox_layout="xyXY",
        num_attempts=50,
    )
    images = fn.decoders.image_slice(files, begin, size)
    images = fn.resize(images, resize_x=300, resize_y=300)
    images = fn.hsv(
        images,
        dtype=types.FLOAT,
        hue=fn.random.uniform(range=[-0.5, 0.5]),
        saturation=fn.random.uniform(range=[0.5, 1.5]),
    )
    images = fn.brightness_contrast(
        images,
        dtype=types.UINT8,
        contrast_center=128,
        brightness=fn.random.uniform(range=[0.875, 1.125]),
        contrast=fn.random.uniform(range=[0.5, 1.5]),
    )
    mirror = fn.random.coin_flip()
    images = fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=mirror)
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=mirror)
    boxes, labels = fn.box_encoder(boxes, labels, criteria=0.5, anchors=default_boxes())
    return images, boxes, labels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the images")
    parser.add_argument("annotations", help="the JSON file")
    pipe = ssd(**vars(parser.parse_args()), batch_size=32, num_threads=2, device_id=None)
    print(*(batch.as_array().shape for batch in pipe.run()))
