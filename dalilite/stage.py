"""What a set-up function is given besides its inputs, and how its errors are explained."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from dalilite import seeds
from dalilite.batch import Array, Batch, Rows
from dalilite.graph import Site
from dalilite.memory import Recycler
from dalilite.pool import with_others


def explain(error: BaseException, place: object) -> BaseException:
    """Say in `error`, once, where it happened. Its type stays."""
    if not isinstance(error, Exception) or hasattr(error, "_explained"):
        return error
    vars(error)["_explained"] = True
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{place}: {error.strerror}"
    elif type(error).__str__ is BaseException.__str__ and len(error.args) == 1:
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"In {place}")
    return error


@contextmanager
def blaming(site: Site) -> Iterator[None]:
    """Explain whatever the block raises as coming from an operator."""
    try:
        yield
    except Exception as error:
        explain(error, site)
        raise


class Resources(NamedTuple):
    """Where outputs come from, and how many threads will share the work."""

    memory: Recycler
    threads: int


class Stage:
    """One operator's turn on one batch, which may have any number of rows, or none.

    Attributes:
        rows: Which samples these are.
        state: A reader's dataset, or what was pulled from a feed.
    """

    def __init__(
        self, site: Site, rows: Rows, resources: Resources, key: np.uint64 | None, state: Any
    ) -> None:
        self.site, self.rows, self.resources, self.state = site, rows, resources, state
        self.memory, self._key = resources.memory, key

    def __len__(self) -> int:
        return len(self.rows.positions)

    @property
    def indices(self) -> Array:
        """In a reader's stage, each row's index in its dataset."""
        assert self.rows.indices is not None
        return self.rows.indices

    def take(self, rows: Array) -> "Stage":
        """The same turn, on a subset of the rows."""
        return Stage(self.site, self.rows.take(rows), self.resources, self._key, self.state)

    def allocate(self, shapes: Array, dtype: DTypeLike, layout: str = "") -> Batch:
        """An uninitialized output."""
        return Batch.allocate(self.memory, shapes, dtype, layout)

    def random_keys(self) -> Array:
        """A key for `seeds.unit` for each row, from only the seed, the epoch and the position."""
        assert self._key is not None
        keys = np.empty(len(self), np.int64)
        seeds.fill_keys(self._key, self.rows.epochs, self.rows.positions, keys)
        return keys.view(np.uint64)

    def require(self, valid: Array, complaint: Callable[[int], str]) -> None:
        """Raise ValueError for the first row in which anything of `valid` is false."""
        if np.count_nonzero(valid) < valid.size:
            self.complain(int(valid.reshape(len(valid), -1).all(axis=1).argmin()), complaint)

    def complain(self, row: int, complaint: Callable[[int], str]) -> None:
        """Raise ValueError for `row`, unless it is -1, by which routines say that all is well."""
        if row >= 0:
            self._fail({row: ValueError(complaint(row))})

    def reject(self, errors: Mapping[int, BaseException]) -> None:
        """Report the rows whose data is bad, if there are any. All bad data passes through here."""
        if errors:
            self._fail(errors)

    def _fail(self, errors: Mapping[int, BaseException]) -> NoReturn:
        explained = [
            explain(errors[row], f"{self.site}, on {self.rows.describe(row)}")
            for row in sorted(errors)
        ]
        raise with_others(explained[0], explained[1:])
