"""COCO annotations as arrays, from their JSON file."""

import contextlib
import json
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of

from ..io.storage import Storage

_FARTHEST_VERTEX = 1e6


class Groups(NamedTuple):
    """Rows of values, and how many consecutive ones belong to each owner."""

    values: Array
    starts: Array
    counts: Array

    @classmethod
    def of(cls, values: Array, counts: Any) -> "Groups":
        """Raise unless the counts add up."""
        counts = np.asarray(counts, np.int64)
        is_bounded = ((counts >= 0) & (counts <= len(values))).all()  # Or their sum could wrap.
        if not is_bounded or counts.sum() != len(values):
            raise ValueError(f"expected {counts.sum()} values, got {len(values)}")
        return cls(np.ascontiguousarray(values), counts.cumsum() - counts, counts)

    def batch(self, owners: Array) -> Batch:
        """Each owner's rows as a sample, without a copy."""
        shapes = np.empty((len(owners), self.values.ndim), np.int64)
        shapes[:, 0] = self.counts[owners]
        shapes[:, 1:] = self.values.shape[1:]
        addresses = address_of(self.values) + self.starts[owners] * self.values.strides[0]
        return Batch(shapes, self.values.dtype, "", addresses, self.values)


class Annotations(NamedTuple):
    """What is known of each image. Numbers of objects and of vertices count within the image.

    Attributes:
        sizes: The image's height and width.
        polygons: For each polygon, its object, its first vertex and one past its last.
        coded: For each mask that is given as run lengths, its object.
        runs: The run lengths of each such mask of any image: down the columns, a gap first.
    """

    names: list[str]
    ids: Array
    sizes: Array
    boxes: Groups
    labels: Groups
    polygons: Groups
    vertices: Groups
    coded: Groups
    runs: Groups

    @property
    def has_int32_ids(self) -> bool:
        """Whether the images' ids fit the output of `image_ids`, and a preprocessed folder."""
        return self.ids.dtype.kind == "i" and bool(abs(self.ids).max(initial=0) < 2**31)

    def checked(self) -> "Annotations":
        """Raise unless every number leads to something, since kernels follow them."""
        groups = self.boxes, self.labels, self.polygons, self.vertices, self.coded
        per_image = [self.ids, self.sizes, *(group.counts for group in groups)]
        has_all_runs = len(self.coded.values) == len(self.runs.counts)
        if set(map(len, per_image)) != {len(self.names)} or not has_all_runs:
            raise ValueError("its tables differ in length")
        owners, starts, ends = self.polygons.values.T
        # For each polygon, the objects and the vertices of its image; for each mask, the objects.
        object_counts = self.boxes.counts.repeat(self.polygons.counts)
        vertex_counts = self.vertices.counts.repeat(self.polygons.counts)
        coded_object_counts = self.boxes.counts.repeat(self.coded.counts)
        are_valid = [
            (owners >= 0) & (owners < object_counts),
            (starts >= 0) & (starts <= ends) & (ends <= vertex_counts),
            (self.coded.values >= 0) & (self.coded.values < coded_object_counts),
            abs(self.vertices.values) < _FARTHEST_VERTEX,
            np.isfinite(self.boxes.values),
        ]
        if not all(one.all() for one in are_valid):
            raise ValueError("a box, a polygon or a mask is out of range")
        return self


class Choice(NamedTuple):
    """Which annotations are read, and in what form.

    Args:
        ltrb: Whether a box is its left, top, right and bottom, and not x, y, width and height.
        ratio: Whether boxes and vertices are in fractions of the image.
        size_threshold: Objects with a shorter side, in pixels, are left out.
        include_iscrowd: Whether crowds count as objects.
        skip_empty: Whether images without objects are left out.
        avoid_class_remapping: Whether labels are the file's own. By default its categories count
            from 1, in their order.
        images: The file names to read, in order; by default all, by their ids. A name that the
            annotations lack is left out, with a warning.
    """

    ltrb: bool = False
    ratio: bool = False
    size_threshold: float = 0.1
    include_iscrowd: bool = True
    skip_empty: bool = False
    avoid_class_remapping: bool = False
    images: Sequence[str] | None = None


def _run_lengths(counts: str | list[int]) -> list[int]:
    """Unpack COCO's text of run lengths.

    A number is some letters, counted from "0", with five bits each and the lowest bits first. A
    sixth bit says that another letter follows. From the fourth run on, the number is the difference
    from the run two before.
    """
    if not isinstance(counts, str):
        return counts
    lengths: list[int] = []
    value = shift = 0
    for letter in counts:
        code = ord(letter) - ord("0")
        value |= (code & 0b11111) << shift
        shift += 5
        if not code & 0b100000:
            value -= (code >> 4) << shift  # The last letter's top bit is the sign.
            lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
            value = shift = 0
    return lengths


