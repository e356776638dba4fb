"""Element-wise operations in row programs: `apply`, `converted` and the lazy `Expression`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.rows.builder import Lazy, RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import are_same, is_tiny, packed, shape_of
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import saturated

from .broadcast_kernel import OPERAND, SCRATCH_BYTES_PER_OPERAND, TILE, run_broadcast
from .broadcasting import aligned_shape, common_layout, common_shape
from .fused_kernel import MAX_OPERANDS, Loop, run_loop
from .operations import OPERATIONS, DType
from .tiny_kernel import MAX_ARITY, Case, Switch, run_case
from .trees import Apply, Cast, Tree, depth_of, leaves_of, with_leaves

_MAX_DEPTH = 32
"""A deeper tree is computed before more joins it, which bounds recursion and compile time."""

_GRAIN = 32 * TILE
_NANOSECONDS_PER_BYTE = 0.025
_NANOSECONDS_PER_OPERATION = 0.03


def _divided_by_zero(at: Failure) -> Exception:
    return ZeroDivisionError("integer division by zero")


class Expression(Lazy):
    """A planned element-wise result, which further operations join until it is needed.

    Args:
        tree: Its leaves are slots, which must broadcast to the result's shape.
        result: The result's type, shape and layout.

    Attributes:
        operands: The distinct leaves.
        can_fail: Whether it divides integers. Its origin is then an operator that does.
    """

    def __init__(self, row: RowBuilder, tree: Tree, result: SampleSpec) -> None:
        super().__init__(row, result.dtype, result.extents, result.layout, result.shape)
        self.tree = tree
        self.operands: list[Slot] = list(dict.fromkeys(leaves_of(tree)))
        self.can_fail = False

    def take_over(self, branches: Sequence[Slot | Expression]) -> None:
        """Note that this does the work of other operators too, for profiles and for errors."""
        joined = [*(one for one in branches if isinstance(one, Expression)), self]
        names = [name for one in joined for name in (one.origin.site.operator, *one.origin.fused)]
        leader = next((one for one in joined if one.can_fail), joined[0])
        self.origin = leader.origin._replace(fused=tuple(dict.fromkeys(names)))
        self.can_fail = leader.can_fail

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        loop = Loop(
            with_leaves(self.tree, self.operands.index),
            tuple(operand.dtype for operand in self.operands),
            tuple(operand.fixed_size == 1 for operand in self.operands),
        )
        arrays = [operand for operand in self.operands if operand.fixed_size != 1]
        links: dict[str | Cells, Slot | Cells] = {}
        if all(are_same(aligned_shape(one, self.ndim), shape_of(self)) for one in arrays):
            job = row.job(run_loop, stop=row.size(output))
            sources = job.field("sources")
            links.update((sources[number], one) for number, one in enumerate(self.operands))
            variant: Loop | None = loop
            scratch = 0
        else:
            job = row.job(
                run_broadcast,
                stop=row.size(output),
                loop=run_loop.address(loop),
                itemsize=self.dtype.itemsize,
                ndim=self.ndim,
                shape=self.shape,
                operand_count=len(self.operands),
            )
            links["operands"] = records = self._described(row)
            for number, operand in enumerate(self.operands):
                links[records[number].field("address")] = operand
            variant = None
            scratch = len(self.operands) * SCRATCH_BYTES_PER_OPERAND
        moved_bytes = sum(one.dtype.itemsize for one in (*arrays, output))
        nanoseconds = _NANOSECONDS_PER_BYTE * moved_bytes + _NANOSECONDS_PER_OPERATION * depth_of(
            self.tree
        )
        row.run(
            job,
            variant,
            reads=links,
            writes={"target": output},
            scratch=scratch,
            nanoseconds=nanoseconds,
            is_cheap=is_tiny(output),
            grain=0 if output.storage.inline else _GRAIN,
            fails=_divided_by_zero,
        )
        return output

    def _described(self, row: RowBuilder) -> Cells:
        """An `OPERAND` record for each operand, but for its address."""
        described = np.zeros(len(self.operands), OPERAND)
        described["itemsize"] = [
            one.dtype.itemsize * (one.fixed_size != 1) for one in self.operands
        ]
        records = row.variable(described)
        for number, operand in enumerate(self.operands):
            shape = packed(row, aligned_shape(operand, self.ndim))
            row.assign(records[number].field("shape"), shape)
        return records


Planned = Slot | Expression
"""An operand or a result. `RowBuilder.computed` gives either kind as a `Slot`."""


def apply(row: RowBuilder, name: str, *given: Planned | np.generic) -> Planned:
    """Plan one of `OPERATIONS`. A NumPy scalar is a constant of its type."""
    operands = [row.fixed(one) if isinstance(one, np.generic) else one for one in given]
    operation = OPERATIONS[name]
    dtypes = [operand.dtype for operand in operands]
    dtype = operation.result_type(name, dtypes)
    extents, shape = common_shape(row, operands)
    result = SampleSpec(dtype, extents, common_layout(operands, len(extents)), shape)

    working = operation.working_type(name, dtypes)
    # A uint64 that meets a signed type wraps around, which no conversion of `Switch` does.
    wraps = np.uint64 in dtypes and working.kind == "i"
    if all(map(is_tiny, [result, *operands])) and _all_fit(operands, result) and not wraps:
        sources = [cast_slot(row, operand, working) for operand in operands]
        tree = Apply(name, tuple(range(len(sources))))
        return _computed_at_once(row, Switch(working, has_operations=True), tree, sources, result)

    joined = _joinable(row, operands, result)
    expression = Expression(row, Apply(name, tuple(map(_tree_of, joined))), result)
    expression.can_fail = operation.divides and dtype.kind != "f"
    expression.take_over(joined)
    return expression


def converted(
    row: RowBuilder, data: Planned, dtype: DTypeLike, *, saturates: bool = True
) -> Planned:
    """Plan a conversion: as by `fn.cast` if it `saturates`, and else as by NumPy's `astype`."""
    dtype = np.dtype(dtype)
    if dtype == data.dtype:
        return data
    if saturates and isinstance(data, Slot) and data.known is not None:
        return row.fixed(saturated(data.known, dtype), data.layout)
    result = SampleSpec(dtype, data.extents, data.layout, data.shape)
    if saturates and is_tiny(data):
        switch = Switch(dtype, has_operations=False)
        return _computed_at_once(row, switch, Cast(dtype, (0,)), [row.computed(data)], result)
    joined = _joinable(row, [data], result)
    expression = Expression(row, Cast(dtype, (_tree_of(joined[0]),), saturates), result)
    expression.take_over(joined)
    return expression


