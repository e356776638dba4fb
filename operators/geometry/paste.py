"""`fn.paste` and `multi_paste`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Number, Numbers, Wholes
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    first_given,
    layout_of,
    ragged,
    reals,
)
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.box import Box
from ..tensor.cast import cast_batch
from ..tensor.frames import framewise
from ..tensor.kernels.strided import box_copy
from ..tensor.kernels.window import copy_window, filling


def placement(context: OpContext, ratio: Option, x: Option, y: Option) -> tuple[Array, Array]:
    """Each canvas's ratio, and the (y, x) of the image in its spare room."""
    ratios = coordinates(context, "ratio", ratio, 1)
    places = np.hstack([reals(context, "paste_y", y, 1), reals(context, "paste_x", x, 1)])
    context.require(
        (ratios >= 1) & (places >= 0) & (places <= 1),
        lambda row: (
            "expected a ratio of 1 or more, and paste_y and paste_x from 0 to 1, got "
            f"{ratios[row, 0]} and {places[row]}"
        ),
    )
    return ratios, places


@operator
def paste(
    images: DataNode,
    /,
    *,
    ratio: Number,
    fill_value: Sequence[int],
    paste_x: Number = 0.5,
    paste_y: Number = 0.5,
    min_canvas_size: Number = 0.0,
    n_channels: int | None = None,
) -> DataNode:
    """Put each image on a larger canvas.

    Args:
        images: HWC images.
        ratio: The canvas's sides over the image's.
        fill_value: The canvas's colour: one value, or one for each channel.
        paste_x: Where the image lies in the spare room, from 0 to 1; and likewise `paste_y`.
        min_canvas_size: The least that each side of the canvas has.
        n_channels: If given, how many channels the images must have.
    """
    options = {"ratio": ratio, "x": paste_x, "y": paste_y, "least": min_canvas_size}
    return node(
        _paste,
        images,
        absorbs=(Staged,),
        seed=None,
        fill=fill_value,
        channels=n_channels,
        **options,
    )


def _paste(
    context: OpContext,
    images: Batch | Staged,
    *,
    fill: Sequence[int],
    channels: int | None,
    least: Option,
    **place: Option,
) -> Staged:
    layout_of(images, ["HWC"])
    (ratios, places), box = placement(context, **place), Box.whole(images.shapes)
    context.require(
        images.shapes[:, 2] == (channels or images.shapes[:, 2]),
        lambda row: f"expected n_channels={channels}, got {images.shapes[row, 2]}",
    )
    scaled = ratios * images.shapes[:, :2].astype(np.float32)
    box.shape[:, :2] = np.maximum(scaled, coordinates(context, "min_canvas_size", least, 1))
    box.shape[:] = np.maximum(box.shape, images.shapes)
    box.anchor[:, :2] = -places * (box.shape - images.shapes)[:, :2].astype(np.float32)
    return copy_window(
        context, images, box, fill=reals(context, "fill_value", fill, dtype=np.float64)
    )


