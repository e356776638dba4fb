"""The operator `fn.readers.coco`."""

import functools
import os
from pathlib import Path

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.arguments import exclusive
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred

from ..io.file_list import HINTS, FileList, PathName, fingerprint_of
from ..io.listing import Listing
from ..io.reading import whole_files
from ..io.storage import Options, Storage
from . import preprocessed
from .annotations import Annotations, Choice, from_json
from .painting import painted


class _Images(FileList):
    def __init__(self, root: str, annotations: Annotations, storage: Storage) -> None:
        super().__init__(
            root, Listing.of((os.fsencode(one), 0) for one in annotations.names), storage
        )
        self.labels = None
        self.annotations = annotations._replace(names=[])

    @functools.cached_property
    def fingerprint(self) -> str:
        tables = self.annotations.boxes.values.ravel(), self.annotations.labels.values
        return fingerprint_of(*self.listing.without_common_folder(), *tables)

    def annotated_sizes(self, indices: Array) -> Array:
        return self.annotations.sizes[indices]

    def stamp(self, index: int) -> object:
        found = self.annotations
        groups = found.boxes, found.labels, found.polygons, found.vertices
        tables = (group.batch(np.array([index])).flat() for group in groups)
        return super().stamp(index), fingerprint_of(*tables)


_OLDER_NAMES = {
    "dump_meta_files": "save_preprocessed_annotations",
    "dump_meta_files_path": "save_preprocessed_annotations_dir",
    "meta_files_path": "preprocessed_annotations",
    "save_img_ids": "image_ids",
}


@operator(family="fn.readers", hints=HINTS, locating=["storage_options"], older_names=_OLDER_NAMES)
def coco(
    *,
    file_root: PathName,
    annotations_file: PathName | None = None,
    polygon_masks: bool = False,
    pixelwise_masks: bool = False,
    masks: bool = False,
    image_ids: bool = False,
    preprocessed_annotations: PathName | None = None,
    save_preprocessed_annotations: bool = False,
    save_preprocessed_annotations_dir: PathName | None = None,
    storage_options: Options = None,
    choice: Choice,
    sampling: Sampling,
) -> list[DataNode]:
    """Read images, and their objects, as a file in COCO's format lists them.

    If the annotations state an image's size as it is stored, and its EXIF orientation would swap
    the sides, the decoders do not turn it, so that it stays under its boxes and masks.

    Args:
        file_root: What the images' names are relative to.
        annotations_file: The JSON file.
        polygon_masks: Whether to return outlines: a row for each polygon with its object, its
            first vertex and one past its last; and a row for each vertex.
        pixelwise_masks: Whether to return an int32 label for each pixel. The highest one wins.
        masks: The older `polygon_masks`, which counts coordinates and not vertices.
        image_ids: Whether a last output has each image's int32 id.
        preprocessed_annotations: A folder to read in place of the JSON file, which is faster.
        save_preprocessed_annotations: Whether to write one.
        save_preprocessed_annotations_dir: Where.
        storage_options: For URLs, fsspec's options.

    Returns:
        Each file's bytes, its float32 boxes, their int32 labels, and whatever else was asked for.
    """
    ways = {"polygon_masks": polygon_masks, "pixelwise_masks": pixelwise_masks, "masks": masks}
    exclusive(**{name: way or None for name, way in ways.items()})
    if bool(annotations_file) == bool(preprocessed_annotations):
        raise ValueError("expected either annotations_file or preprocessed_annotations")
    if preprocessed_annotations and choice != Choice():
        raise ValueError(f"preprocessed_annotations have fixed {', '.join(Choice._fields)} already")
    if save_preprocessed_annotations and not save_preprocessed_annotations_dir:
        raise ValueError("save_preprocessed_annotations needs save_preprocessed_annotations_dir")
    kind = "pixels" if pixelwise_masks else "polygons" if polygon_masks or masks else ""

    def listed() -> _Images:
        path = os.fspath(annotations_file or preprocessed_annotations or "")
        storage = Storage(storage_options)
        try:
            if annotations_file:
                found = from_json(path, storage, choice, kind).checked()
            else:
                found = preprocessed.load(Path(path), kind, image_ids).checked()
            if not found.names:
                raise ValueError("it leaves no image to read")
            if image_ids and not found.has_int32_ids:
                raise ValueError("image_ids needs whole numbers below 2**31")
            if save_preprocessed_annotations:
                preprocessed.save(found, Path(save_preprocessed_annotations_dir or ""), kind)
            return _Images(os.fspath(file_root), found, storage)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"expected COCO annotations in {path}: {reason}") from None

    options = {"kind": kind, "step": 1 + masks, "tells_ids": image_ids}
    count = 3 + pixelwise_masks + 2 * (kind == "polygons") + image_ids
    return Node(_set_up, (), options, count, reader=(listed, sampling)).outputs()


def _set_up(
    context: OpContext, *, kind: str, step: int, tells_ids: bool
) -> SetUp[list[Batch | Deferred]]:
    """`kind` is that of the masks. `step` is what a vertex counts for in a polygon's row."""
    found = context.state.annotations
    images = context.indices
    outputs = [
        (yield from whole_files(context)),
        found.boxes.batch(images),
        found.labels.batch(images),
    ]
    if kind == "pixels":
        outputs.append((yield from painted(context, found)))
    elif kind:
        polygons = found.polygons.batch(images)
        scaled = polygons.flat().reshape(-1, 3) * np.array([1, step, step], np.int32)
        outputs += [Batch.cut_from(scaled, polygons.shapes), found.vertices.batch(images)]
    if tells_ids:
        outputs.append(Batch.of(found.ids[images, None].astype(np.int32)))
    return outputs
