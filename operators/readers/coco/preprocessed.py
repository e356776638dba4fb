"""Annotations in the folder of binary files that DALI defines. Either library reads the other's.

Each file is a uint32 count, and then that many items.
"""

from pathlib import Path
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit.cache import writing

from .annotations import Annotations, Groups

_MASK_TABLES = {
    "polygons": ("polygon_data", "polygon_offset", "polygons_count", "3<i4"),
    "vertices": ("vertices", "vertices_offset", "vertices_count", "2<f4"),
    "coded": ("masks_rles_idx", "masks_offset", "mask_count", "<i4"),
}
"""For a field of `Annotations`: the files of its values, starts and counts, and the dtype."""

_OPTIONAL_FILES = {"original_ids", "masks_rles"} | {
    name for *names, _ in _MASK_TABLES.values() for name in names
}


def _count(number: int) -> bytes:
    return number.to_bytes(4, "little")


def _table(values: Array, dtype: str) -> bytes:
    return _count(len(values)) + values.astype(np.dtype(dtype).base).tobytes()


def save(annotations: Annotations, folder: Path, masks: str) -> None:
    """Each file appears whole, so that all ranks can save at once."""
    boxes = annotations.boxes
    heights, widths = annotations.sizes.T
    files = {
        "filenames": "".join(f"{name}\n" for name in annotations.names).encode(),
        "boxes": _table(boxes.values.ravel(), "<f4"),
        "labels": _table(annotations.labels.values, "<i4"),
        "offsets": _table(boxes.starts, "<i4"),
        "counts": _table(boxes.counts, "<i4"),
        "heights": _table(heights, "<i4"),
        "widths": _table(widths, "<i4"),
    }
    if annotations.has_int32_ids:
        files["original_ids"] = _table(annotations.ids, "<i4")
    if masks:
        for field, (*names, dtype) in _MASK_TABLES.items():
            tables = map(_table, getattr(annotations, field), [dtype, "<i8", "<i8"])
            files.update(zip(names, tables, strict=True))
    if masks == "pixels":
        runs = annotations.runs
        sizes = annotations.sizes.repeat(annotations.coded.counts, axis=0)
        files["masks_rles"] = _count(len(sizes)) + b"".join(
            np.array([*size, count], "<u8").tobytes() + runs.values[start:][:count].tobytes()
            for size, start, count in zip(sizes, runs.starts, runs.counts, strict=True)
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with writing(folder / f"{name}.dat") as file:
            file.write(content)
    # What an earlier save left would be taken for the masks or the ids of these annotations.
    for name in _OPTIONAL_FILES - files.keys():
        (folder / f"{name}.dat").unlink(missing_ok=True)


def load(folder: Path, masks: str, needs_ids: bool) -> Annotations:
    """Only the files that the outputs need must be there."""

    def read(name: str, dtype: Any, is_needed: bool = True, otherwise: int = 0) -> Array:
        if not is_needed:
            return np.zeros(otherwise, dtype)
        content = (folder / f"{name}.dat").read_bytes()
        return np.frombuffer(content[4:], dtype, int.from_bytes(content[:4], "little"))

    names = (folder / "filenames.dat").read_text("utf-8").split("\n")[:-1]
    counts = read("counts", "<i4")
    has_pixels = masks == "pixels"
    groups = []
    for field, (values, _, lengths, dtype) in _MASK_TABLES.items():
        is_needed = has_pixels if field == "coded" else bool(masks)
        # DALI leaves out a table that is empty.
        is_needed = is_needed and bool(read(lengths, "<i8").any())
        groups.append(
            Groups.of(read(values, dtype, is_needed), read(lengths, "<i8", is_needed, len(names)))
        )
    runs = [np.empty(0, np.uint32)]
    rest = np.empty(0, np.uint32)
    _, _, coded = groups
    if len(coded.values):
        rest = np.fromfile(folder / "masks_rles.dat", "<u4")[1:]
    while len(rest):  # A height, a width and a length in 64 bits each, and then the runs.
        end = 6 + int(rest[4])  # As a uint32, the sum could wrap to 0.
        runs.append(rest[6:end])
        rest = rest[end:]
    groups.append(Groups.of(np.concatenate(runs), list(map(len, runs[1:]))))
    # DALI saves sizes only for masks of pixels. Ours are always there, for the EXIF orientation.
    has_sizes = has_pixels or (
        (folder / "heights.dat").exists() and len(read("heights", "<i4")) == len(names)
    )
    return Annotations(
        names,
        read("original_ids", "<i4", needs_ids, len(names)),
        np.column_stack([read(one, "<i4", has_sizes, len(names)) for one in ("heights", "widths")]),
        Groups.of(read("boxes", "<f4").reshape(-1, 4), counts),
        Groups.of(read("labels", "<i4"), counts),
        *groups,
    )
