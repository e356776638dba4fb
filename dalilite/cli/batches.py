"""A pipeline's first epoch as fixed batches, which can be computed in any order."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import NamedTuple, TypeVar

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter, Outputs
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.feeding import Cursor
from dalilite.pipeline import Pipeline, driver_of

T = TypeVar("T")
_IN_FLIGHT = 3


class Computed(NamedTuple):
    """A batch: its indices in the dataset, the members that `outputs` has, and others' errors."""

    indices: list[int]
    members: list[int]
    outputs: Outputs
    errors: dict[int, str]


class Batches:
    """The batches of a pipeline whose reader gives every input once."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._schedule = driver_of(pipeline).schedule
        self.plan, self.size = self._schedule.plan, pipeline.batch_size
        if (lead := self.plan.epoch_sampler) is None or self.plan.feeds:
            raise ValueError("expected a pipeline that has a reader, and no external_source")
        if lead.options.num_shards > 1 or lead.options.draws:
            raise ValueError(
                "expected a reader that gives every input once: no shards, and no weights"
            )
        self._lead, self.dataset = lead, lead.dataset
        self.resources = self._schedule.resources._replace(skips_misfits=True)

    def __len__(self) -> int:
        return self._lead.steps

    def indices(self, number: int) -> Array:
        """The index in the dataset of each member of a batch."""
        start = number * self.size
        indices = self._lead.rows(start, min(self.size, len(self.dataset) - start)).indices
        assert indices is not None
        return indices

    def compute(self, number: int, only: Array | None = None) -> SetUp[Computed]:
        """One batch, or `only` some of its members."""
        indices, start = self.indices(number).tolist(), number * self.size
        step = BatchRequest(Cursor(start, 0, number, start), len(indices), {}, only=only)
        outputs, skipped = yield from Interpreter(self.plan).run(step, self.resources)
        asked = range(len(indices)) if only is None else only.tolist()
        members = [member for member in asked if member not in skipped]
        errors = {
            member: reason.partition(f"on {source}: ")[2]
            for member, (source, reason) in skipped.items()
        }
        return Computed(indices, members, outputs, errors)

    def run(self, works: Iterable[SetUp[T]]) -> Generator[T, None, None]:
        """Run some steps, a few at a time, and give their results in order."""
        tasks: deque[Task[T]] = deque()
        try:
            for steps in works:
                tasks.append(self._schedule.launch(steps, tasks[-1] if tasks else None))
                if len(tasks) > _IN_FLIGHT:
                    yield tasks[0].result()
                    tasks.popleft()
            while tasks:
                yield tasks[0].result()
                tasks.popleft()
        finally:
            for task in tasks:
                task.cancel()
