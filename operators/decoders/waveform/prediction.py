"""Turning the residuals of FLAC subframes into values (RFC 9639, sections 9.2.5 and 9.2.6).

Each value is predicted from those before it, which is slow one at a time. Subframes are
independent, though, so `LANES` of them are predicted together, each in its own lane of a strip.
"""

from collections.abc import Callable

import numpy as np

from dalilite._jit import LANES, Pointer, Ptr, Value, fragment, inlined, linked_kernel
from dalilite._jit.machine import clear, copy, local
from dalilite._jit.vector import load, where, zeros

from ...tensor.kernels.strips import transpose_square

MAX_ORDER = 32

ORDER, SHIFT, WASTED_BITS, COEFFICIENTS = (field * LANES for field in range(4))
PREDICTOR_WORDS = (3 + MAX_ORDER) * LANES
"""A strip's predictors are int32 vectors with a lane for each subframe, at those offsets."""

TILE = 128
"""How many values of each subframe are transposed into a strip at once."""

_HISTORY_WORDS = (MAX_ORDER + TILE) * LANES


@fragment
def _add_product(total: Value, coefficients: Pointer, past: Value) -> Value:
    return total + coefficients.load(LANES).astype(total.dtype) * past.astype(total.dtype)


@fragment
def _add_prediction(residuals: Pointer, total: Value, predictors: Pointer, index: Value) -> Value:
    """Replace one column by its values, and return them. Warm-up values are not predicted."""
    prediction = (total >> (predictors + SHIFT).load(LANES).astype(total.dtype)).astype(np.int32)
    is_warm_up = (predictors + ORDER).load(LANES) > index
    stored = residuals.load(LANES)
    values = where(is_warm_up, stored, stored + prediction)
    residuals.store(values)
    return values


def _tile_predictor(sum_type: type) -> Callable[..., None]:
    def predict_tile(tile: Ptr, start: int, predictors: Ptr, highest_order: int) -> None:
        coefficients = predictors + COEFFICIENTS
        latest = load(tile - LANES, LANES)
        for index in range(TILE):
            column = tile + index * LANES
            total = zeros(sum_type, LANES)
            for lag in range(highest_order, 1, -1):
                past = load(column - lag * LANES, LANES)
                total = _add_product(total, coefficients + (lag - 1) * LANES, past)
            # The latest values come last, and from a register, since only they must be waited for.
            total = _add_product(total, coefficients, latest)
            latest = _add_prediction(column, total, predictors, start + index)

    return inlined(predict_tile, suffix=sum_type.__name__)


_predict_tile_narrowly, _predict_tile_widely = map(_tile_predictor, [np.int32, np.int64])


@linked_kernel
def predict(planes: Ptr, stride: int, count: int, predictors: Ptr, depth: int) -> None:
    """Work in place on `LANES` int32 planes, `stride` apart, which have room for whole tiles.

    A valid plane's values have at most `depth` bits.
    """
    highest_order = 0
    largest_gain = 0
    for lane in range(LANES):
        order = predictors[ORDER + lane]
        gain = 0
        for lag in range(order):
            gain += abs(predictors[COEFFICIENTS + lag * LANES + lane])
        highest_order = max(highest_order, order)
        largest_gain = max(largest_gain, gain)
    sums_fit_int32 = largest_gain << (depth - 1) < 2**31  # Appendix A.3.

    history = local(np.int32, _HISTORY_WORDS)  # The end of the previous tile, and then this one.
    tile = history + MAX_ORDER * LANES
    clear(history, MAX_ORDER * LANES)
    for start in range(0, count, TILE):
        for index in range(0, TILE, LANES):
            transpose_square(tile + index * LANES, planes + start + index, stride, LANES)
        if sums_fit_int32:
            _predict_tile_narrowly(tile, start, predictors, highest_order)
        else:
            _predict_tile_widely(tile, start, predictors, highest_order)
        for index in range(0, TILE, LANES):
            transpose_square(planes + start + index, tile + index * LANES, LANES, stride)
        copy(history, history + TILE * LANES, MAX_ORDER * LANES)
