"""What has to be read of all shards before the first batch: `where`, categories and buckets."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dalilite._engine.batches.arrays import Array

from .cells import category_key, category_text
from .columns import Column, values_of, within_lists
from .shards import Shards

_ROW = "dalilite: the row's number"
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def _columns_in(where: pc.Expression, schema: pa.Schema) -> list[str]:
    """An expression does not list its columns. They are those without which it fails."""
    empty = schema.empty_table()
    try:
        empty.filter(where)
    except (pa.ArrowException, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"where={where} does not fit the table: {reason:.300}") from None

    def needed(names: list[str]) -> list[str]:
        try:
            empty.drop_columns(names).filter(where)
        except pa.ArrowException:
            half = len(names) // 2
            return needed(names[:half]) + needed(names[half:]) if half else names
        return []

    return needed(schema.names)


def selected_rows(shards: Shards, where: Any) -> Array | None:
    """Each sample's row among those of all shards, or None if all rows are samples, in order."""
    if where is None:
        return shards.order
    if not isinstance(where, pc.Expression):
        raise TypeError(
            "expected an Arrow expression such as pyarrow.compute.field('split') == 'train', got "
            f"where={where!r:.80}"
        )
    first = shards.first_sound()
    names = _columns_in(where, shards.schemas[first]) or shards.schemas[first].names[:1]
    if unreadable := [name for name in names if name in shards.unreadable]:
        raise ValueError(shards.unreadable[unreadable[0]])

    def rows_of(shard: int) -> Array:
        start = int(shards.starts[shard])
        if shard in shards.damaged:
            return np.array([start])
        if lacking := set(names) - set(shards.schemas[shard].names):
            name = min(lacking)
            raise ValueError(f"{shards.name(shard)} has no column {name!r}, which where needs")
        found = [np.empty(0, np.int64)]
        for table in shards.scan(shard, names):
            numbered = table.append_column(_ROW, pa.array(np.arange(start, start + len(table))))
            try:
                found.append(numbered.filter(where)[_ROW].to_numpy())
            except pa.ArrowException as error:
                raise ValueError(f"where does not fit {shards.name(shard)}: {error}") from None
            start += len(table)
        return np.concatenate(found)

    rows = np.concatenate(list(shards.each(rows_of)))
    return rows if shards.order is None else shards.order[np.isin(shards.order, rows)]


def numbers_in(shards: Shards, column: Column) -> Array:
    """A float for each row of all shards; NaN where a row has none."""

    def of_shard(shard: int) -> Array:
        if column.top not in shards.schemas[shard].names:
            return np.full(shards.starts[shard + 1] - shards.starts[shard], np.nan)
        values = (values_of(column, chunk) for chunk in shards.chunks(shard, column.top))
        floats = [one.cast(pa.float64(), safe=False) for one in values]
        return pa.chunked_array(floats, pa.float64()).to_numpy()

    return np.concatenate(list(shards.each(of_shard)))


def keys_in(chunks: Iterable[pa.Array], column: Column) -> set[str]:
    """The `category_key` of each value in some chunks of a top-level column."""
    names: set[str] = set()

    def note(items: pa.Array) -> pa.Array:
        names.update(category_text(items, column).unique().drop_null().to_pylist())
        return items

    for chunk in chunks:
        within_lists(values_of(column, chunk), note)
    return set(map(category_key, names)) - {""}


def require_distinct(keys: Iterable[str], column: Column, remedy: str) -> None:
    """Raise if two names are likely one class, typed in two ways. Single letters are not."""
    spellings: dict[str, str] = {}
    for key in keys:
        plain = " ".join(unicodedata.normalize("NFKC", key).casefold().split()).removesuffix(".")
        if len(plain) > 1 and spellings.setdefault(plain, key) != key:
            raise ValueError(
                f"{column} has both {spellings[plain]!r} and {key!r}; spell them alike, or if they "
                f"are two classes, {remedy}"
            )


def in_sorted_order(keys: Iterable[str]) -> list[str]:
    """By value if all are numbers, and else in the byte order that class folders have."""
    ordered = sorted(keys)
    return sorted(ordered, key=float) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def given_keys(column: Column) -> list[str]:
    """The `category_key` of each name that the user gave, spelt as Arrow spells the cells."""
    assert column.names is not None
    texts = (
        name if isinstance(name, str) else pa.scalar(name).cast(pa.string()).as_py()
        for name in column.names
    )
    keys = [category_key(text or "") for text in texts]
    if len(set(keys) - {""}) < len(keys) or not keys:
        raise ValueError(f"expected distinct names for {column}, got {column.names!r:.200}")
    return keys
