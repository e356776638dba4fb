"""Where the rows of a batch came from."""

from __future__ import annotations

from typing import NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import Dataset


class Provenance(NamedTuple):
    """Which samples the rows of a batch are. This stays with them from stage to stage."""

    epochs: Array
    positions: Array
    """Where each sample stands in its epoch's order, counted over all shards."""
    indices: Array | None = None
    """Each sample's index in the dataset that it was read from."""
    dataset: Dataset | None = None
    origins: Array | None = None
    """After a permutation, the member of the batch that each row's data came from."""

    def source(self, row: int, reader_output: int = 0) -> str:
        """A row's `Dataset.source_info`; empty if no reader made it."""
        if self.dataset is None or self.indices is None:
            return ""
        return self.dataset.source_info(int(self.indices[row]), reader_output)

    def describe(self, row: int) -> str:
        """A row as an error message names it."""
        if self.dataset is None or self.indices is None:
            return f"sample {self.positions[row]} of epoch {self.epochs[row]}"
        return self.dataset.locate(int(self.indices[row]))

    def take(self, rows: Array) -> Provenance:
        """The provenance of some of the rows."""
        indices = None if self.indices is None else self.indices[rows]
        origins = None if self.origins is None else self.origins[rows]
        return Provenance(self.epochs[rows], self.positions[rows], indices, self.dataset, origins)
