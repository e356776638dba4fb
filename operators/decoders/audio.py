"""`fn.decoders.audio`."""

from dataclasses import replace

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext

from ..tensor.scaled import Scaled
from .files import Encoded, contents, decoder_node, store_for
from .waveform.decoding import Wanted, decode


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
    result = None if isinstance(sample_rate, DataNode) else wanted
    return decoder_node(
        _set_up, encoded, result, options={"wanted": wanted}, num_outputs=2
    ).outputs()


def _set_up(
    context: OpContext, encoded: Encoded, *, wanted: Wanted, key: object
) -> SetUp[tuple[Batch | Scaled, Batch]]:
    if (store := store_for(context, key, 2 - wanted.downmix)) is None:
        return (yield from decode(context, (yield from contents(encoded)), wanted))
    indices = context.indices
    addresses, shapes = store.addresses[indices], store.shapes[indices].astype(np.int64)
    rates, owners = store.numbers[indices], list[object]([store])
    if len(rows := np.flatnonzero(addresses == 0)):
        part = context.take(rows)
        if not store.is_full:
            # Later epochs will not decode these, so a recycled buffer would only lie idle.
            part = replace(part, resources=part.resources._replace(memory=Recycler()))
        clips, own_rates = yield from decode(part, (yield from contents(encoded, rows)), wanted)
        clips = (yield from clips.compute()) if isinstance(clips, Scaled) else clips
        addresses[rows], shapes[rows], rates[rows] = clips.addresses, clips.shapes, own_rates.flat()
        owners.append(clips)
        yield from store.keep(indices[rows], clips, rates[rows])
    return Batch(shapes, wanted.dtype, "", addresses, owners), Batch.of(rates)
