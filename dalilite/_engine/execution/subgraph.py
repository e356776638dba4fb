"""A graph that is called like a function: on batches that the caller gives, with no reader."""

import secrets
import sys
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from dalilite._engine.batches.batch import Batch, row_numbers
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter, Result
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Cursor, Fed
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import CallSite

_POSITION_BITS = 62
_NO_CURSOR = Cursor()


def _unbound(context: object) -> NoReturn:
    raise RuntimeError("this node is a parameter of a compiled function, and has no value here")


def parameter(site: CallSite) -> DataNode:
    """A node that stands for one argument of a `Subgraph`."""
    return Node(_unbound, site=site).outputs()[0]


def fresh_position() -> int:
    """A random place in the random streams, from the operating system."""
    return secrets.randbits(_POSITION_BITS)


def seeded_position() -> int:
    """Likewise, but from PyTorch's generator if that is loaded, so that its seed repeats it."""
    if (torch := sys.modules.get("torch")) is None:
        return fresh_position()
    return int(torch.empty((), dtype=torch.int64).random_(1 << _POSITION_BITS))


class Names(Dataset):
    """What errors call the samples of one call: their files, if they came from any."""

    def __init__(self, files: Sequence[str | None]) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return self._files[index] or ""

    def locate(self, index: int) -> str:
        return self._files[index] or f"sample {index}"

    @property
    def fingerprint(self) -> str:
        return ""


class Subgraph:
    """The stages between some parameters and some outputs. Any number of threads may call it.

    Attributes:
        is_random: Whether any stage draws random numbers.
    """

    def __init__(
        self,
        parameters: Sequence[DataNode],
        outputs: Sequence[DataNode],
        sinks: Sequence[DataNode] = (),
    ) -> None:
        # The seed is fixed. Calls differ by their samples' positions in the random streams.
        self.plan = Plan(outputs, sinks, batch_size=1, seed=0)
        if sources := [*self.plan.samplers, *self.plan.feeds]:
            raise ValueError(f"{sources[0].site} needs a pipeline; give the data as an argument")
        self.is_random = bool(self.plan.keys)
        self._parameters = [one.node for one in parameters]
        self._interpreter = Interpreter(self.plan)

    def run(
        self, arguments: Sequence[Batch], names: Names, position: int, resources: Resources
    ) -> SetUp[Result]:
        """Compute the outputs for a batch of each parameter, whose rows start at `position`."""
        indices = row_numbers(count := len(names))
        provenance = Provenance(np.zeros(count, np.int64), indices + position, indices, names)
        fed: dict[Node, Fed] = {
            node: (batch,) for node, batch in zip(self._parameters, arguments, strict=True)
        }
        request = BatchRequest(_NO_CURSOR, count, fed, provenance=provenance)
        return self._interpreter.run(request, resources)
