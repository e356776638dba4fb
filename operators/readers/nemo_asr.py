"""`fn.readers.nemo_asr`."""

import array
import functools
import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.splits import hashes_of
from dalilite._engine.stages.context import OpContext

from ..decoders.waveform.clip import Clip, decode
from ..decoders.waveform.inspection import Wanted, inspect
from ..decoders.waveform.sndfile import Segment
from .io.durations import DURATION, durations
from .io.file_list import HINTS, FileList, PathName, fingerprint_of, lasting_names, paths_of
from .io.listing import Listing, listed_path
from .io.patterns import expanded
from .io.reading import read_files
from .io.storage import Storage


def _seconds(entry: dict[str, Any], name: str) -> float:
    seconds = float(entry.get(name) or 0)
    if not math.isfinite(seconds) or (name == "offset" and seconds < 0):
        raise ValueError(f"{name} is {seconds}")
    return seconds


class _Entry(NamedTuple):
    """A manifest's line.

    Attributes:
        other_text: In place of a `text`, NeMo's ``normalized_text`` or its ``text_filepath``.
    """

    number: int
    path: str
    segment: Segment
    text: bytes
    other_text: bytes | Path | None


def _other_text(entry: dict[str, Any]) -> bytes | Path | None:
    if entry.get("text") is not None:
        return None
    if entry.get("text_filepath"):
        return Path(entry["text_filepath"])
    return (entry.get("normalized_text") or "").encode() or None


