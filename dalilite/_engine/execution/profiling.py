"""Where a pipeline's time goes.

Any thread that works on a batch appends to that batch's `BatchTimings`, and to the trace; appending
to a list is atomic. The totals are written only by the thread that takes the batch, once its task
has ended.
"""

import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from dalilite._engine.graph.nodes import Node
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import Work
from dalilite._engine.rows.program import Program

Chain = tuple[Node, ...]
"""A stage, after the earlier ones that were fused into it."""

Part = Chain | Program | str
"""What time is spent on."""

_SET_UP = "set-up, in Python"
_SOURCES = "external sources"
_ELSEWHERE = "network or worker processes"
_OUTSIDE_THE_POOL = _SOURCES, _ELSEWHERE
_MOST_EVENTS = 200_000


def _label(part: Part) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, Program):
        return ", ".join(part.time_shares())
    names = [node.site.operator.removeprefix("fn.") for node in part]
    return " + ".join(names) or "gathering the outputs"


class Profile:
    """Totals over the batches that were handed out. Printing it gives a report.

    In a ``with`` block it starts again from zero, and also traces each job, which slows them a
    little. `save` writes that trace.

    Attributes:
        batches: How many batches were handed out.
        samples: How many samples they had.
        elapsed: The seconds from asking for the first batch to receiving the last.
        waited: The part of `elapsed` that the caller spent waiting for batches.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.is_tracing = False
        self.restart()

    def restart(self) -> None:
        """Forget all batches so far."""
        self.batches = self.samples = 0
        self.elapsed = self.waited = self._start = 0.0
        self._seconds = defaultdict[Part, float](float)
        self._events: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self.restart()
        self.is_tracing = True
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_tracing = False

    def count(self, timings: "BatchTimings", samples: int, asked: float, now: float) -> None:
        """Add a batch that was asked for at the time `asked`, and is handed out `now`."""
        self._start = self._start or asked
        self.batches += 1
        self.samples += samples
        self.elapsed = now - self._start
        self.waited += now - asked
        for part, seconds in timings.times:
            self._seconds[part] += seconds
        if self.is_tracing:
            self.trace("waiting for a batch", asked, now, None)

    def trace(self, part: Part, start: float, end: float, thread: int | None, **facts: Any) -> None:
        """Add a span to the trace, if one is being taken. Thread None is the caller's."""
        if self.is_tracing and len(self._events) < _MOST_EVENTS:
            event = {
                "name": _label(part),
                "ph": "X",  # In the Trace Event Format, a complete event. It counts microseconds.
                "pid": 1,
                "ts": start * 1e6,
                "dur": (end - start) * 1e6,
                "tid": 0 if thread is None else thread + 1,
                "args": facts,
            }
            self._events.append(event)

    @property
    def stages(self) -> list[tuple[str, float]]:
        """Each stage, with those fused into it, and its seconds on all threads; longest first."""
        totals: dict[str, float] = defaultdict(float)
        for part, seconds in self._seconds.items():
            shares = part.time_shares() if isinstance(part, Program) else {_label(part): 1.0}
            for label, share in shares.items():
                totals[label] += share * seconds
        return sorted(totals.items(), key=lambda item: -item[1])

    @property
    def busy(self) -> float:
        """The share of the time in which the pool's threads worked."""
        working = sum(
            seconds for part, seconds in self._seconds.items() if part not in _OUTSIDE_THE_POOL
        )
        return min(working / (self.threads * self.elapsed), 1) if self.elapsed else 0

    @property
    def bottleneck(self) -> str:
        """What sets the pace."""
        if self.waited < 0.1 * self.elapsed:
            return "the loop that takes the batches"
        names = [name for name, _ in self.stages]
        if self.busy >= 0.8:  # Whatever happens elsewhere then keeps up with the pool.
            names = [name for name in names if name not in _OUTSIDE_THE_POOL]
        return names[0] if names else "unknown"

    def __repr__(self) -> str:
        if not self.batches:
            return "No batch has been taken yet."
        total = sum(self._seconds.values())
        rate = self.samples / self.elapsed
        waiting = self.waited / self.elapsed
        lines = [f"{'ms a batch':>10}  {'share':>5}  stage (+ joins those that were fused)"]
        lines += [
            f"{1e3 * seconds / self.batches:10.2f}  {seconds / total:5.0%}  {name}"
            for name, seconds in self.stages
        ]
        lines += [
            f"{self.batches:,} batches in {self.elapsed:.2f} s: {rate:,.0f} samples a second.",
            f"The {self.threads} threads were busy {self.busy:.0%} of the time.",
            f"The loop waited for {self.waited:.2f} s, {waiting:.0%} of its time.",
            f"Bottleneck: {self.bottleneck}.",
        ]
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trace of the latest ``with`` block, for https://ui.perfetto.dev."""
        if not self._events:
            raise ValueError("there is no trace; take batches inside `with pipe.profile():`")
        names = ["loop", *(f"worker {index}" for index in range(self.threads))]
        threads = [
            {"name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": {"name": name}}
            for tid, name in enumerate(names)
        ]
        Path(path).write_text(json.dumps({"traceEvents": threads + self._events}))


class BatchTimings:
    """The times of one batch.

    Attributes:
        part: What is being computed.
    """

    def __init__(self, profile: Profile, number: int) -> None:
        self._profile = profile
        self._number = number
        self.part: Part = ()
        self.times: list[tuple[Part, float]] = []

    @property
    def seconds(self) -> float:
        """All time that its stages took."""
        return sum([seconds for part, seconds in self.times if part is not _SOURCES])

    def _add(self, part: Part, start: float, **facts: Any) -> None:
        end = time.perf_counter()
        self.times.append((part, end - start))
        if self._profile.is_tracing:
            thread = ThreadState.current().index
            self._profile.trace(part, start, end, thread, batch=self._number, **facts)

    def set_up(self, start: float) -> None:
        """Note the time since `start` as Python's."""
        self._add(_SET_UP, start)

    def pulled(self, start: float) -> None:
        """Note the time since `start` as the feeds'."""
        self._add(_SOURCES, start)

    def awaited(self, start: float) -> None:
        """Note the time since `start` as spent outside this process, on none of our threads."""
        self.times.append((_ELSEWHERE, time.perf_counter() - start))

    def worked(self, start: float) -> None:
        """Note the time since `start` as spent on the current `part`."""
        self.times.append((self.part, time.perf_counter() - start))

    def drain(self, work: Work, thread: ThreadState, *, interruptible: bool) -> bool:
        """As `Work.drain`, noting the time. While a trace is taken, it notes each job apart."""
        while self._profile.is_tracing:
            thread.interrupted = True  # That makes it stop after one job.
            start = time.perf_counter()
            is_done = work.drain(thread, interruptible=True)
            thread.interrupted = False
            if is_done:
                return True
            self._add(self.part, start, job=thread.row, priority=work.cost[thread.row].item())
        start = time.perf_counter()
        is_done = work.drain(thread, interruptible=interruptible)
        self.worked(start)
        return is_done
