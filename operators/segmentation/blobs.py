"""The kernel that finds the connected objects of a mask, and picks one."""

import math
from typing import Any

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.sampling.seeds import unit
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.machine import copy, pointer, take_scratch
from dalilite._jit.vector import first_true

NO_ROOM = 1
_START, _END, _LABEL, _PARENT, RUN_WORDS = range(5)
"""A run is a stretch of one label within a line. Each object is a tree of runs."""

_CLASS, _VOLUME, _BOX = range(3)
"""An object's label, the volume of its box or 0 if it is no candidate, and that box's corners."""

_AXES = ("i8", MAX_AXES)
_STEP = 32


@fragment
def _stretch(values: Pointer, first: Pointer) -> Value:
    return first_true(values.load(_STEP).differs(first.load()))


@inlined
def _run_end(line: Any, start: int, width: int) -> int:
    end = start + 1
    while end + _STEP <= width:
        same = _stretch(line + end, line + start)
        end += same
        if same < _STEP:
            return end
    while end < width and line[end] == line[start]:
        end += 1
    return end


@inlined
def _root(runs: Any, run: int) -> int:
    parents = runs + _PARENT
    while parents[run * RUN_WORDS] != run:
        parents[run * RUN_WORDS] = parents[parents[run * RUN_WORDS] * RUN_WORDS]
        run = parents[run * RUN_WORDS]
    return run


@kernel
def _join(runs: Any, own: Any, other: Any) -> None:
    """Unite the touching runs of two lines, each of which is its first run and the next line's."""
    first, second = own[0], other[0]
    while first < own[1] and second < other[1]:
        one, two = runs + first * RUN_WORDS, runs + second * RUN_WORDS
        if one[_LABEL] == two[_LABEL] and one[_START] < two[_END] and two[_START] < one[_END]:
            roots = _root(runs, first), _root(runs, second)
            runs[max(roots) * RUN_WORDS + _PARENT] = min(roots)
        first, second = first + (one[_END] <= two[_END]), second + (two[_END] <= one[_END])


@kernel
def _measure(job: Any, runs: Any, firsts: Any, objects: Any) -> int:
    """Describe each object, and return how many there are."""
    count, ndim, words = 0, job.ndim, _BOX + 2 * job.ndim
    for line in range(job.lines):
        for number in range(firsts[line], firsts[line + 1]):
            run, rest = runs + number * RUN_WORDS, line
            # A parent comes first, and by now holds its object's number in that field.
            is_root = run[_PARENT] == number
            run[_PARENT] = count if is_root else runs[run[_PARENT] * RUN_WORDS + _PARENT]
            found = objects + run[_PARENT] * words
            found[_CLASS], box, count = run[_LABEL], found + _BOX, count + is_root
            for axis in range(ndim - 1, -1, -1):
                start, end = run[_START], run[_END]
                if axis != job.along:
                    rest, start = divmod(rest, job.shape[axis])
                    end = start + 1
                box[axis] = start if is_root else min(box[axis], start)
                box[ndim + axis] = end if is_root else max(box[ndim + axis], end)
    for found in range(0, count * words, words):
        volume = 1
        for axis in range(ndim):
            extent = objects[found + _BOX + ndim + axis] - objects[found + _BOX + axis]
            volume *= extent if extent >= job.threshold[axis] else 0
        objects[found + _VOLUME] = volume
    return count


@kernel
def _choose_class(job: Any, objects: Any, end: int, words: int) -> None:
    """Leave the candidates of one class: the winner of a race in which each runs at its weight."""
    winner, best = job.background, math.inf
    for found in range(0, end, words):
        label, weight = objects[found + _CLASS], 1.0 * (job.class_count < 0)
        for index in range(job.class_count):
            if pointer(job.classes, np.int64)[index] == label:
                weight += pointer(job.weights, np.float64)[index]
        if objects[found + _VOLUME] and weight > 0:
            time = -math.log(1 - unit(job.key, 2**40 + label)) / weight
            winner, best = (label, time) if time < best else (winner, best)
    for found in range(0, end, words):
        objects[found + _VOLUME] *= objects[found + _CLASS] == winner


@inlined
def _at_least(objects: Any, end: int, words: int, volume: int) -> int:
    count = 0
    for found in range(0, end, words):
        count += objects[found + _VOLUME] >= volume
    return count


@kernel
def _choose_object(job: Any, objects: Any, end: int, words: int) -> None:
    rank = int(unit(job.key, 1) * min(_at_least(objects, end, words, 1), job.largest))
    low, high = 1, job.lines * job.shape[job.along]
    while low < high:  # To the volume that the object of this rank has.
        middle = (low + high + 1) // 2
        is_reached = _at_least(objects, end, words, middle) > rank
        low, high = (middle, high) if is_reached else (low, middle - 1)
    rank -= _at_least(objects, end, words, low + 1)
    for found in range(0, end, words):
        rank -= objects[found + _VOLUME] == low
        if rank < 0:
            job.label = objects[found + _CLASS]
            copy(pointer(job.box, np.int64), objects + found + _BOX, 2 * job.ndim)
            return


@pool_kernel(
    *((name, ADDRESS) for name in ("source", "classes", "weights")),
    *((name, "i8") for name in ("ndim", "along", "lines", "room", "background", "label")),
    class_count="i8",
    largest="i8",
    key="u8",
    chance="f8",
    by_class="?",
    shape=_AXES,
    threshold=_AXES,
    box=("i8", 2 * MAX_AXES),
)
def pick_object(job: Any, thread: Any, variant: np.dtype[Any]) -> int:
    """Put an object into `box` and `label`, or leave them.

    Lines run `along` the last axis of an extent above 1. If there are more runs than `room`, that
    becomes their number and the status is `NO_ROOM`. A negative `class_count` means any class.
    """
    if unit(job.key, 0) >= job.chance:
        return 0
    line, width, count = pointer(job.source, variant), job.shape[job.along], 0
    firsts, free = take_scratch(thread.scratch, np.int64, job.lines + 1)
    runs, free = take_scratch(free, np.int64, job.room * RUN_WORDS)
    for number in range(job.lines):
        firsts[number], start = count, 0
        while start < width:
            end, label = _run_end(line, start, width), np.int64(line[start])
            if label != job.background and count < job.room:
                run = runs + count * RUN_WORDS
                run[_START], run[_END], run[_LABEL], run[_PARENT] = start, end, label, count
            start, count = end, count + (label != job.background)
        line += width
    firsts[job.lines] = count
    if count > job.room:
        job.room = count
        return NO_ROOM
    for number in range(job.lines):
        stride = 1
        for axis in range(job.along - 1 if firsts[number] < firsts[number + 1] else -1, -1, -1):
            if number // stride % job.shape[axis]:
                _join(runs, firsts + number, firsts + number - stride)
            stride *= job.shape[axis]
    objects, words = take_scratch(free, np.int64, 0)[0], _BOX + 2 * job.ndim
    end = _measure(job, runs, firsts, objects) * words
    if job.by_class:
        _choose_class(job, objects, end, words)
    _choose_object(job, objects, end, words)
    return 0


def scratch_bytes(jobs: Any) -> int:
    """The most that `pick_object` carves for any of these."""
    words = jobs["lines"] + jobs["room"] * (RUN_WORDS + _BOX + 2 * jobs["ndim"])
    return 8 * int(words.max(initial=0)) + 256
