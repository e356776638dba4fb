"""Boxes, masks, COCO files, and mixing within a batch."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from dalilite import fn, pipeline_def
from tests.helpers.coco import write_coco
from tests.helpers.guards import guarded
from tests.helpers.support import corners, encode, noise, picture, run, samples


@given(st.integers(0, 9), st.integers(0, 99))
def test_cropped_boxes_are_those_whose_centres_are_inside(count, seed):
    boxes, options = corners(count, seed), {"scaling": [0.3, 1], "aspect_ratio": [0.5, 2]}
    anchor, shape, kept, indices = fn.random_bbox_crop(
        boxes, output_bbox_indices=True, seed=seed, **options
    )
    moved = (boxes.reshape(-1, 2, 2) - anchor) / shape
    inside = (abs(moved.mean(axis=1) - 0.5) < 0.5).all(axis=1)
    assert indices.tolist() == np.flatnonzero(inside).tolist()
    assert inside.any() == bool(count)
    np.testing.assert_allclose(kept, moved[inside].clip(0, 1).reshape(-1, 4), atol=1e-5)


def test_a_crop_that_cannot_be_found_is_an_error_and_no_hang():
    with pytest.raises(ValueError, match="set total_num_attempts"):
        fn.random_bbox_crop(corners(3), thresholds=[1.0], allow_no_crop=False)


@given(st.integers(1, 6), st.integers(1, 40))
def test_box_encoder(guard_pages, count, size):
    boxes, anchors = corners(count), corners(size, 1)
    first, second = boxes[:, None], anchors[None]
    sides = np.minimum(first, second)[..., 2:] - np.maximum(first, second)[..., :2]
    areas = [(one[..., 2:] - one[..., :2]).prod(axis=2) for one in (first, second)]
    overlap = sides.clip(0).prod(axis=2) / (sum(areas) - sides.clip(0).prod(axis=2))
    overlap[np.arange(count), size - 1 - overlap[:, ::-1].argmax(axis=1)] = 2
    expected = np.where(overlap.max(axis=0) > 0.2, count - overlap[::-1].argmax(axis=0), 0)
    labels = np.arange(1, count + 1)
    _, actual = fn.box_encoder(guarded(boxes), labels, anchors=anchors.ravel(), criteria=0.2)
    np.testing.assert_array_equal(actual, expected)


@given(st.lists(st.integers(1, 45), min_size=1, max_size=3), st.integers(1, 9), st.integers(0, 99))
def test_the_largest_object_is_scipys(guard_pages, shape, stretch, seed):
    mask = guarded((noise(shape, seed=seed) % 3).repeat(stretch, axis=-1))
    found = [
        one for label in (1, 2) for one in ndimage.find_objects(ndimage.label(mask == label)[0])
    ]
    boxes = [[at.start for at in one] + [at.stop for at in one] for one in found]
    volumes = [mask[one].size for one in found]
    largest = [box for box, volume in zip(boxes, volumes, strict=True) if volume == max(volumes)]
    actual = fn.segmentation.random_object_bbox(mask, ignore_class=True, k_largest=1, format="box")
    assert actual.tolist() in (largest or [[0] * mask.ndim + list(mask.shape)])


@given(st.integers(0, 9999))
def test_the_only_foreground_pixel_is_found(guard_pages, place):
    mask = guarded(np.eye(1, 10000, place, np.uint8).reshape(20, 500))
    assert tuple(fn.segmentation.random_mask_pixel(mask, foreground=1)) == divmod(place, 500)


@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_a_selected_mask_keeps_all_of_its_polygons(dtype):
    polygons, vertices = np.int32([[0, 0, 3], [1, 3, 6], [1, 6, 10]]), noise((10, 2), "f4")
    kept, points = fn.segmentation.select_masks(np.array([1], dtype), polygons, vertices)
    assert kept.tolist() == [[1, 0, 3], [1, 3, 7]]
    np.testing.assert_array_equal(points, vertices[3:])


def read_coco(folder, **options):
    files = {"file_root": folder, "annotations_file": folder / "annotations.json"}
    return list(map(samples, pipeline_def(fn.readers.coco, batch_size=6)(**files, **options).run()))


def test_coco_gives_each_image_its_own_objects(tmp_path):
    content = json.loads(write_coco(tmp_path).read_text(), parse_int=float)
    (tmp_path / "annotations.json").write_text(json.dumps(content))
    for file, boxes, labels, (number,) in zip(*read_coco(tmp_path, image_ids=True), strict=True):
        objects = [one for one in content["annotations"] if one["image_id"] == number]
        assert file.tobytes() == (tmp_path / f"{number // 3}.jpg").read_bytes()
        assert labels.tolist() == [[5, 9, 2, 4].index(one["category_id"]) + 1 for one in objects]
        np.testing.assert_array_equal(
            boxes.ravel(), np.float32([one["bbox"] for one in objects]).ravel()
        )


def test_run_lengths_and_polygons_of_one_label_are_both_painted(tmp_path, guard_pages):
    shapes = [[[-9, -9, 2, -9, 2, 1, -9, 1]], {"size": [2, 3], "counts": [5, 99]}]
    objects = [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "segmentation": one}
        for one in shapes
    ]
    images = [{"id": 1, "file_name": "annotations.json", "height": 2, "width": 3}]
    content = {"images": images, "annotations": objects, "categories": [{"id": 1}]}
    (tmp_path / "annotations.json").write_text(json.dumps(content), "utf-8-sig")
    assert read_coco(tmp_path, pixelwise_masks=True)[3][0][..., 0].tolist() == [
        [1, 1, 0],
        [0, 0, 1],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"bbox"', '"box"', "lacks 'bbox'"),
        ('"category_id": 9', '"category_id": 77', "category 77"),
        ('"id": 3,', '"id": 6,', "unknown image"),
        ('"bbox": [', '"bbox": [NaN, ', r"image \d+ has the bbox"),
        ('"images": [', '"images": ', "line 1 column"),
    ],
)
def test_a_broken_coco_file_is_named(tmp_path, old, new, message):
    path = write_coco(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"annotations.json.*{message}"):
        read_coco(tmp_path)


@pytest.mark.parametrize("name", ["mixup", "cutmix"])
@pytest.mark.parametrize("seed", range(4))
def test_mixed_labels_follow_the_mixed_images(name, seed):
    images = [np.eye(3, dtype=np.float32)[label] * np.ones((9, 14, 1), "f4") for label in range(3)]
    mixed, labels = getattr(fn, name)(images, list(np.arange(3)[:, None]), num_classes=3, seed=seed)
    np.testing.assert_allclose(np.mean(mixed, (1, 2), float), labels, atol=1e-6)
    np.testing.assert_allclose(labels[1], [1 - labels[1][1], labels[1][1], 0], atol=1e-6)
    assert labels[1][1] < 1


@pytest.mark.parametrize("repeats", [False, True])
@given(st.integers(2, 9), st.integers(0, 99))
def test_permutations_without_fixed_points(repeats, size, seed):
    options = {"no_fixed_points": True, "allow_repetitions": repeats}
    order = np.asarray(
        run(lambda fn, _: fn.batch_permutation(**options), [noise(1)] * size, seed=seed)[0]
    )
    assert (order != np.arange(size)).all()
    assert set(order) <= set(range(size)) if repeats else sorted(order) == list(range(size))


def test_after_a_permutation_the_bad_file_itself_is_skipped(tmp_path):
    for index in range(6):
        (tmp_path / f"{index}.jpg").write_bytes(
            encode(picture(index + 1, 9)) if index != 2 else b"?"
        )

    @pipeline_def(batch_size=6, seed=1, on_error="skip")
    def pipeline():
        files, _ = fn.readers.file(file_root=tmp_path)
        files = fn.permute_batch(files, indices=fn.batch_permutation(no_fixed_points=True))
        return fn.decoders.image(fn.python_function(files, function=np.copy))

    pipe = pipeline()
    (images,) = pipe.run()
    assert [one.source[-5:] for one in pipe.skipped] == ["2.jpg"]
    assert sorted(one.source_info() for one in images) == [f"{at}.jpg" for at in (0, 1, 3, 4, 5)]
    assert all(one.source_info() == f"{one.shape()[0] - 1}.jpg" for one in images)