def cast_slot(row: RowBuilder, data: Planned, dtype: DTypeLike) -> Slot:
    """A sample in memory, converted as by `fn.cast`. It is `data` itself if that has the type."""
    return row.computed(converted(row, data, dtype))


def broadcast(row: RowBuilder, value: Slot, result: SampleSpec) -> Planned:
    """Plan a sample of the value's type, by repeating it. It must broadcast to `result`."""
    if is_tiny(result) and _all_fit([value], result) and is_tiny(value):
        if value.known is not None:
            return row.fixed(np.broadcast_to(value.known, _fixed_shape(result)), result.layout)
        switch = Switch(value.dtype, has_operations=False)
        return _computed_at_once(row, switch, Cast(value.dtype, (0,)), [value], result)
    return Expression(row, value, result)


def _tree_of(operand: Planned) -> Tree:
    return operand.tree if isinstance(operand, Expression) else operand


def _fixed_shape(sample: SampleSpec) -> list[int]:
    return [extent for extent in sample.extents if extent is not None]


def _all_fit(operands: Sequence[SampleSpec], result: SampleSpec) -> bool:
    """Whether operands of constant shapes broadcast to the result's. If not, every row fails."""
    pairs = (zip(one.extents[::-1], result.extents[::-1], strict=False) for one in operands)
    return all(own in (1, extent) for axes in pairs for own, extent in axes)


def _is_repeated(operand: SampleSpec, result: SampleSpec) -> bool:
    """Whether an operand always has extent 1 on an axis on which the result may have more."""
    pairs = zip(aligned_shape(operand, result.ndim), result.extents, strict=True)
    return any(own == 1 and extent != 1 for own, extent in pairs)


def _joinable(row: RowBuilder, operands: Sequence[Planned], result: SampleSpec) -> list[Planned]:
    """The operands, with those expressions computed that cannot become branches of the result."""
    joined: list[Planned] = []
    spare_leaves = MAX_OPERANDS - len(operands)
    for operand in operands:
        if isinstance(operand, Expression):
            extra_leaves = len(operand.operands) - 1
            is_too_large = extra_leaves > spare_leaves or depth_of(operand.tree) >= _MAX_DEPTH
            # A repeated branch would be computed again for each element that it meets.
            if is_too_large or _is_repeated(operand, result):
                operand = row.computed(operand)
            else:
                spare_leaves -= extra_leaves
        joined.append(operand)
    return joined


def _computed_at_once(
    row: RowBuilder, switch: Switch, tree: Tree, sources: Sequence[Slot], result: SampleSpec
) -> Slot:
    """Emit one operation on tiny samples, as one of the cases of a switch."""
    output = row.like(result)
    picks = np.zeros((*_fixed_shape(result), MAX_ARITY), np.uint8)
    for number, source in enumerate(sources):
        picks[..., number] = np.arange(source.fixed_size or 0).reshape(_fixed_shape(source))
    dtypes: tuple[DType, ...] = tuple(source.dtype for source in sources)
    job = row.job(run_case, case=switch.cases.index(Case(tree, dtypes)), count=result.fixed_size)
    links: dict[str | Cells, Slot | Cells] = {"picks": row.constant(picks, np.uint8)}
    links.update((job.field("sources")[number], one) for number, one in enumerate(sources))
    row.run(
        job, switch, reads=links, writes={"target": output}, is_cheap=True, fails=_divided_by_zero
    )
    return output
