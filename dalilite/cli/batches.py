"""A pipeline's first epoch as fixed batches, which can be computed in any order."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import NamedTuple, TypeVar

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter, Outputs
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.feeding import Cursor
from dalilite.pipeline import Pipeline, driver_of, structure_of

T = TypeVar("T")
_AT_ONCE = 4
"""The most set-ups that are in flight together."""


class Computed(NamedTuple):
    """A batch that was computed.

    Attributes:
        indices: Each member's index in the dataset.
        members: The member that each row of `outputs` is.
        errors: The message for each member that failed.
    """

    indices: list[int]
    members: list[int]
    outputs: Outputs
    errors: dict[int, str]


class Batches:
    """The batches of a pipeline whose reader gives every input once.

    Attributes:
        count: The number of inputs.
        names: Each output's name in a dict of outputs, or None.
        are_labels: Whether each output is a reader's labels.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._schedule = driver_of(pipeline).schedule
        self.plan = self._schedule.plan
        self.size = pipeline.batch_size
        sampler = self.plan.epoch_sampler
        if sampler is None or self.plan.feeds:
            raise ValueError("expected a pipeline that has a reader, and no external_source")
        if sampler.options.num_shards > 1 or not sampler.ordering.gives_each_once:
            raise ValueError(
                "expected a reader that gives every input once: no shards, no weights, and a mix "
                "of its sources' own sizes"
            )
        if self._schedule.resources.replaces:
            raise ValueError(
                'expected on_error="skip" or "raise", since "replace" would give a bad input the '
                "result of another"
            )
        self._sampler = sampler
        self.dataset = sampler.dataset
        self.count = sampler.size
        self._batch_ends = sampler.share(0).batch_ends  # None unless the reader has buckets.
        self.resources = self._schedule.resources._replace(skips_misfits=True)
        self.names = structure_of(pipeline).names
        self.are_labels = [one.index == one.node.label_output for one in self.plan.outputs]
        self._at_once = _AT_ONCE

    @property
    def reader_outputs_used(self) -> list[bool]:
        """Whether anything reads each output of the reader."""
        assert self.plan.epoch_reader is not None
        return self.plan.outputs_used(self.plan.epoch_reader)

    def expect_units_of(self, size: int) -> None:
        """Prepare for set-ups that each go through `size` inputs, and so read far apart."""
        if (window := self.dataset.default_window) is not None:
            # Together, the units in flight span at most one window, which bounds the memory.
            self._at_once = min(max(window // size, 1), _AT_ONCE)
            self.dataset.expect(self._at_once * size if self._at_once > 1 else self.size)

    def __len__(self) -> int:
        return self._sampler.steps

    @property
    def has_buckets(self) -> bool:
        """Whether the inputs decide each batch's size."""
        return self._batch_ends is not None

    def start_of(self, number: int) -> int:
        """How many inputs the batches before this one have."""
        if self._batch_ends is None:
            return min(number * self.size, self.count)
        return int(self._batch_ends[number - 1]) if number else 0

    def indices(self, number: int) -> Array:
        """The index in the dataset of each member of a batch."""
        start = self.start_of(number)
        return self._sampler.rows(start, self.start_of(number + 1) - start).indices[:, 0]

    def compute(self, number: int, only: Array | None = None) -> SetUp[Computed]:
        """One batch, or `only` some of its members."""
        indices = self.indices(number).tolist()
        start = self.start_of(number)
        cursor = Cursor(place=start, epoch=0, iteration=number, sample=start)
        request = BatchRequest(cursor, len(indices), fed={}, only=only)
        outputs, skipped = yield from Interpreter(self.plan).run(request, self.resources)
        asked = range(len(indices)) if only is None else only.tolist()
        members = [member for member in asked if member not in skipped]
        errors = {member: failure.message for member, failure in skipped.items()}
        return Computed(indices, members, outputs, errors)

    def run(self, set_ups: Iterable[SetUp[T]]) -> Generator[T, None, None]:
        """Run some set-ups, a few at a time, and give their results in order."""
        tasks: deque[Task[T]] = deque()
        try:
            for set_up in set_ups:
                tasks.append(self._schedule.launch(set_up, tasks[-1] if tasks else None))
                if len(tasks) >= self._at_once:
                    yield tasks[0].result()
                    tasks.popleft()
            while tasks:
                yield tasks[0].result()
                tasks.popleft()
        finally:
            for task in tasks:
                task.cancel()
