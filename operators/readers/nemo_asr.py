"""`fn.readers.nemo_asr`."""

import array
import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dalilite.batch import Array, Batch, Deferred
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.memory import address_of
from dalilite.sampling import Sampling
from dalilite.stage import Stage
from dalilite.types import FLOAT, DALIDataType
from dalilite.work import Jobs, Steps

from ..decoders.waveform.decoding import Segments, Wanted, decode
from ..decoders.waveform.sndfile import Segment
from .file_list import HINTS, FileList, PathName, fingerprint_of
from .listing import Listing
from .reading import read_files
from .storage import Storage

_HEADER_BYTES = 1 << 16


def _seconds(entry: dict[str, Any], name: str) -> float:
    seconds = float(entry.get(name) or 0)
    if not math.isfinite(seconds) or (name == "offset" and seconds < 0):
        raise ValueError(f"{name} is {seconds}")
    return seconds


def _entries(manifest: str) -> Iterator[tuple[int, str, Segment, bytes]]:
    with open(manifest, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = json.loads(line)
                path, text = os.fspath(entry["audio_filepath"]), (entry.get("text") or "").encode()
                segment = Segment(_seconds(entry, "offset"), _seconds(entry, "duration"))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ValueError(
                    f"expected a JSON object with an audio_filepath, in UTF-8, on line {number} of "
                    f"{manifest}, got {line.strip()!r:.200} ({error!r:.200})"
                ) from None
            if not os.path.isabs(path) and not os.path.exists(path):
                path = os.path.join(os.path.dirname(manifest), path)
            yield number, path, segment, text


class _Manifests(FileList):
    """The entries whose duration lies within `limits`, of which 0 sets none."""

    def __init__(self, manifests: Sequence[PathName], limits: tuple[float, float]) -> None:
        times, ends, texts = array.array("d"), array.array("q", [0]), bytearray()

        def kept() -> Iterator[tuple[bytes, int]]:
            for manifest in map(os.fsdecode, manifests):
                for number, path, segment, text in _entries(manifest):
                    if max(limits) > 0 >= segment.duration:
                        raise ValueError(
                            f"min_duration and max_duration need a duration on line {number} of "
                            f"{manifest}"
                        )
                    if max(limits) <= 0 or limits[0] <= segment.duration <= (limits[1] or math.inf):
                        times.extend(segment)
                        texts.extend(text)
                        ends.append(len(texts))
                        yield os.fsencode(path), 0

        super().__init__("", Listing.of(kept()), Storage(None))
        self.labels = None
        if self.is_remote:
            raise ValueError("expected a manifest of local files, got URLs")
        if not len(self):
            raise ValueError(f"found no entries of the wanted duration in {list(manifests)}")
        self.times = np.frombuffer(times).reshape(-1, 2)
        self._texts, self._text_ends = np.frombuffer(texts, np.uint8), np.frombuffer(ends, np.int64)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(*self.listing.without_common_folder(), self.times, self._texts)

    def stamp(self, index: int) -> object:
        text = self._texts[self._text_ends[index] : self._text_ends[index + 1]].tobytes()
        return super().stamp(index), self.times[index].tolist(), text

    def texts(self, indices: Array) -> Batch:
        starts = self._text_ends[indices]
        sizes = self._text_ends[indices + 1] - starts
        return Batch(sizes[:, None], np.uint8, "", starts + address_of(self._texts), self._texts)


@operator(family="fn.readers", hints=[*HINTS, "normalize_text"])
def nemo_asr(
    *,
    manifest_filepaths: Sequence[PathName],
    min_duration: float = 0.0,
    max_duration: float = 0.0,
    read_sample_rate: bool = True,
    read_text: bool = True,
    read_idxs: bool = False,
    downmix: bool = True,
    sample_rate: float = -1.0,
    quality: float = 50.0,
    dtype: DALIDataType = FLOAT,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """Read and decode the speech that NeMo manifests list.

    Each line is a JSON object with an ``audio_filepath``, and perhaps a ``text``, and an ``offset``
    and a ``duration`` in seconds. A relative path starts at the working folder if the file is
    there, and otherwise at the manifest. The options from `downmix` to `dtype` are those of
    `fn.decoders.audio`.

    Args:
        manifest_filepaths: The manifests.
        min_duration: Leaves out shorter entries.
        max_duration: Unless 0, leaves out longer ones.
        read_sample_rate: Whether to return each clip's rate, as a float32 scalar.
        read_text: Whether to return its text, as UTF-8 bytes.
        read_idxs: Whether to return its int64 index, of shape (1,), among the entries kept.

    Returns:
        The waveforms, and then whichever of those were asked for.
    """
    chosen = [True, read_sample_rate, read_text, read_idxs]
    options = {"wanted": Wanted.checked(dtype, downmix, sample_rate, quality), "chosen": chosen}
    limits = max(min_duration, 0), max(max_duration, 0)
    reader = lambda: _Manifests(manifest_filepaths, limits), sampling
    outputs = Node(_set_up, (), options, sum(chosen), reader=reader).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _set_up(stage: Stage, *, wanted: Wanted, chosen: list[bool]) -> Steps[list[Batch | Deferred]]:
    manifests: _Manifests = stage.state
    indices, times = stage.indices, manifests.times[stage.indices]
    rows = np.flatnonzero(times[:, 0] == 0)
    whole = yield from read_files(stage.take(rows), manifests, indices[rows])

    # Many entries may lie in one long recording, which must not be read in full for each.
    def read_start(row: int) -> tuple[Array, int]:
        with open(manifests.path(indices[row]), "rb") as file:
            return np.frombuffer(file.read(_HEADER_BYTES), np.uint8), file.seek(0, os.SEEK_END)

    starts = Jobs(read_start, np.zeros(len(stage)), np.flatnonzero(times[:, 0]))
    yield starts
    stage.reject(starts.errors)
    addresses, held, sizes = np.zeros((3, len(stage)), np.int64)
    addresses[times[:, 0] == 0] = whole.addresses
    held[times[:, 0] == 0] = sizes[times[:, 0] == 0] = whole.sizes
    for row, (start, size) in starts.results.items():
        addresses[row], held[row], sizes[row] = address_of(start), len(start), size
    content = Batch(held[:, None], np.uint8, "", addresses, (whole, starts.results))
    parts = list(map(Segment._make, times.tolist()))
    segments = Segments(parts, sizes, lambda row: manifests.path(indices[row]))
    audio, rates = yield from decode(stage, content, wanted, segments)
    outputs = audio, rates, manifests.texts(indices), Batch.of(indices[:, None].copy())
    return [output for output, is_chosen in zip(outputs, chosen, strict=True) if is_chosen]