def _entries(manifest: str) -> Iterator[_Entry]:
    folder = os.path.dirname(manifest)

    @functools.lru_cache(1 << 12)  # Many entries may lie in one recording.
    def resolved(path: str) -> str:
        return listed_path(path, folder, "manifest")

    with open(manifest, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = json.loads(line)
                path = os.fspath(entry["audio_filepath"])
                text = (entry.get("text") or "").encode()
                segment = Segment(_seconds(entry, "offset"), _seconds(entry, "duration"))
                other_text = None if text else _other_text(entry)
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
                raise ValueError(
                    f"expected a JSON object with an audio_filepath, in UTF-8, on line {number} of "
                    f"{manifest}, got {line.strip()!r:.200} ({error!r:.200})"
                ) from None
            try:
                path = resolved(path)
                if isinstance(other_text, Path):
                    other_text = Path(resolved(str(other_text))).absolute()
            except ValueError as error:
                raise ValueError(f"on line {number} of {manifest}, {error}") from None
            yield _Entry(number, path, segment, text, other_text)


def _transcript(file: Path) -> bytes:
    """A text file's lines as one."""
    lines = map(str.strip, file.read_text("utf-8-sig").splitlines())
    return " ".join(filter(None, lines)).encode()


class _Manifests(FileList):
    """The entries whose duration lies within `limits`, of which 0 sets none."""

    def __init__(self, manifests: Sequence[PathName], limits: tuple[float, float]) -> None:
        times = array.array("d")
        texts = bytearray()
        ends = array.array("q", [0])
        # By index. They are no part of the fingerprint, as saved states of version 1 require.
        self._other_texts: dict[int, bytes | Path] = {}

        has_limits = max(limits) > 0
        shortest, longest = limits[0], limits[1] or math.inf

        def kept() -> Iterator[tuple[bytes, int]]:
            for manifest in map(os.fsdecode, manifests):
                for number, path, segment, text, other_text in _entries(manifest):
                    if has_limits and segment.duration <= 0:
                        raise ValueError(
                            f"min_duration and max_duration need a duration on line {number} of "
                            f"{manifest}"
                        )
                    if not has_limits or shortest <= segment.duration <= longest:
                        if other_text:
                            self._other_texts[len(ends) - 1] = other_text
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
        self._texts = np.frombuffer(texts, np.uint8)
        self._text_ends = np.frombuffer(ends, np.int64)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(*self.listing.without_common_folder(), self.times, self._texts)

    @functools.cached_property
    def _shared_recordings(self) -> set[str]:
        counts = Counter(map(self.name, range(len(self))))
        return {name for name, count in counts.items() if count > 1}

    def segment(self, index: int) -> str:
        if self.name(index) not in self._shared_recordings:
            return ""
        offset, duration = self.times[index].tolist()
        return f"@{offset:.10g}-" + (f"{offset + duration:.10g}" if duration > 0 else "end")

    def name_hashes(self) -> Array:
        names = lasting_names(map(self.name, range(len(self))), has_root=False)
        offsets = self.times[:, 0].tolist()
        return hashes_of(
            f"{name}@{offset:.10g}" for name, offset in zip(names, offsets, strict=True)
        )

    def numbers(self, name: str) -> Array:
        """Only the files of entries without a duration are opened."""
        if name != DURATION:
            return super().numbers(name)
        offsets, seconds = self.times.T.copy()
        if len(unstated := np.flatnonzero(seconds <= 0)):
            wholes = durations([lambda rows: self.seconds(unstated[rows])], len(unstated))
            seconds[unstated] = np.maximum(wholes - offsets[unstated], 0)
        return seconds

    def _own_text(self, index: int) -> bytes:
        return self._texts[self._text_ends[index] : self._text_ends[index + 1]].tobytes()

    def stamp(self, index: int) -> object:
        stamp = [super().stamp(index), self.times[index].tolist(), self._own_text(index)]
        if segment := self.segment(index):
            stamp.append(segment)
        if index in self._other_texts:
            try:
                stamp.append(self._text(index))
            except (OSError, ValueError):
                stamp.append(None)
        return tuple(stamp)

    def _text(self, index: int) -> bytes:
        text = self._other_texts.get(index) or self._own_text(index)
        return _transcript(text) if isinstance(text, Path) else text

    def texts(self, context: OpContext) -> SetUp[Batch]:
        indices = context.indices
        if self._other_texts and len(context):
            work = PythonWork(
                lambda row: self._text(indices[row]), np.zeros(len(context)), serial=True
            )
            yield work
            context.reject(work.errors)
            texts = (work.results[row] for row in range(len(context)))
            return Batch.borrow([np.frombuffer(bytearray(text), np.uint8) for text in texts])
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

    Each line is a JSON object with an ``audio_filepath``, and perhaps an ``offset`` and a
    ``duration`` in seconds. Its text is its ``text``, or else the lines of its ``text_filepath``
    joined by spaces, or else its ``normalized_text``. A relative path starts at the working folder
    or at the manifest, whichever has the file; two different files are an error. The options from
    `downmix` to `dtype` are those of `fn.decoders.audio`.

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
    wanted = Wanted.checked(dtype, downmix, sample_rate, quality)
    limits = max(min_duration, 0), max(max_duration, 0)
    demand = Demand(Clip)
    options = {"wanted": wanted, "demand": demand}
    reader = Node(
        _read,
        options=options | {"reads_text": read_text},
        num_outputs=4,
        reader=(lambda: _Manifests(expanded(manifest_filepaths, Storage(None)), limits), sampling),
        is_auxiliary=True,
    )
    chosen = True, read_sample_rate, read_text, read_idxs
    inputs = tuple(reader.outputs())
    outputs = Node(
        _decode, inputs, options | {"chosen": chosen}, sum(chosen), branch=None
    ).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _read(
    context: OpContext, *, wanted: Wanted, demand: Demand, reads_text: bool
) -> SetUp[tuple[Batch, ...]]:
    manifests: _Manifests = context.state
    indices = context.indices
    if reads_text:
        texts = yield from manifests.texts(context)
    else:
        texts = Batch.of(np.zeros((len(context), 0), np.uint8))

    # Many entries may lie in one long recording, which must not be read in full for each.
    times = manifests.times[indices]
    offsets = times[:, 0]
    is_on_disk = (offsets > 0) | demand.is_partial
    addresses, sizes = np.zeros((2, len(context)), np.int64)
    on_disk, in_memory = np.flatnonzero(is_on_disk), np.flatnonzero(~is_on_disk)
    paths = paths_of(manifests, indices[on_disk])
    contents = yield from read_files(context.take(in_memory), manifests, indices[in_memory])
    for rows, batch in (on_disk, paths), (in_memory, contents):
        addresses[rows] = batch.addresses
        sizes[rows] = batch.sizes
    files = Batch(sizes[:, None], np.uint8, "", addresses, (paths, contents))

    segments = list(map(Segment._make, times.tolist()))
    recordings = yield from inspect(
        context, files, wanted, is_on_disk=is_on_disk, segments=segments
    )
    return *recordings.as_inputs(wanted), texts, Batch.of(indices[:, None].copy())


@by_row
def _decode(
    row: RowBuilder,
    files: Slot,
    records: Slot,
    texts: Slot,
    indices: Slot,
    *,
    wanted: Wanted,
    demand: Demand,
    chosen: Sequence[bool],
) -> list[Slot | Lazy]:
    audio, rate = decode(row, files, records, wanted, is_partial=demand.is_partial)
    outputs: list[Slot | Lazy] = [audio, rate, texts, indices]
    return list(itertools.compress(outputs, chosen))