def _by(entries: list[dict[str, Any]], key: str) -> dict[Any, dict[str, Any]]:
    found: dict[Any, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(entry[key], entry) != entry:
            raise ValueError(f"two entries have the {key} {entry[key]!r}")
    return found


def _id(value: Any) -> Any:
    """Some tools write a whole number as text, or with a point."""
    if value is None:
        return None
    is_whole = value.isdecimal() if isinstance(value, str) else value % 1 == 0
    return int(value) if is_whole else value


def _shorter_side(box: Any, image: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        x, y, width, height = map(float, box)
        if math.isfinite(x + y + width + height):
            return min(width, height)
    raise ValueError(f"an object of image {image!r} has the bbox {box!r:.80}, not four numbers")


def _objects(content: dict[str, Any], choice: Choice) -> dict[Any, list[dict[str, Any]]]:
    known = {_id(image["id"]) for image in content["images"]}
    numbers = {_id(one["id"]): at for at, one in enumerate(content.get("categories", []), 1)}
    objects = defaultdict(list)
    for one in content.get("annotations", []):
        image, category = _id(one["image_id"]), _id(one["category_id"])
        if image not in known or not (choice.avoid_class_remapping or category in numbers):
            raise ValueError(
                f"an annotation has the unknown image {image!r} or category {category!r}"
            )
        is_wanted = choice.include_iscrowd or not _id(one.get("iscrowd"))
        if is_wanted and _shorter_side(one["bbox"], image) >= choice.size_threshold:
            one["label"] = category if choice.avoid_class_remapping else numbers[category]
            objects[image].append(one)
    return objects


def _masks(listed: list[list[dict[str, Any]]], sizes: Array) -> list[Groups]:
    """From each image's objects: the `polygons`, `vertices`, `coded` and `runs`."""
    polygons = []
    coded = []
    # Each starts with an empty array, so that there is always something to concatenate.
    vertices = [np.empty((0, 2), np.float32)]
    runs = [np.empty(0, np.uint32)]
    polygon_counts, vertex_counts, coded_counts = np.zeros((3, len(listed)), np.int64)
    for row, objects in enumerate(listed):
        for number, one in enumerate(objects):
            shape = one.get("segmentation") or []
            if isinstance(shape, dict):
                if shape["size"] != sizes[row].tolist():
                    raise ValueError(
                        f"a mask of size {shape['size']} is not its image's {sizes[row]}"
                    )
                coded.append(number)
                runs.append(np.array(_run_lengths(shape["counts"]), np.uint32))
                coded_counts[row] += 1
                continue
            for outline in shape:
                points = np.array(outline, np.float32).reshape(-1, 2)
                vertices.append(points)
                polygons.append([number, vertex_counts[row], vertex_counts[row] + len(points)])
                polygon_counts[row] += 1
                vertex_counts[row] += len(points)
    return [
        Groups.of(np.array(polygons, np.int32).reshape(-1, 3), polygon_counts),
        Groups.of(np.concatenate(vertices), vertex_counts),
        Groups.of(np.array(coded, np.int32), coded_counts),
        Groups.of(np.concatenate(runs), list(map(len, runs[1:]))),
    ]


def from_json(path: str, storage: Storage, choice: Choice, masks: str) -> Annotations:
    """Read a JSON file. `masks` is ``"polygons"``, ``"pixels"``, or empty for none."""

    def lighter(entry: dict[str, Any]) -> dict[str, Any]:
        entry.pop("segmentation", None)  # Most of the file.
        return entry

    with storage.open(path) as file:
        content = json.loads(file.read(), object_hook=None if masks else lighter)
    objects = _objects(content, choice)
    images = sorted(_by(content["images"], "id").values(), key=lambda image: _id(image["id"]))
    if choice.images is not None:
        by_name = _by(images, "file_name")
        images = [by_name[name] for name in choice.images if name in by_name]
        if unknown := [name for name in choice.images if name not in by_name]:
            logging.getLogger("dalilite").warning(
                "%s lacks %d of the images, which are left out: %.200r", path, len(unknown), unknown
            )
    images = [one for one in images if objects[_id(one["id"])] or not choice.skip_empty]
    listed = [objects[_id(one["id"])] for one in images]
    counts = list(map(len, listed))
    every = [one for some in listed for one in some]
    sizes = np.array([[one.get("height", 0), one.get("width", 0)] for one in images], np.int32)
    sizes = sizes.reshape(-1, 2)
    if (choice.ratio or masks == "pixels") and sizes.min(initial=1) <= 0:
        raise ValueError("an image lacks its width or its height")
    boxes = np.array([one["bbox"] for one in every], np.float32).reshape(-1, 2, 2)
    if choice.ltrb:
        boxes[:, 1] += boxes[:, 0]
    polygons, vertices, coded, runs = _masks(listed if masks else [[]] * len(listed), sizes)
    if choice.ratio:
        boxes /= sizes[:, None, ::-1].repeat(counts, axis=0)
    if choice.ratio and masks == "polygons":
        vertices.values[:] /= sizes[:, ::-1].repeat(vertices.counts, axis=0)
    return Annotations(
        [one["file_name"] for one in images],
        np.array([_id(one["id"]) for one in images]),
        sizes,
        Groups.of(boxes.reshape(-1, 4), counts),
        Groups.of(np.array([one["label"] for one in every], np.int32), counts),
        polygons,
        vertices,
        coded,
        runs,
    )
