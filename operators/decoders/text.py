"""`fn.decoders.text`."""

import codecs

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.stages.context import OpContext

from .files import require_files


@operator(family="fn.decoders")
def text(encoded: DataNode, /) -> DataNode:
    """Decode UTF-8 bytes. A byte-order mark is dropped, and line breaks stay as they are.

    Text reaches the user, and a `python_function`, as `str`. Conditionals and `permute_batch` pass
    it on. Any other operator takes its UTF-8 bytes, as uint8.

    Args:
        encoded: The bytes of each file.
    """
    return node(_set_up, encoded)


def _set_up(context: OpContext, encoded: Batch) -> Batch:
    require_files(encoded)
    return encoded if encoded.is_text else as_text(context, encoded, encoding="utf-8-sig")


def as_text(context: OpContext, encoded: Batch, encoding: str = "utf-8") -> Batch:
    """Bytes as text. A sample that is not UTF-8 is a bad one."""
    content = encoded.flat().tobytes()
    if content.isascii():
        texts = encoded.reshaped(encoded.shapes)
        texts.is_text = True
        return texts
    decoded: list[str] = []
    errors: dict[int, ValueError] = {}
    starts = encoded.offsets.tolist()
    stops = np.add(encoded.offsets, encoded.sizes).tolist()
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        try:
            decoded.append(content[start:stop].decode(encoding))
        except UnicodeDecodeError as error:
            errors[row] = ValueError(not_utf8(error))
    context.reject(errors)
    return Batch.of_text(decoded)


def not_utf8(error: UnicodeDecodeError) -> str:
    """What to tell the user of bytes that are not UTF-8."""
    if error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "expected UTF-8, got UTF-16; save it as UTF-8"
    near = error.object[max(error.start - 20, 0) : error.end + 20]
    return f"expected UTF-8, got another encoding, such as Windows-1252 or Latin-1, in {near!r}"
