"""The kernel that labels the connected objects of a mask, and picks one at random.

A *line* is a row of the mask along its last axis that is longer than 1. A *run* is a stretch of one
label, other than the background, within a line. Runs of one label that touch in neighbouring lines
are united in a union-find forest, so that each tree is an *object*. Runs and objects are rows of
int64 tables in the scratch area.
"""

import math

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.sampling.seeds import unit
from dalilite._jit import (
    ADDRESS,
    IntPtr,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import copy, pointer, take_scratch
from dalilite._jit.vector import first_true

NO_ROOM = 1

_START, _END, _LABEL, _PARENT, _RUN_WORDS = range(5)
"""A run's columns. Its parent is itself, or a run that comes before it."""

_CLASS, _VOLUME, _BOX = range(3)
"""An object's columns: its label; the volume of its box, or 0 if it cannot be picked; and that box,
as its start on each axis and then its end on each."""

_FOREGROUND_DRAW, _OBJECT_DRAW, _CLASS_DRAWS = 0, 1, 2**40
"""Counters in the row's random stream. Each class has its own, by its label."""

_AXES = ("i8", MAX_AXES)
_STEP = 32


@fragment
def _count_equal(values: Pointer, model: Pointer) -> Value:
    """How many of the next `_STEP` values equal `model`, before the first that does not."""
    return first_true(values.load(_STEP).differs(model.load()))


@inlined
def _run_end(line: Ptr, start: int, width: int) -> int:
    end = start + 1
    while end + _STEP <= width:
        equal = _count_equal(line + end, line + start)
        end += equal
        if equal < _STEP:
            return end
    while end < width and line[end] == line[start]:
        end += 1
    return end


@inlined
def _find_runs(job: JobRecord, line: Ptr, runs: IntPtr, first_runs: IntPtr) -> int:
    """List the runs for which there is room, and each line's first one. Returns the full count."""
    width = job.shape[job.line_axis]
    count = 0
    for line_number in range(job.line_count):
        first_runs[line_number] = count
        start = 0
        while start < width:
            end = _run_end(line, start, width)
            label = np.int64(line[start])
            if label != job.background:
                if count < job.room:
                    run = runs + count * _RUN_WORDS
                    run[_START], run[_END] = start, end
                    run[_LABEL] = label
                    run[_PARENT] = count
                count += 1
            start = end
        line += width
    first_runs[job.line_count] = count
    return count


@inlined
def _root(runs: IntPtr, index: int) -> int:
    """The first run of a run's object. On the way, the path to it is halved."""
    parents = runs + _PARENT
    while parents[index * _RUN_WORDS] != index:
        grandparent = parents[parents[index * _RUN_WORDS] * _RUN_WORDS]
        parents[index * _RUN_WORDS] = grandparent
        index = grandparent
    return index


@kernel
def _unite_lines(runs: IntPtr, first_runs: IntPtr, line: int, other_line: int) -> None:
    """Unite the touching runs of two neighbouring lines, by going along both as in a merge."""
    index, other_index = first_runs[line], first_runs[other_line]
    while index < first_runs[line + 1] and other_index < first_runs[other_line + 1]:
        run, other = runs + index * _RUN_WORDS, runs + other_index * _RUN_WORDS
        touches = run[_START] < other[_END] and other[_START] < run[_END]
        if touches and run[_LABEL] == other[_LABEL]:
            roots = _root(runs, index), _root(runs, other_index)
            runs[max(roots) * _RUN_WORDS + _PARENT] = min(roots)
        # Whichever ends first can touch no later run of the other line.
        index += run[_END] <= other[_END]
        other_index += other[_END] <= run[_END]


@inlined
def _unite(job: JobRecord, runs: IntPtr, first_runs: IntPtr) -> None:
    """Unite each line with the one before it along each outer axis."""
    for line in range(job.line_count):
        if first_runs[line] == first_runs[line + 1]:
            continue
        stride = 1
        for axis in range(job.line_axis - 1, -1, -1):
            if line // stride % job.shape[axis] > 0:
                _unite_lines(runs, first_runs, line, line - stride)
            stride *= job.shape[axis]


@inlined
def _object_words(job: JobRecord) -> int:
    return _BOX + 2 * job.ndim


@kernel
def _measure(job: JobRecord, runs: IntPtr, first_runs: IntPtr, objects: IntPtr) -> int:
    """List the objects, and return how many there are. Each run's parent becomes its object."""
    ndim, words = job.ndim, _object_words(job)
    count = 0
    for line in range(job.line_count):
        for index in range(first_runs[line], first_runs[line + 1]):
            run = runs + index * _RUN_WORDS
            is_root = run[_PARENT] == index
            if is_root:
                run[_PARENT] = count
                count += 1
            else:
                # The parent came earlier, so it has its object's number by now.
                run[_PARENT] = runs[run[_PARENT] * _RUN_WORDS + _PARENT]
            own = objects + run[_PARENT] * words
            own[_CLASS] = run[_LABEL]
            starts, ends = own + _BOX, own + _BOX + ndim
            rest = line
            for axis in range(ndim - 1, -1, -1):
                if axis == job.line_axis:
                    start, end = run[_START], run[_END]
                else:
                    rest, start = divmod(rest, job.shape[axis])
                    end = start + 1
                starts[axis] = start if is_root else min(starts[axis], start)
                ends[axis] = end if is_root else max(ends[axis], end)
    for index in range(count):
        own = objects + index * words
        own[_VOLUME] = 1
        for axis in range(ndim):
            extent = own[_BOX + ndim + axis] - own[_BOX + axis]
            own[_VOLUME] *= extent if extent >= job.threshold[axis] else 0
    return count


@inlined
def _class_weight(job: JobRecord, label: int) -> float:
    if not (job.has_classes or job.has_weights):
        return 1.0
    weight = 0.0
    for index in range(job.class_count):
        if job.has_classes:
            listed = pointer(job.classes, np.int64)[index]
        else:  # The classes count up from 0, past the background.
            listed = index + (0 <= job.background <= index)
        if listed == label:
            weight += pointer(job.weights, np.float64)[index] if job.has_weights else 1.0
    return weight


@kernel
def _choose_class(job: JobRecord, objects: IntPtr, count: int) -> None:
    """Draw one of the classes that have an object, and rule out the objects of all others.

    Each class draws an exponential waiting time whose rate is its weight, and the shortest wins.
    The time depends on the label alone, so a class with many objects has no better chance.
    """
    words = _object_words(job)
    winner = job.background
    shortest = math.inf
    for index in range(count):
        label = objects[index * words + _CLASS]
        weight = _class_weight(job, label)
        if objects[index * words + _VOLUME] and weight > 0:
            time = -math.log(1 - unit(job.key, _CLASS_DRAWS + label)) / weight
            if time < shortest:
                winner, shortest = label, time
    for index in range(count):
        if objects[index * words + _CLASS] != winner:
            objects[index * words + _VOLUME] = 0


@inlined
def _count_at_least(job: JobRecord, objects: IntPtr, count: int, volume: int) -> int:
    found = 0
    for index in range(count):
        found += objects[index * _object_words(job) + _VOLUME] >= volume
    return found


@kernel
def _choose_object(job: JobRecord, objects: IntPtr, count: int, found: IntPtr) -> None:
    """Draw one of the `k_largest` objects, if there is any, and write its box and its label."""
    choices = min(_count_at_least(job, objects, count, 1), job.k_largest)
    rank = int(unit(job.key, _OBJECT_DRAW) * choices)
    # In place of sorting, bisect for the volume that the object of this rank has.
    low = 1
    high = job.line_count * job.shape[job.line_axis]
    while low < high:
        middle = (low + high + 1) // 2
        if _count_at_least(job, objects, count, middle) > rank:
            low = middle
        else:
            high = middle - 1
    # Objects of the volume `low` rank in their own order.
    rank -= _count_at_least(job, objects, count, low + 1)
    for index in range(count):
        own = objects + index * _object_words(job)
        rank -= own[_VOLUME] == low
        if rank < 0:
            copy(found, own + _BOX, 2 * job.ndim)
            found[2 * job.ndim] = own[_CLASS]
            return


@pool_kernel(
    source=ADDRESS,
    classes=ADDRESS,
    weights=ADDRESS,
    found=ADDRESS,
    ndim="i8",
    shape=_AXES,
    line_axis="i8",
    line_count="i8",
    room="i8",
    key="u8",
    chance="f4",
    by_class="?",
    has_classes="?",
    has_weights="?",
    class_count="i8",
    background="i8",
    k_largest="i8",
    threshold=_AXES,
)
def pick_object(job: JobRecord, thread: Thread, dtype: Variant) -> int:
    """Write to `found` an object's box and then its label; or the whole mask and the background.

    If there are more runs than `room`, that becomes their number, and the status is `NO_ROOM`.
    """
    found = pointer(job.found, np.int64)
    for axis in range(job.ndim):
        found[axis] = 0
        found[job.ndim + axis] = job.shape[axis]
    found[2 * job.ndim] = job.background
    if unit(job.key, _FOREGROUND_DRAW) >= job.chance:
        return 0

    first_runs, free = take_scratch(thread.scratch, np.int64, job.line_count + 1)
    runs, free = take_scratch(free, np.int64, job.room * _RUN_WORDS)
    objects, free = take_scratch(free, np.int64, job.room * _object_words(job))
    run_count = _find_runs(job, pointer(job.source, dtype), runs, first_runs)
    if run_count > job.room:
        job.room = run_count
        return NO_ROOM
    _unite(job, runs, first_runs)
    object_count = _measure(job, runs, first_runs, objects)
    if job.by_class:
        _choose_class(job, objects, object_count)
    _choose_object(job, objects, object_count, found)
    return 0


@inlined
def scratch_bytes(job: JobRecord) -> int:
    """For compiled code: what `pick_object` takes for a job."""
    return 8 * (job.line_count + job.room * (_RUN_WORDS + _object_words(job))) + 256