@operator
def multi_paste(
    *images: DataNode,
    in_ids: Wholes | None = None,
    in_anchors: Wholes | None = None,
    in_anchors_rel: Numbers | None = None,
    out_anchors: Wholes | None = None,
    out_anchors_rel: Numbers | None = None,
    shapes: Wholes | None = None,
    shapes_rel: Numbers | None = None,
    output_size: Wholes | None = None,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Paste regions of several images onto a black canvas, each over the earlier ones.

    An option that ends in ``_rel`` is the same in fractions of the image, or of the canvas.

    Args:
        images: HWC images or sequences. Each input gives a region, unless `in_ids` is given.
        in_ids: With one input, the sample of the batch that each region comes from.
        in_anchors: Each region's (y, x) in its image; by default 0.
        out_anchors: Its (y, x) on the canvas; by default 0.
        shapes: Its (height, width); by default, or for -1, as much as there is room for.
        output_size: The canvas's (height, width); by default the images' own, if they have one.
        dtype: The output's type, if not the input's.
    """
    if not images or (in_ids is not None and len(images) > 1):
        raise TypeError("expected one input with in_ids, or at least one without")
    options = {"size": output_size, "dtype": dtype}
    for name, whole, share in [
        ("in_anchors", in_anchors, in_anchors_rel),
        ("out_anchors", out_anchors, out_anchors_rel),
        ("shapes", shapes, shapes_rel),
    ]:
        exclusive(**{name: whole, f"{name}_rel": share})
        options[name if share is None else f"{name}_rel"] = first_given(whole, share)
    if in_ids is None:
        return node(_multi_paste, *images, absorbs=(), seed=None, **options)
    return Node(_from_batch, images, options | {"ids": in_ids}, mixes=True).outputs()[0]


def _from_batch(
    context: OpContext, images: Batch, *, ids: Option, **options: Option
) -> SetUp[Batch]:
    table, counts = ragged(context, ids, np.int64)
    context.require(
        (table >= 0) & (table < len(context)),
        lambda row: f"expected in_ids below the batch's {len(context)}, got {table[row]}",
    )
    sources = [images.take(column) for column in table.T] or [images]
    return _multi_paste(context, *sources, counts=Batch.of(counts), **options)


@framewise
def _multi_paste(
    context: OpContext,
    *sources: Batch,
    size: Option,
    dtype: DALIDataType | None,
    counts: Option = None,
    **regions: Option,
) -> SetUp[Batch]:
    model, extents = sources[0], np.stack([one.shapes for one in sources], axis=1)
    layout_of(model, ["HWC"])
    counts = coordinates(context, "", first_given(counts, len(sources)), 1, np.int64)
    is_used = (np.arange(len(sources)) < counts)[..., None]
    if len({one.dtype for one in sources}) > 1 or (extents[..., 2] != extents[:, :1, 2]).any():
        raise TypeError("expected images of one type, with equally many channels")
    if size is None and (extents != extents[:1, :1]).any():
        raise ValueError("expected an output_size, since the images differ in shape")
    canvas = model.shapes.copy()
    canvas[:, :2] = (
        canvas[:, :2] if size is None else coordinates(context, "output_size", size, 2, int)
    )

    def pairs(name: str, whole: Array, default: int) -> Array:
        result, is_relative = np.full(extents.shape, default), name not in regions
        if (option := regions[f"{name}_rel" if is_relative else name]) is not None:
            values, lengths = ragged(context, option, np.float32 if is_relative else np.float64)
            context.require(
                (lengths == 2 * counts[:, 0]) & (abs(values) < 2**31).all(axis=1),
                lambda row: f"expected {counts[row, 0]} pairs of {name}, got {values[row]}",
            )
            values = values.reshape(len(context), values.shape[1] // 2, 2)
            unit = whole[:, : values.shape[1], :2].astype(np.float32) if is_relative else 1
            result[:, : values.shape[1], :2] = np.ceil(values * unit) if default else values * unit
        return result

    starts, places = pairs("in_anchors", extents, 0), pairs("out_anchors", canvas[:, None], 0)
    room, asked = (
        np.minimum(extents - starts, canvas[:, None] - places),
        pairs("shapes", extents, -1),
    )
    shapes = np.where(asked == -1, room, asked) * is_used
    context.require(
        (np.minimum(np.minimum(starts, places), shapes) >= 0) & (shapes <= room) | ~is_used,
        lambda row: (
            f"regions {shapes[row, :, :2].tolist()} at {starts[row, :, :2].tolist()} do not fit "
            f"their images, or the canvas {canvas[row, :2]} at {places[row, :, :2].tolist()}"
        ),
    )
    output, black = (
        context.allocate(canvas, model.dtype, "HWC"),
        np.zeros((len(context), 1), model.dtype),
    )
    calls: list[KernelCall] = [] if (shapes[:, 0] == canvas).all() else [filling(output, black, -1)]
    for at, source in enumerate(sources):
        calls.append(box_copy(shapes[:, at], source, starts[:, at], output, places[:, at]))
    yield KernelWork(*calls, cost=output.sizes, nanoseconds=0.1 * output.total)
    return (yield from cast_batch(context, output, dtype=dtype))
