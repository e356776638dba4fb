"""What a set-up function is given besides its inputs, and how its errors are explained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from dalilite import seeds
from dalilite.batch import Array, Batch, Rows
from dalilite.faults import is_bad_data
from dalilite.graph import Site
from dalilite.memory import Recycler
from dalilite.pool import with_others
from dalilite.skipping import Skip, Skipped
from dalilite.work import Steps

if TYPE_CHECKING:
    from dalilite.sample_cache import SampleCache

Outcomes = tuple[Mapping[int, Any], Mapping[int, BaseException]]


def explain(error: BaseException, place: object) -> BaseException:
    """Say in `error`, once, where it happened. Its type stays."""
    if not isinstance(error, Exception) or hasattr(error, "_explained"):
        return error
    vars(error)["_explained"] = True
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{place}: {error.strerror}"
    elif type(error).__str__ in (BaseException.__str__, OSError.__str__) and len(error.args) == 1:
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"In {place}")
    return error


class blaming:
    """Explains whatever its ``with`` block raises as coming from an operator."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            explain(error, self._site)


class Resources(NamedTuple):
    """What all stages of a pipeline share.

    Attributes:
        memory: Where outputs come from.
        threads: How many will share the work.
        skips: Whether bad samples are left out, and not raised.
        skips_misfits: Whether those that an option does not fit are too, unless none fits.
    """

    memory: Recycler
    threads: int
    skips: bool = False
    cache: "SampleCache | None" = None
    skips_misfits: bool = False


@dataclass(slots=True)
class Stage:
    """One operator's turn on one batch, which may have any number of rows, or none.

    Attributes:
        rows: Which samples these are.
        members: Each row's number in the batch as it was planned, before anything was skipped.
        state: A reader's dataset, or what was pulled from a feed.
        memo: Outlasts the attempts that a batch takes when samples are skipped.
    """

    site: Site
    rows: Rows
    members: Array
    resources: Resources
    key: np.uint64 | None
    state: Any
    memo: dict[Any, Any]

    @property
    def memory(self) -> Recycler:
        """Where outputs come from."""
        return self.resources.memory

    def __len__(self) -> int:
        return len(self.members)

    @property
    def indices(self) -> Array:
        """In a reader's stage, each row's index in its dataset."""
        assert self.rows.indices is not None
        return self.rows.indices

    def take(self, rows: Array) -> "Stage":
        """The same turn, on a subset of the rows."""
        rest = self.resources, self.key, self.state, self.memo
        return Stage(self.site, self.rows.take(rows), self.members[rows], *rest)

    def reorder(self, rows: Array) -> None:
        """Note that the output's data comes from these rows, which later errors then name."""
        moved = self.rows._replace(origins=self._origins).take(rows)
        self.rows = self.rows._replace(indices=moved.indices, origins=moved.origins)

    @property
    def _origins(self) -> Array:
        return self.members if self.rows.origins is None else self.rows.origins

    def allocate(self, shapes: Array, dtype: DTypeLike, layout: str = "") -> Batch:
        """An uninitialized output."""
        return Batch.allocate(self.memory, shapes, dtype, layout)

    def random_keys(self) -> Array:
        """A key for `seeds.unit` for each row, from only the seed, the epoch and the position."""
        assert self.key is not None
        keys = np.empty(len(self), np.int64)
        seeds.fill_keys(self.key, self.rows.epochs, self.rows.positions, keys)
        return keys.view(np.uint64)

    def require(self, valid: Array, complaint: Callable[[int], str]) -> None:
        """Raise ValueError for the rows in which anything of `valid` is false."""
        if np.count_nonzero(valid) < valid.size:
            misfits = np.flatnonzero(~valid.reshape(len(valid), -1).all(axis=1))
            self._refuse(misfits.tolist(), complaint)

    def complain(self, row: int, complaint: Callable[[int], str]) -> None:
        """Raise ValueError for `row`, unless it is -1, by which routines say that all is well."""
        if row >= 0:
            self._refuse([row], complaint)

    def _refuse(self, rows: list[int], complaint: Callable[[int], str]) -> NoReturn:
        """An option does not fit some rows. Skip all of them, or else name the first."""
        if not self.resources.skips_misfits:
            self._fail({rows[0]: ValueError(complaint(rows[0]))})
        errors = {row: ValueError(complaint(row)) for row in rows}
        members = {int(self._origins[row]): self._skipped(row, errors[row]) for row in rows}
        explain(errors[rows[0]], f"{self.site}, on {self.rows.describe(rows[0])}")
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

    def _skipped(self, row: int, error: BaseException) -> Skipped:
        source = self.rows.describe(row)
        return Skipped(source, f"{self.site}, on {source}: {str(error) or repr(error)}")

    def once(self, compute: Callable[[Array], Steps[Outcomes]]) -> Steps[list[Any]]:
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
            explain(errors[row], f"{self.site}, on {self.rows.describe(row)}")
            for row in sorted(errors)
        ]
        raise with_others(explained[0], explained[1:])
