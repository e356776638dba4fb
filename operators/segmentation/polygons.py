"""`fn.segmentation.select_masks`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import new_sample, product, require_equal, shape_of, total
from dalilite._engine.rows.values import Job, Slot
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import copy, pointer, take_scratch

_MASK, _START, _END, _COLUMNS = range(4)
"""The columns of a polygon: its mask's number, its first vertex, and one past its last."""

_NO_INT32, _NO_POLYGON, _NO_VERTICES, _TOO_LARGE = 1, 2, 3, 4
_END_OF_CHAIN = -1
_BAD_SHAPES = "expected polygons of shape (count, 3), and vertices with two axes"


@operator(family="fn.segmentation")
def select_masks(
    mask_ids: DataNode, polygons: DataNode, vertices: DataNode, /, *, reindex_masks: bool = False
) -> list[DataNode]:
    """The polygons and the vertices of some masks, in the order of `mask_ids`.

    Args:
        mask_ids: The masks to keep, each once.
        polygons: For each, its mask, its first vertex and one past its last, as `readers.coco` has.
        vertices: A row for each.
        reindex_masks: Whether a mask's number becomes its place in `mask_ids`.
    """
    return Node(_select, (mask_ids, polygons, vertices), {"renumbers": reindex_masks}, 2).outputs()


class _Variant(NamedTuple):
    ids: np.dtype[Any]
    polygons: np.dtype[Any]


@fragment
def _mask_at(ids: Pointer, place: Value) -> Value:
    """As int64. Only a fragment can load a float16, for which Numba has no type."""
    return convert(ids[place], np.int64)


@pool_kernel(
    ids=ADDRESS,
    polygons=ADDRESS,
    vertices=ADDRESS,
    kept_polygons=ADDRESS,
    kept_vertices=ADDRESS,
    id_count="i8",
    polygon_count="i8",
    vertex_count="i8",
    vertex_bytes="i8",
    largest_number="i8",
    renumbers="?",
    only_counts="?",
    # The results. `culprit` has the numbers that a failure is about.
    kept_polygon_count="i8",
    kept_vertex_count="i8",
    culprit=("i8", _COLUMNS),
)
def _copy_polygons(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    polygons, count = pointer(job.polygons, variant.polygons), job.polygon_count
    # A hash table by mask. Each bucket is a chain of polygons, in their own order.
    buckets = count + 1
    firsts, free = take_scratch(thread.scratch, np.int64, buckets)
    successors, free = take_scratch(free, np.int64, count)
    for bucket in range(buckets):
        firsts[bucket] = _END_OF_CHAIN
    for index in range(count - 1, -1, -1):
        mask = job.culprit[0] = convert(polygons[index * _COLUMNS + _MASK], np.int64)
        if mask != np.int32(mask):
            return _NO_INT32
        successors[index] = firsts[mask % buckets]
        firsts[mask % buckets] = index

    for place in range(job.id_count):
        mask = job.culprit[0] = _mask_at(pointer(job.ids, variant.ids), place)
        if mask != np.int32(mask):
            return _NO_INT32
        earlier_polygons = job.kept_polygon_count
        index = firsts[mask % buckets]
        while index != _END_OF_CHAIN:
            polygon = polygons + index * _COLUMNS
            index = successors[index]
            if np.int64(polygon[_MASK]) != mask:
                continue
            start, end = convert(polygon[_START], np.int64), convert(polygon[_END], np.int64)
            if not 0 <= start <= end <= job.vertex_count:
                job.culprit[_START], job.culprit[_END] = start, end
                return _NO_VERTICES
            new_mask = place if job.renumbers else mask
            new_start = job.kept_vertex_count
            new_end = new_start + end - start
            if max(new_mask, new_end) > job.largest_number:
                job.culprit[_MASK] = new_mask
                job.culprit[_START], job.culprit[_END] = new_start, new_end
                return _TOO_LARGE
            if not job.only_counts:
                kept = pointer(job.kept_polygons, variant.polygons)
                kept += job.kept_polygon_count * _COLUMNS
                kept[_MASK], kept[_START], kept[_END] = new_mask, new_start, new_end
                copy(
                    pointer(job.kept_vertices, np.uint8) + new_start * job.vertex_bytes,
                    pointer(job.vertices, np.uint8) + start * job.vertex_bytes,
                    (end - start) * job.vertex_bytes,
                )
            job.kept_polygon_count += 1
            job.kept_vertex_count = new_end
        if job.kept_polygon_count == earlier_polygons:
            return _NO_POLYGON
    return 0


@by_row
def _select(
    row: RowBuilder, ids: Slot, polygons: Slot, vertices: Slot, *, renumbers: bool
) -> list[Slot]:
    if polygons.ndim != 2 or polygons.extents[1] not in (None, _COLUMNS) or vertices.ndim != 2:
        raise ValueError(_BAD_SHAPES)
    if polygons.dtype.kind not in "iu":
        raise TypeError(f"expected polygons of integers, got {polygons.dtype}")
    polygon_count, columns = shape_of(polygons)
    vertex_count, coordinates = shape_of(vertices)
    require_equal(row, [columns], [_COLUMNS], lambda _: _BAD_SHAPES)

    def run(outputs: dict[str, Slot]) -> Job:
        job = row.job(
            _copy_polygons,
            id_count=row.size(ids),
            polygon_count=polygon_count,
            vertex_count=vertex_count,
            vertex_bytes=product(row, [coordinates, vertices.dtype.itemsize]),
            largest_number=min(np.iinfo(polygons.dtype).max, np.iinfo(np.int64).max),
            renumbers=renumbers,
            only_counts=not outputs,
        )

        def complaint(at: Failure) -> str:
            mask, start, end = at(job.field("culprit"))
            return {
                _NO_INT32: f"expected a mask's number that int32 can hold, got {mask}",
                _NO_POLYGON: f"there is no polygon of mask {mask}",
                _NO_VERTICES: f"there are no vertices {start} to {end}",
                _TOO_LARGE: f"polygons of {polygons.dtype} cannot hold {[mask, start, end]}",
            }[at.status]

        row.run(
            job,
            _Variant(ids.dtype, polygons.dtype),
            reads={"ids": ids, "polygons": polygons, "vertices": vertices},
            writes=outputs,
            scratch=total(row, [product(row, [polygon_count, 16]), 256]),
            nanoseconds=3,
            per=row.size(polygons),
            is_cheap=not outputs,  # Early counts let the outputs be written in place.
            fails=complaint,
        )
        return job

    counted = run({})
    kept_polygons = new_sample(row, polygons.dtype, [counted.field("kept_polygon_count"), _COLUMNS])
    kept_vertices = new_sample(
        row, vertices.dtype, [counted.field("kept_vertex_count"), coordinates]
    )
    run({"kept_polygons": kept_polygons, "kept_vertices": kept_vertices})
    return [kept_polygons, kept_vertices]
