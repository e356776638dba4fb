"""8-bit CIELAB, as look-ups and matrices. On the way there it has OpenCV's fixed-point steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import clear, copy, local, pointer
from dalilite._jit.vector import maximum, minimum, multiply_add

from ..tensor.kernels.mix import mixed_spec

_RUN = 272
"""So many pixels go through all steps together, as three planes in the first cache."""
_RUN_ELEMENTS = 3 * _RUN
_RUNS_PER_PART = 16
_ALMOST_HALF = float(np.nextafter(np.float32(0.5), 0))

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / [[0.950456], [1], [1.088754]]
"""From linear sRGB, relative to the white of daylight."""

_LAB = np.array([[0, 2.55 * 116, 0, -2.55 * 16], [500, -500, 0, 128], [0, 200, -200, 128]])
"""``[M T]``, from the cube roots of X, Y and Z."""

_LINEAR = 255 * 8
"""What stands for 1 in linear RGB and in XYZ, on the way to CIELAB."""

_FINE = 1 << 14
"""What stands for 1 in the cube roots and in linear RGB, on the way back."""

_KNEE = 6 / 29
"""Below this root, CIELAB has a straight line in place of the cube root."""


def _linear(encoded: Array) -> Array:
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _encoded(linear: Array) -> Array:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _root(value: Array) -> Array:
    return np.where(value < _KNEE**3, value / (3 * _KNEE**2) + 4 / 29, np.cbrt(value))


def _cube(root: Array) -> Array:
    return np.where(root < _KNEE, (root - 4 / 29) * 3 * _KNEE**2, root**3)


_TO_LINEAR = np.rint(_linear(np.arange(256) / 255) * _LINEAR).astype(np.float32)
_TO_ROOTS = np.rint(_root(np.arange(_LINEAR + 8) / _LINEAR) * 2**15).astype(np.float32)
# Roots are counted from -1, since colours outside sRGB have negative ones.
_TO_CUBES = _cube(np.arange(3 * _FINE) / _FINE - 1).astype(np.float32)
_TO_ENCODED = np.rint(255 * _encoded(np.arange(_FINE + 1) / _FINE)).astype(np.uint8)


def _without_offset(matrix: Array) -> Array:
    return np.pad(matrix, [(0, 0), (0, 1)])


_FIXED_XYZ = _without_offset(np.rint(_XYZ * 4096) / 4096)
_FIXED_LAB = np.hstack([np.rint(_LAB[:, :3]) / 2**15, _LAB[:, 3:]])
_FROM_LAB = (np.linalg.inv(np.vstack([_LAB, [0, 0, 0, 1]]))[:3] + np.eye(4)[3]) * _FINE
_FROM_XYZ = _without_offset(np.linalg.inv(_XYZ) * _FINE)


class _Variant(NamedTuple):
    """Whether the source is RGB, and not CIELAB."""

    is_from_rgb: bool


def _products(planes: Pointer, matrix: Pointer) -> Iterator[Value]:
    """Each row of ``M @ v + T``, for a vector of pixels of three planes."""
    for row in range(3):
        total = matrix[4 * row + 3].broadcast(LANES)
        for column in range(3):
            component = (planes + column * _RUN).load(LANES)
            total = multiply_add(component, matrix[4 * row + column], total)
        yield total


@fragment
def _mix_into_keys(keys: Pointer, planes: Pointer, matrix: Pointer, last_key: Value) -> None:
    """Round the products to keys of a table that ends at `last_key`."""
    for channel, product in enumerate(list(_products(planes, matrix))):
        limited = minimum(maximum(product, 0), last_key)
        (keys + channel * _RUN).store((limited + _ALMOST_HALF).astype(np.int32))


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    gamma_table=ADDRESS,
    root_table=ADDRESS,
    matrices=("f4", 24),
    last_keys=("f4", 2),
    start="i8",
    stop="i8",
)
def _convert(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    # Either way is a matrix, the table between XYZ and its roots, and a second matrix. The gamma's
    # table comes at the end that has RGB. `start` and `stop` count elements.
    planes = local(np.float32, _RUN_ELEMENTS)
    keys = local(np.int32, _RUN_ELEMENTS)
    clear(planes, _RUN_ELEMENTS)
    matrices = local(np.float32, 24)
    copy(matrices, pointer(job.matrices, np.float32), 24)
    root_table = pointer(job.root_table, np.float32)
    to_linear = pointer(job.gamma_table, np.float32)
    to_encoded = pointer(job.gamma_table, np.uint8)
    for start in range(job.start, job.stop, _RUN_ELEMENTS):
        source = pointer(job.source, np.uint8) + start
        target = pointer(job.target, np.uint8) + start
        count = min(job.stop - start, _RUN_ELEMENTS) // 3
        for x in range(count):
            for channel in range(3):
                level = source[3 * x + channel]
                value = to_linear[level] if variant.is_from_rgb else np.float32(level)
                planes[channel * _RUN + x] = value
        for x in range(0, count, LANES):
            _mix_into_keys(keys + x, planes + x, matrices, job.last_keys[0])
        for x in range(count):
            for channel in range(3):
                planes[channel * _RUN + x] = root_table[keys[channel * _RUN + x]]
        for x in range(0, count, LANES):
            _mix_into_keys(keys + x, planes + x, matrices + 12, job.last_keys[1])
        for x in range(count):
            for channel in range(3):
                key = keys[channel * _RUN + x]
                target[3 * x + channel] = key if variant.is_from_rgb else to_encoded[key]
    return 0


def _converted(row: RowBuilder, images: Slot, *, is_from_rgb: bool) -> Slot:
    output = row.like(mixed_spec(row, images, 3, 3, np.uint8))
    if is_from_rgb:
        gamma_table, root_table, matrices = _TO_LINEAR, _TO_ROOTS, [_FIXED_XYZ, _FIXED_LAB]
    else:
        gamma_table, root_table, matrices = _TO_ENCODED, _TO_CUBES, [_FROM_LAB, _FROM_XYZ]
    last_keys = len(root_table) - 1, len(gamma_table) - 1
    job = row.job(_convert, matrices=np.ravel(matrices), last_keys=last_keys, stop=row.size(images))
    tables = {"gamma_table": row.fixed(gamma_table), "root_table": row.fixed(root_table)}
    row.run(
        job,
        _Variant(is_from_rgb),
        reads={"source": images, **tables},
        writes={"target": output},
        nanoseconds=0.7,
        grain=_RUNS_PER_PART * _RUN_ELEMENTS,
    )
    return output


def from_rgb(row: RowBuilder, images: Slot) -> Slot:
    """Convert from uint8 RGB."""
    return _converted(row, images, is_from_rgb=True)


def to_rgb(row: RowBuilder, images: Slot) -> Slot:
    """Convert to uint8 RGB."""
    return _converted(row, images, is_from_rgb=False)
