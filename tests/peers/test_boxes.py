import itertools

import numpy as np
import nvidia.dali
import pytest

import dalilite
from tests.helpers.support import corners, noise, run, samples
from tests.peers.oracle import assert_alike, compare, compare_graph

BOXES = [corners(5), corners(0), corners(40, seed=1)]
SIZED = [np.hstack([one[:, :2], one[:, 2:] - one[:, :2]]) for one in BOXES]
LABELS = [np.arange(1, len(one) + 1, dtype=np.int32) for one in BOXES]


def both(graph, *inputs):
    return [list(map(samples, run(graph, *inputs, library=one))) for one in (dalilite, nvidia.dali)]


@pytest.mark.parametrize("ltrb", [False, True])
def test_flipping_and_pasting(ltrb):
    boxes, flips = BOXES if ltrb else SIZED, {"vertical": np.int32([1, 0, 0])}
    compare("bb_flip", boxes, steps=1, ltrb=ltrb, varying=flips)
    compare("bbox_paste", boxes, steps=1, ltrb=ltrb, ratio=2.5, paste_x=0.2, paste_y=1.0)


@pytest.mark.parametrize("angle", [10.0, -60.0, 135.5])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_size": True, "remove_threshold": 0.7},
        {"mode": "fixed", "bbox_layout": "xyWH"},
        {"mode": "halfway", "size": [70.0, 90.0], "shape_layout": "WH"},
        {"bbox_normalized": False, "keep_size": True, "remove_threshold": 0.0},
    ],
)
def test_bbox_rotate(angle, options):
    boxes = SIZED if "bbox_layout" in options else BOXES
    boxes = [one * 60 for one in boxes] if "bbox_normalized" in options else boxes
    compare("bbox_rotate", boxes, LABELS, steps=0.5, angle=angle, input_shape=[60, 100], **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "criteria": 0.2,
            "offset": True,
            "scale": 300.0,
            "stds": [0.1, 0.1, 0.2, 0.2],
            "means": [1.0, 0, 2, 3],
        },
    ],
)
def test_box_encoder(options):
    places = itertools.product(np.arange(0, 0.8, 0.07), np.arange(0, 0.8, 0.09), [0.1, 0.2])
    anchors = [float(one) for x, y, side in places for one in (x, y, x + side, y + side)]
    compare("box_encoder", BOXES, LABELS, steps=0.5, anchors=anchors, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"scaling": [0.3, 1.0], "allow_no_crop": False},
        {
            "scaling": [0.3, 1.0],
            "aspect_ratio": [0.5, 2.0],
            "thresholds": [0, 0.1, 0.2],
            "num_attempts": 3,
        },
        {
            "scaling": [0.2, 0.9],
            "aspect_ratio": [0.5, 2.0],
            "input_shape": [200, 100],
            "bbox_prune_threshold": 0.4,
        },
        {
            "crop_shape": [40, 90],
            "input_shape": [70, 80],
            "shape_layout": "HW",
            "allow_no_crop": False,
        },
        {
            "scaling": [0.2, 1.0],
            "aspect_ratio": [0.3, 3.0],
            "thresholds": [0.9],
            "threshold_type": "overlap",
            "all_boxes_above_threshold": False,
        },
        {
            "scaling": [0.2, 0.5],
            "thresholds": [0.95],
            "allow_no_crop": False,
            "all_boxes_above_threshold": False,
            "total_num_attempts": 4,
            "quiet": True,
        },
    ],
)
def test_random_bbox_crop(options):
    def graph(fn, boxes, labels):
        return tuple(fn.random_bbox_crop(boxes, labels, output_bbox_indices=True, **options))

    boxes = np.float32([[0.1, 0.2, 0.5, 0.6], [0.4, 0.3, 0.9, 0.8]])
    ours, theirs = both(graph, [boxes] * 3000, [np.int32([7, 8])] * 3000)
    for output, axis in itertools.product([0, 1], [0, 1]):
        assert_alike(*(np.array(one[output])[:, axis] for one in (ours, theirs)))
    for output in 2, 3, 4:
        assert_alike(*([one.sum().round(4) for one in side[output]] for side in (ours, theirs)))
        assert {(one.dtype, one.ndim) for one in ours[output]} == {
            (one.dtype, one.ndim) for one in theirs[output]
        }


@pytest.mark.parametrize(
    "options", [{"roi_end": [9, 30]}, {"roi_shape": [5, 25], "in_shape": [11, 31]}]
)
def test_roi_random_crop(options):
    def graph(fn, _):
        return fn.roi_random_crop(crop_shape=[8, 10], roi_start=[4, 2], **options)

    ours, theirs = (np.array(one[0]) for one in both(graph, [noise(1)] * 3000))
    assert ours.dtype == theirs.dtype
    for axis in 0, 1:
        assert_alike(ours[:, axis], theirs[:, axis])


def test_random_crop_generator():
    shapes = [np.int64([300, 400, 3])] * 3000
    ours, theirs = map(np.array, both(lambda fn, x: tuple(fn.random_crop_generator(x)), shapes))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for output, axis in itertools.product([0, 1], [0, 1]):
        assert_alike(ours[output, :, axis], theirs[output, :, axis])


MASK = np.zeros((12, 50), np.int16)
MASK[1:3, 2:45], MASK[3:9, 44], MASK[5:7, 5:8], MASK[7, 8] = 1, 1, 1, 1
MASK[9:, :10], MASK[9:, 10:12], MASK[4, 20:22] = 2, 3, 3


@pytest.mark.parametrize(
    "options",
    [{}, {"foreground": 1}, {"foreground": 1, "value": 3}, {"foreground": 1, "threshold": 9.0}],
)
def test_random_mask_pixel(options):
    found = both(lambda fn, x: fn.segmentation.random_mask_pixel(x, **options), [MASK] * 3000)
    ours, theirs = (np.array(one[0]) for one in found)
    assert ours.dtype == theirs.dtype
    assert_alike(ours @ [50, 1], theirs @ [50, 1])


@pytest.mark.parametrize(
    "options",
    [
        {"output_class": True},
        {"ignore_class": True, "format": "start_end", "foreground_prob": 0.7},
        {"k_largest": 2, "format": "box", "output_class": True, "cache_objects": True},
        {
            "classes": [3, 0, 9],
            "class_weights": [1.0, 3, 5],
            "output_class": True,
            "foreground_prob": 0.5,
        },
        {"class_weights": [1.0, 4.0], "background": 1, "output_class": True},
        {"threshold": [3, 3], "background": 2, "output_class": True},
    ],
)
def test_random_object_bbox(options):
    found = both(
        lambda fn, x: tuple(fn.segmentation.random_object_bbox(x, **options)), [MASK] * 3000
    )
    ours, theirs = (np.column_stack(one) for one in found)
    assert ours.dtype == theirs.dtype
    assert set(map(tuple, ours)) == set(map(tuple, theirs))
    assert_alike(*(one @ 64 ** np.arange(ours.shape[1]) for one in (ours, theirs)))


@pytest.mark.parametrize("reindex_masks", [False, True])
def test_select_masks(reindex_masks):
    polygons = [np.int32([[0, 0, 3], [1, 3, 7], [1, 7, 10], [2, 10, 14]])] * 3
    ids = [np.int32([2, 0]), np.int32([]), np.int32([0])]

    def graph(fn, *nodes):
        return tuple(fn.segmentation.select_masks(*nodes, reindex_masks=reindex_masks))

    compare_graph(graph, ids, polygons, [noise((14, 2), "f4", seed) for seed in range(3)])
