"""What all compiled processors share."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.call_sites import calling_site
from dalilite._engine.declaring.compiled import recording_apart
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Names, Subgraph, parameter
from dalilite._engine.graph.nodes import DataNode


class Compiled:
    """The base of a compiled processor's class. By itself, it leaves all work to the original.

    Attributes:
        compile: What makes a compiled processor of an original, as unpickling needs.
    """

    original_class: ClassVar[type]
    compile: ClassVar[Callable[[Any], Any]]

    def obstacle(self) -> str:
        """Why calls with the processor's own settings run as they are, if they do."""
        return f"{type(self).__name__} has no translation"

    def __repr__(self) -> str:
        way = f"runs as it is: {obstacle}" if (obstacle := self.obstacle()) else "compiled"
        return f"dalilite.compile({type(self).__name__}): {way}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        original: Any = object.__new__(self.original_class)
        vars(original).update(vars(self))
        return type(self).compile, (original,)


def graph_of(function: Callable[[DataNode], Sequence[DataNode]]) -> Subgraph:
    """Record a function of one node."""
    with recording_apart():
        argument = parameter(calling_site("an argument"))
        return Subgraph([argument], function(argument))


def run_on(
    graph: Subgraph, arrays: Sequence[Array], layout: str, files: Sequence[str | None]
) -> list[Batch]:
    """A graph's outputs for some samples, on as many threads as PyTorch may use."""
    run = functools.partial(graph.run, [Batch.borrow(arrays, layout)], Names(files), 0)
    threads = torch.get_num_threads() if (torch := sys.modules.get("torch")) else None
    is_alone = len(arrays) == 1 or threads == 1
    result = eager.execute_here(run) if is_alone else eager.execute(run, threads)
    return [output.batch for output in result.outputs]
