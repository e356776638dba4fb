"""What a dataset holds in place of a pipeline's results, and how that is collated.

A `DataLoader`'s workers need only this module, so it imports no Numba.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data._utils.collate import default_collate_fn_map

from dalilite._engine.batches.arrays import Sample, own_copy


@dataclass(eq=False)
class Call:
    """One sample's inputs, by their names."""

    proxy_id: uuid.UUID
    inputs: dict[str, Sample]


@dataclass(eq=False)
class SamplePlaceholder:
    """Stands for one output of one sample."""

    call: Call
    output: int


@dataclass(eq=False)
class BatchPlaceholder:
    """Stands for one output of a batch. Those of its other outputs have the very same `calls`."""

    calls: tuple[Call, ...] = field(repr=False)
    output: int


def _collate(samples: Sequence[Any], *, collate_fn_map: object = None) -> BatchPlaceholder:
    first = samples[0]
    for sample in samples:
        is_placeholder = isinstance(sample, SamplePlaceholder)
        if not is_placeholder or sample.output != first.output:
            raise TypeError("expected the same output of the proxy in this place of every sample")
        if sample.call.proxy_id != first.call.proxy_id:
            raise TypeError("expected the samples of one batch to use one DALIServer's proxy")
    return BatchPlaceholder(tuple(sample.call for sample in samples), first.output)


# PyTorch's manual names this dict as the way to extend `default_collate`.
default_collate_fn_map[SamplePlaceholder] = _collate


class Proxy:
    """Takes a sample for each of a pipeline's inputs, and returns a placeholder for each output.

    Several inputs go by their names, and a single one by position too.
    """

    def __init__(self, input_names: Sequence[str], num_outputs: int) -> None:
        self.id = uuid.uuid4()
        self._input_names = list(input_names)
        self._num_outputs = num_outputs

    def __call__(self, *sample: Any, **inputs: Any) -> Any:
        if len(sample) == len(self._input_names) == 1 and not inputs:
            inputs = {self._input_names[0]: sample[0]}
        elif sample or inputs.keys() != set(self._input_names):
            raise TypeError(
                f"expected the inputs {self._input_names} by name, got {len(sample)} by position "
                f"and {list(inputs)}"
            )
        call = Call(self.id, {name: own_copy(value) for name, value in inputs.items()})
        outputs = tuple(SamplePlaceholder(call, output) for output in range(self._num_outputs))
        return outputs if len(outputs) > 1 else outputs[0]
