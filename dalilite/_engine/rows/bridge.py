"""Running a row set-up from within a plain one."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Origin
from dalilite._engine.rows.program import Input, Program
from dalilite._engine.rows.signatures import Signature, signature_of
from dalilite._engine.stages.context import OpContext


def run_by_row(
    context: OpContext, set_up: Callable[..., Any], *inputs: Batch, **options: Hashable | Batch
) -> SetUp[list[Batch]]:
    """The outputs of a row set-up on some batches, as a program of its own.

    An option is a batch or else a constant, by which programs are kept.
    """
    varying = {name: one for name, one in options.items() if isinstance(one, Batch)}
    constants = tuple((name, one) for name, one in options.items() if name not in varying)
    batches = [*inputs, *varying.values()]
    signatures = tuple(map(signature_of, batches))
    origin = Origin(context.site, key=context.key)
    program = _program(set_up, origin, signatures, tuple(varying), constants)
    given = [Input(batch) for batch in batches]
    return program.run(given, [context.provenance], context.members, context.resources)


@functools.lru_cache(256)
def _program(
    set_up: Callable[..., Any],
    origin: Origin,
    signatures: tuple[Signature, ...],
    varying: tuple[str, ...],
    constants: tuple[tuple[str, Hashable], ...],
) -> Program:
    """The last of `signatures` are those of the options that `varying` names."""
    row = RowBuilder()
    row.origin = origin
    inputs = [row.given(*signature) for signature in signatures]
    count = len(inputs) - len(varying)
    options = dict(constants) | dict(zip(varying, inputs[count:], strict=True))
    result = set_up(row, *inputs[:count], **options)
    results = result if isinstance(result, tuple | list) else [result]
    return Program(row, inputs, [(row.computed(one), row.always, origin) for one in results])
