"""Remembering a method's latest results."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def remembers(count: int) -> Callable[[Method], Method]:
    """Keep a pure method's results for its latest `count` sets of positional arguments.

    Unlike `functools.lru_cache`, this keeps them with each object, and frees them with it. Two
    threads that race only compute a result twice.
    """

    def decorate(method: Method) -> Method:
        attribute = f"_results_of{method.__name__}"

        @functools.wraps(method)
        def call(self: object, *arguments: Any) -> Any:
            results = getattr(self, attribute, {})
            if arguments not in results:
                # The oldest goes first, so that its memory is free for the computation.
                results = dict(list(results.items())[max(len(results) + 1 - count, 0) :])
                setattr(self, attribute, results)
                results = results | {arguments: method(self, *arguments)}
                setattr(self, attribute, results)
            return results[arguments]

        return cast(Method, call)

    return decorate
