"""The kind that a column has in all shards together."""

import numpy as np
import pyarrow as pa

from .cells import Content, Kind, kind_of
from .columns import Column, Role
from .shards import Shards

_ONLY_EMPTY_LISTS = Kind(Content.NUMBERS, np.dtype(np.float64), 1)


class Kinds(dict[Column, Kind]):
    """Each column's kind, found when it is first asked for. That raises if it cannot be read."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def __missing__(self, column: Column) -> Kind:
        shards = self._shards
        if column.top in shards.unreadable:
            raise ValueError(shards.unreadable[column.top])
        first_shards: dict[pa.DataType, int] = {}
        for shard, schema in enumerate(shards.schemas):
            if schema.get_field_index(column.top) >= 0:
                first_shards.setdefault(schema.field(column.top).type, shard)
        common = None
        for top_type, shard in first_shards.items():
            own = kind_of(column, top_type)
            if own is None:
                continue
            here = f"{top_type} in {shards.name(shard)}"
            if common is None:
                common, first = own, here
            elif (own.content, own.ndim) != (common.content, common.ndim):
                raise TypeError(f"{column} is {first}, and {here}")
            common = common._replace(dtype=np.result_type(common.dtype, own.dtype))
        if common is None and column.role is not Role.VALUES:
            common = kind_of(column, pa.string())
        self[column] = common or _ONLY_EMPTY_LISTS
        return self[column]

    def common_type(self, top: str) -> pa.DataType:
        """The Arrow type that holds a top-level column's values in all shards."""
        fields = {one.field(top) for one in self._shards.schemas if one.get_field_index(top) >= 0}
        schemas = [pa.schema([field]) for field in sorted(fields, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(top).type

    def can_read(self, column: Column) -> bool:
        """Whether a column has a kind."""
        try:
            self[column]
        except (TypeError, ValueError):
            return False
        return True
