"""`fn.decoders.audio`."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from .files import Encoded, LocalFiles, contents, store_for
from .waveform.cached import admit
from .waveform.clip import Clip, decode
from .waveform.inspection import Recordings, Wanted, inspect


@operator(family="fn.decoders")
def audio(
    encoded: DataNode,
    /,
    *,
    downmix: bool = False,
    sample_rate: float | DataNode = 0.0,
    quality: float = 50.0,
    dtype: DALIDataType = FLOAT,
) -> list[DataNode]:
    """Decode WAV, FLAC, Ogg, MP3 or any other format that libsndfile reads.

    With the extra ``dalilite[video]``, also M4A, AAC and the sound of a video.

    If the waveform is only sliced along time, or asked for its shape, then only that part of a WAV
    or FLAC file is decoded, and only that part of a local file is read. A cut-off file is an error
    whichever part is taken; other damage only where it is decoded.

    Args:
        encoded: The bytes of each file.
        downmix: Whether to average the channels.
        sample_rate: The rate to resample to, in Hz; 0 keeps each file's own.
        quality: As for `fn.audio_resample`.
        dtype: FLOAT, with full scale at 1, or INT16 or INT32.

    Returns:
        The waveforms, of shape (time, channels), or (time,) with `downmix`; and their rates, as
        float32 scalars.
    """
    wanted = Wanted.checked(dtype, downmix, sample_rate, quality)
    rate_varies = isinstance(sample_rate, DataNode)
    caches = not rate_varies and encoded.node.gives_listed_samples
    demand = Demand(Clip)
    options = {
        "wanted": wanted,
        "demand": demand,
        "key": (encoded.node, encoded.index, wanted) if caches else None,
    }
    inspection = Node(
        _inspect, (encoded,), options, 2, absorbs=(Unread,), caches=caches, is_auxiliary=True
    )
    # Each row's rate comes with its record.
    options = {
        "wanted": wanted._replace(sample_rate=1) if rate_varies else wanted,
        "demand": demand,
    }
    return Node(_decode, tuple(inspection.outputs()), options, num_outputs=2).outputs()


@by_row
def _decode(
    row: RowBuilder, files: Slot, records: Slot, *, wanted: Wanted, demand: Demand | None = None
) -> tuple[Slot | Lazy, Slot]:
    return decode(row, files, records, wanted, is_partial=bool(demand and demand.is_partial))


def _inspect(
    context: OpContext, encoded: Encoded, *, wanted: Wanted, demand: Demand, key: object
) -> SetUp[tuple[Batch, Batch]]:
    def inspected(rows: Array | None = None) -> SetUp[Recordings]:
        part = context if rows is None else context.take(rows)
        if demand.is_partial and isinstance(encoded, LocalFiles):
            return (
                yield from inspect(
                    part, encoded.paths(rows), wanted, is_on_disk=True, is_partial=True
                )
            )
        files = yield from contents(encoded, rows)
        return (yield from inspect(part, files, wanted, is_partial=demand.is_partial))

    store = store_for(context, key, 1 if wanted.downmix else 2)
    if store is None:
        return (yield from inspected()).as_inputs(wanted)

    recordings = Recordings.blank(len(context))
    if len(missing := np.flatnonzero(store.addresses[context.indices] == 0)):
        found = yield from inspected(missing)
        recordings.put(missing, found)
        yield from admit(context.take(missing), found, wanted, store)
    rows = np.flatnonzero(store.addresses[context.indices])
    kept = context.indices[rows]
    shapes = store.shapes[kept].astype(np.int64)
    clips = Batch(shapes, wanted.dtype, "", store.addresses[kept], store)
    recordings.put_decoded(rows, clips, store.numbers[kept])
    return recordings.as_inputs(wanted)
