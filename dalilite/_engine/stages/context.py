"""What a set-up function is given besides its inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.pool.thread_pool import with_others
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.stages.errors import CallSite, explain
from dalilite._engine.stages.faults import is_bad_data
from dalilite._engine.stages.sample_cache import SampleCache
from dalilite._engine.stages.skipping import Failure, Skip

Outcomes = tuple[Mapping[int, Any], Mapping[int, BaseException]]


class Resources(NamedTuple):
    """What all stages of a pipeline share.

    Attributes:
        memory: Where outputs come from.
        threads: How many threads share the work.
        skips: Whether bad samples are left out, and not raised.
        skips_misfits: Whether a sample that an option does not fit is left out too, if others fit.
        replaces: Whether another sample takes the place of one that is left out.
    """

    memory: Recycler
    threads: int
    skips: bool = False
    cache: SampleCache | None = None
    skips_misfits: bool = False
    replaces: bool = False


@dataclass(slots=True)
class OpContext:
    """One operator's turn on one batch, which may have any number of rows, or none.

    Attributes:
        provenance: Which samples these are.
        members: Each row's number in the batch as it was planned, before anything was skipped.
        state: A reader's dataset.
        memo: Outlasts the attempts that a batch takes when samples are skipped.
        used: For a reader, whether anything reads each output. It may give None for the others.
    """

    site: CallSite
    provenance: Provenance
    members: Array
    resources: Resources
    key: np.uint64 | None
    state: Any
    memo: dict[Any, Any]
    used: Sequence[bool] = ()

    @property
    def memory(self) -> Recycler:
        """Where outputs come from."""
        return self.resources.memory

    def __len__(self) -> int:
        return len(self.members)

    @property
    def indices(self) -> Array:
        """In a reader's stage, each row's index in its dataset."""
        assert self.provenance.indices is not None
        return self.provenance.indices

    def take(self, rows: Array) -> "OpContext":
        """The same turn, on a subset of the rows."""
        rest = self.resources, self.key, self.state, self.memo, self.used
        return OpContext(self.site, self.provenance.take(rows), self.members[rows], *rest)

    def reorder(self, rows: Array) -> None:
        """Note that the output's data comes from these rows, which later errors then name."""
        moved = self.provenance._replace(origins=self._origins).take(rows)
        self.provenance = self.provenance._replace(indices=moved.indices, origins=moved.origins)

    @property
    def _origins(self) -> Array:
        return self.members if self.provenance.origins is None else self.provenance.origins

    def allocate(self, shapes: Array, dtype: DTypeLike, layout: str = "") -> Batch:
        """An uninitialized output."""
        return Batch.allocate(self.memory, shapes, dtype, layout)

    def random_keys(self) -> Array:
        """A key for `seeds.unit` for each row, from only the seed, the epoch and the position."""
        assert self.key is not None
        keys = np.empty(len(self), np.int64)
        seeds.fill_keys(self.key, self.provenance.epochs, self.provenance.positions, keys)
        return keys.view(np.uint64)

    def require(self, valid: Array, complaint: Callable[[int], str]) -> None:
        """Raise ValueError for the rows in which anything of `valid` is false."""
        if np.count_nonzero(valid) < valid.size:
            misfits = np.flatnonzero(~valid.reshape(len(valid), -1).all(axis=1))
            self.refuse(misfits.tolist(), complaint)

    def refuse(self, rows: list[int], complaint: Callable[[int], str]) -> NoReturn:
        """An option does not fit some rows. Skip all of them, or else name the first."""
        if not self.resources.skips_misfits:
            self._fail({rows[0]: ValueError(complaint(rows[0]))})
        errors = {row: ValueError(complaint(row)) for row in rows}
        members = {int(self._origins[row]): self._skipped(row, errors[row]) for row in rows}
        explain(errors[rows[0]], f"{self.site}, on {self.provenance.describe(rows[0])}")
        raise Skip(members, errors[rows[0]])

    def reject(self, errors: Mapping[int, BaseException]) -> None:
        """Report the rows whose data is bad, if there are any. All bad data passes through here."""
        if errors and self.resources.skips:
            if serious := {row: one for row, one in errors.items() if not is_bad_data(one)}:
                self._fail(serious)
            raise Skip(
                {int(self._origins[row]): self._skipped(row, one) for row, one in errors.items()}
            )
        if errors:
            self._fail(errors)

    def _skipped(self, row: int, error: BaseException) -> Failure:
        return Failure(self.site, self.provenance.describe(row), str(error) or repr(error))

    def once(self, compute: Callable[[Array], SetUp[Outcomes]]) -> SetUp[list[Any]]:
        """A result for each row, from code that must not see a sample again after a skip.

        `compute` takes the rows that it has not seen, and returns their results and their errors.
        """
        members = self.members.tolist()
        unseen = [row for row, member in enumerate(members) if member not in self.memo]
        results, errors = yield from compute(np.array(unseen, np.int64))
        self.memo.update((members[row], result) for row, result in results.items())
        self.reject(errors)
        return [self.memo[member] for member in members]

    def _fail(self, errors: Mapping[int, BaseException]) -> NoReturn:
        explained = [
            explain(errors[row], f"{self.site}, on {self.provenance.describe(row)}")
            for row in sorted(errors)
        ]
        raise with_others(explained[0], explained[1:])
