"""Consecutive convolutions and poolings of a pipeline: in chains where that pays, else singly."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv import winograd
from ..conv.algorithms import Filters, plan_tap_by_tap, streams_to
from ..conv.chain import Link, chain_work, is_worth_chaining
from ..conv.filters import FilterLayout, pack_filters
from ..kernels.epilogue import Epilogue
from ..kernels.launch import Fields
from ..kernels.maps import Maps, View
from ..kernels.microkernel import MAXIMUM
from .convolution import Convolution
from .pooling import Pooling

_Operation = Convolution | Pooling


class Layer(NamedTuple):
    """A layer that has not run yet. A pooling has no filters, and takes no epilogue."""

    operation: _Operation
    filters: Filters | None = None
    epilogue: Epilogue | None = None

    def forward(self, resources: Resources, x: Maps, planar: bool) -> SetUp[Maps]:
        """The output, as NCHW if `planar`."""
        if isinstance(self.operation, Pooling):
            return self.operation.forward(resources, x, planar)
        assert self.filters is not None
        assert self.epilogue is not None
        return self.operation.forward(resources, x, self.filters, self.epilogue, planar)


def _link(operation: _Operation, dtype: np.dtype[Any], source: View, planar: bool) -> Link:
    target = View.of(operation.output_shape(source.shape), planar)
    problem = operation.problem(dtype, source, target)
    if isinstance(operation, Pooling):
        return Link(problem, plan_tap_by_tap(problem, threads=1), cell_side=1, weight_bytes=0)
    if winograd.is_faster(problem, reuses_filters=True):
        launch = winograd.plan_winograd(problem, threads=1)
        weight_bytes = winograd.transformed_elements(problem) * dtype.itemsize
        return Link(problem, launch, winograd.variant_of(problem).square, weight_bytes)
    weight_bytes = FilterLayout.of(problem).elements * dtype.itemsize
    return Link(problem, plan_tap_by_tap(problem, threads=1), 1, weight_bytes)


@functools.lru_cache(512)
def _first_chain(
    operations: tuple[_Operation, ...],
    dtype: np.dtype[Any],
    source: View,
    planar: bool,
    threads: int,
) -> tuple[Link, ...]:
    """The first layers, as many as form a chain. The last of all `operations` gives `planar`."""
    links: list[Link] = []
    for operation in operations:
        # Global pooling has its own kernel, and an average may rescale its edges afterwards.
        if isinstance(operation, Pooling) and (
            operation.kind != MAXIMUM or operation.is_global(source.shape)
        ):
            break
        is_last = len(links) == len(operations) - 1
        longer = [*links, _link(operation, dtype, source, planar and is_last)]
        if links and not is_worth_chaining(longer, threads):
            break
        links = longer
        source = links[-1].problem.target
    return tuple(links)


def _run_chain(
    resources: Resources, x: Maps, layers: Sequence[Layer], links: tuple[Link, ...], planar: bool
) -> SetUp[Maps | None]:
    """The output; None if Winograd's algorithm met a value that is not finite."""
    fields: list[Fields] = []
    for layer, link in zip(layers, links, strict=True):
        fields.append(layer.epilogue._asdict() if layer.epilogue else {})
        if layer.filters is not None:
            pack = winograd.transform_filters if link.cell_side > 1 else pack_filters
            fields[-1]["weights"] = yield from layer.filters.packed(resources, link.problem, pack)
    last = links[-1].problem
    output = Maps.allocate(resources, last.target.shape, x.array.dtype, planar)
    fields[0]["source"] = x.array
    fields[-1].update(target=output.array, streams=streams_to(last))
    work = chain_work(links, fields, resources.threads)
    yield work
    return None if np.count_nonzero(work.status) else output


def run_layers(resources: Resources, x: Maps, layers: Sequence[Layer], planar: bool) -> SetUp[Maps]:
    """The output of the last layer, as NCHW if `planar`. `x` has at least one image."""
    while layers:
        output = None
        if len(layers) > 1:
            operations = tuple(layer.operation for layer in layers)
            links = _first_chain(operations, x.array.dtype, x.view, planar, resources.threads)
            count = len(links)
            if count > 1:
                gives_planar = planar and count == len(layers)
                output = yield from _run_chain(resources, x, layers[:count], links, gives_planar)
        if output is None:
            count = 1
            output = yield from layers[0].forward(resources, x, planar and len(layers) == 1)
        x = output
        layers = layers[count:]
    return x
