"""Running a row set-up from within a plain one."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.builder import Origin, RowBuilder
from dalilite._engine.rows.program import Input, Program, Signature, signature_of
from dalilite._engine.stages.context import OpContext


def run_by_row(
    context: OpContext, set_up: Callable[..., Any], *inputs: Batch, **options: Hashable
) -> SetUp[list[Batch]]:
    """The outputs of a row set-up on some batches, as a program of its own.

    Pass whatever varies by row as an input. The options are constants, by which programs are kept.
    """
    signatures = tuple(map(signature_of, inputs))
    origin = Origin(context.site, key=context.key)
    program = _program(set_up, origin, signatures, tuple(options.items()))
    given = [Input(batch) for batch in inputs]
    return program.run(given, [context.provenance], context.members, context.resources)


@functools.lru_cache(256)
def _program(
    set_up: Callable[..., Any],
    origin: Origin,
    signatures: tuple[Signature, ...],
    options: tuple[tuple[str, Hashable], ...],
) -> Program:
    row = RowBuilder()
    row.origin = origin
    inputs = [row.given(*signature) for signature in signatures]
    result = set_up(row, *inputs, **dict(options))
    results = result if isinstance(result, tuple | list) else [result]
    return Program(row, inputs, [(row.computed(one), row.always, origin) for one in results])
