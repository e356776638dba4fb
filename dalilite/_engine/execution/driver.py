"""Taking batches from a schedule: by loops, by DALI's endless stream, and from several threads.

Whoever takes a batch, moves the position or starts a loop holds `Driver.lock` throughout, so the
schedule has one caller at a time. Feeding and saving take no lock: a thread that waits for a fed
batch holds it, and the position is a single immutable value.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from dalilite._engine.execution import checkpoint
from dalilite._engine.execution.interpreter import Outputs
from dalilite._engine.execution.schedule import LastStep, Schedule
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.locks import ProcessLock
from dalilite._engine.sampling.feeding import Fed, Feed
from dalilite._engine.sampling.sampler import LastBatch
from dalilite._engine.stages.errors import blaming


class Driver:
    """A built pipeline, as its own methods, the plugins and the command line use it.

    Args:
        schedule: What hands out the batches.
        expected: By ``"dtype"``, ``"ndim"`` and ``"layout"``, what the outputs must have.

    Attributes:
        stream_ended: Whether a source has ended `run`'s stream, which then needs a reset.
        loaded_state: The latest state that it went on from.
    """

    def __init__(self, schedule: Schedule, expected: Mapping[str, Any]) -> None:
        self.schedule = schedule
        self.plan = schedule.plan
        self.lock = ProcessLock()
        self.stream_ended = False
        self.loaded_state: checkpoint.State | None = None
        self._expected = {name: wanted for name, wanted in expected.items() if wanted is not None}
        self._loop: weakref.ref[Loop] | None = None
        self._next_loops_epoch: int | None = None

    def take(self, last_batch: LastBatch) -> Outputs | None:
        """The next batch, or None at the end of an epoch. The caller holds the lock."""
        result = self.schedule.take(last_batch)
        if isinstance(result, Exception):
            try:
                raise result
            finally:
                del result  # Or the error and this frame would keep each other, and the threads.
        if result is not None and self._expected and len(result[0]):
            self._require_expected(result)
        return result

    def expected(self, name: str) -> list[Any]:
        """The ``"dtype"``, ``"ndim"`` or ``"layout"`` that each output must have, or None."""
        given = self._expected.get(name)
        return list(given) if isinstance(given, list | tuple) else [given] * len(self.plan.outputs)

    def _require_expected(self, outputs: Outputs) -> None:
        for name in self._expected:
            wanted = self.expected(name)
            if len(wanted) != len(outputs):
                raise ValueError(f"output_{name} lists {len(wanted)} outputs of {len(outputs)}")
            for index, (output, want) in enumerate(zip(outputs, wanted, strict=True)):
                got = output.dtype if name == "dtype" else getattr(output, name)()
                if want is not None and got != want:
                    raise ValueError(
                        f"expected output {index} to have {name} {want!r}, got {got!r}"
                    )

    def run(self, inputs: Mapping[str, Any]) -> Outputs:
        """Feed some batches by name, and take the stream's next, or raise StopIteration."""
        pushed = []
        with self.lock.get():
            try:
                for name, data in inputs.items():
                    pushed.append(self.push(name, data, None))
                self._leave_loop()
                if not self.stream_ended:
                    if (outputs := self.take(LastBatch.NONE)) is not None:
                        return outputs
                    self.stream_ended = True
            except BaseException:
                # Or the next call would get the results for this one's inputs.
                for feed, fed in pushed:
                    feed.withdraw(fed)
                raise
        raise StopIteration

    def push(self, source: DataNode | str, data: Any, layout: str | None) -> tuple[Feed, Fed]:
        """Queue a batch for the feed that is given as a node, or by its name."""
        for node, feed in self.plan.feeds.items():
            is_meant = (
                source.node is node if isinstance(source, DataNode) else source == node.site.name
            )
            if is_meant:
                with blaming(node.site):
                    return feed, feed.push(data, layout, self.schedule.resources.memory)
        raise KeyError(f"the outputs of this pipeline use no external_source {source!r}")

    def start_loop(
        self,
        owner: object,
        last_batch: LastBatch = LastBatch.EXACT,
        first_iteration: int = 0,
        last_step: LastStep | None = None,
    ) -> Loop:
        """Begin the next epoch, and abandon any earlier loop. The new one keeps `owner` alive.

        Args:
            first_iteration: How many of the epoch's first batches to leave out.
            last_step: As `Schedule.last_step`, for as long as this loop has the pipeline.
        """
        with self.lock.get():
            self._leave_loop()
            self.schedule.start_epoch()
            self.stream_ended = False
            self.schedule.last_step = last_step
            self._loop = weakref.ref(loop := Loop(self, owner, last_batch, first_iteration))
        return loop

    def next_in_loop(self, loop: Loop) -> Outputs | None:
        """A loop's next batch, or None once it is over."""
        with self.lock.get():
            if loop.is_over:
                return None
            if self._loop is None or self._loop() is not loop:
                raise RuntimeError(
                    "this epoch was abandoned, because another loop, run() or a loaded state took "
                    "over the pipeline"
                )
            if not loop.has_begun:
                self.schedule.pass_over(loop.first_iteration, loop.last_batch)
            loop.has_begun = True
            if (outputs := self.take(loop.last_batch)) is None:
                loop.is_over = True
                self._leave_loop()
            return outputs

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop that gives a batch. One under way goes on as it is."""
        with self.lock.get():
            self._next_loops_epoch = epoch
            if not self._is_in_loop:
                self._enter_chosen_epoch()

    def load(self, state: checkpoint.State) -> None:
        """Go on from a saved state. So does a loop that has given no batch yet."""
        with self.lock.get():
            checkpoint.load(self.schedule, state)
            self.loaded_state = state
            self.stream_ended = False
            self._next_loops_epoch = None
            if self._is_in_loop:
                self._loop = None

    @property
    def _is_in_loop(self) -> bool:
        """Whether a loop has given batches, and may ask for more."""
        loop = self._loop() if self._loop else None
        return loop is not None and loop.has_begun

    def _enter_chosen_epoch(self) -> None:
        if self._next_loops_epoch is not None:
            self.schedule.set_epoch(self._next_loops_epoch)
            self._next_loops_epoch = None

    def _leave_loop(self) -> None:
        self._loop = None
        self.schedule.last_step = None
        self._enter_chosen_epoch()


class Loop(Iterator[Outputs]):
    """One loop over a pipeline. Unlike a generator, it can go on after a batch has raised."""

    def __init__(
        self, driver: Driver, owner: object, last_batch: LastBatch, first_iteration: int
    ) -> None:
        self._driver = driver
        self._owner = owner
        self.last_batch = last_batch
        self.first_iteration = first_iteration
        self.has_begun = False
        self.is_over = False

    def __next__(self) -> Outputs:
        if (outputs := self._driver.next_in_loop(self)) is None:
            raise StopIteration
        return outputs
