"""Timing several loaders in turns, so that a noisy machine hits all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

Step = Callable[[], object]
"""Takes the next batch."""

_WARM_UP_STEPS = 6  # More than any contender prefetches, so that no clock starts with a head start.


def _rate(step: Step, seconds: float, prefetches: bool) -> float:
    # Brief turns are for one operator in a pipeline, which is at most three batches ahead.
    warm_up, least = (2, 2) if not prefetches else (_WARM_UP_STEPS, 10) if seconds > 0.5 else (3, 4)
    for _ in range(warm_up):
        step()
    start, count = time.perf_counter(), 0
    # An even count, since two workers tend to finish their batches in pairs.
    while (elapsed := time.perf_counter() - start) < seconds or count < least or count % 2:
        step()
        count += 1
    # Prefetching must end before the next one's turn, and OpenMP's threads must stop spinning.
    time.sleep(min(warm_up * elapsed / count, 1.0) if prefetches else 0.01)
    return count / elapsed


def race(
    steps: Mapping[str, Step], rounds: int, seconds: float, *, prefetches: bool = True
) -> dict[str, float]:
    """Each contender's median rate, in batches a second."""
    rates: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            rates[name].append(_rate(step, seconds, prefetches))
    return {name: statistics.median(values) for name, values in rates.items()}
