"""The dict that timm's `Patchify` returns, from patches that lie in rows and columns."""

import sys
from typing import Any

import numpy as np

from dalilite import fn
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode

from ._numbers import whole

_KEYS = "patches", "patch_coord", "patch_valid"


def _places(counts: Array) -> tuple[Array, Array]:
    """For a grid of (rows, columns): each patch's row and column, and a flag that it is valid."""
    places = np.indices(counts.tolist(), np.int64).reshape(2, -1).T.copy()
    return places, np.ones(len(places), bool)


def patch_tensors(grid: Array) -> dict[str, Any]:
    """The dict of tensors for one image's grid of patches."""
    arrays = grid.reshape(-1, *grid.shape[2:]), *_places(np.array(grid.shape[:2]))
    return dict(zip(_KEYS, map(sys.modules["torch"].from_numpy, arrays), strict=True))


def patch_nodes(grid: DataNode) -> dict[str, DataNode]:
    """The same dict, of nodes, for a pipeline."""
    patches = fn.reshape(grid, shape=fn.cat(whole([-1]), grid.shape()[2:]))
    places = fn.python_function(grid.shape()[:2], function=_places, num_outputs=2)
    return dict(zip(_KEYS, [patches, *places], strict=True))
