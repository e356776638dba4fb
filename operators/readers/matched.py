"""`fn.readers.matched`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from .io.file_list import PathName
from .io.matching import Matched
from .io.reading import whole_files
from .io.storage import Options, Storage


@operator(family="fn.readers", locating=["storage_options"])
def matched(
    patterns: Mapping[str, PathName], *, storage_options: Options = None, sampling: Sampling
) -> dict[str, DataNode]:
    """Read files that belong together, such as images and their masks.

    Files form a sample if the wildcards of their patterns stand for the same text. A file without
    its partners is an error. One that fits several patterns belongs to the most specific.

    Args:
        patterns: By each output's name, a pattern of paths or URLs, such as ``"images/*.jpg"`` and
            ``"masks/*_mask.png"``. ``**/`` stands for folders at any depth. Braces, as in
            ``"*.{jpg,png}"``, and a final ``.*`` play no part in the pairing.
        storage_options: For URLs, fsspec's options.

    Returns:
        By the same names, each file's uint8 bytes.
    """
    if not patterns:
        raise ValueError("expected at least one pattern, got none")
    paths = {name: os.fspath(pattern) for name, pattern in patterns.items()}
    outputs = reader_of(lambda: Matched(paths, Storage(storage_options)), len(paths), sampling)
    return dict(zip(paths, outputs, strict=True))


def reader_of(listed: Callable[[], Matched], count: int, sampling: Sampling) -> list[DataNode]:
    """Record the stage that reads `count` files for each sample."""
    return Node(_set_up, num_outputs=count, reader=(listed, sampling)).outputs()


def _set_up(context: OpContext) -> SetUp[list[Batch | Unread | None]]:
    outputs = []
    for files, is_used in zip(context.state.members, context.used, strict=True):
        outputs.append((yield from whole_files(replace(context, state=files))) if is_used else None)
    return outputs
