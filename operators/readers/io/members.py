"""Tar archives as the command line's INPUT: each wanted file, with the files that belong to it."""

import codecs
import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import as_text

from . import tar
from .archives import NOWHERE, Contents, Unfit
from .listing import Matcher, is_litter
from .storage import Storage
from .tar_archives import TarArchives

NO_LABEL = -1
LABEL_SUFFIX = "cls"

_Sample = dict[bytes, int]
"""The members of one key: by each one's suffix, its number in the archive."""

_LONGEST_LABEL = 64
_LABEL = re.compile(rb"[-+]?\d{1,9}")
_FIRST_LABEL = re.compile(rb"-?\d{1,9}")
_MOST_DOTS = 32


def suffix_of(name: bytes) -> str:
    """What a report on files that were passed over calls this one's kind."""
    return as_text(os.path.splitext(name)[1].lower()) or "(no suffix)"


def _stems(name: bytes) -> list[bytes]:
    """A path up to each dot of its file's own name, the longest first."""
    start = name.rfind(b"/") + 1
    words = name[start:].split(b".", _MOST_DOTS)
    counts = range(len(words) - 1, 0, -1)
    return [name[:start] + b".".join(words[:count]) for count in counts] or [name]


def _short_key(name: bytes) -> bytes:
    """WebDataset's key, which ends at the first dot of the file's own name."""
    dot = name.find(b".", name.rfind(b"/") + 1)
    return name if dot < 0 else name[:dot]


def _keys(names: list[bytes], short_keys: list[bytes], is_wanted: list[bool]) -> list[bytes]:
    """The key of each member's sample.

    WebDataset's key puts ``a.seg.png`` with ``a.cls``, but also ``a.v2.jpg``, which may have its
    own ``a.v2.cls``. So a key is the longest stem that a wanted file shares with one that is not.
    """
    if all(name.rfind(b".") <= len(key) for name, key in zip(names, short_keys, strict=True)):
        return short_keys

    def key_among(stems: list[bytes], known: set[bytes]) -> bytes:
        return next(filter(known.__contains__, stems), stems[0])

    files = list(zip(map(_stems, names), is_wanted, strict=True))
    wanted_stems = {stem for stems, wanted in files if wanted for stem in stems}
    other_keys = {key_among(stems, wanted_stems) for stems, wanted in files if not wanted}
    return [key_among(stems, other_keys if wanted else wanted_stems) for stems, wanted in files]


def _samples(names: list[bytes], keys: list[bytes], is_wanted: list[bool]) -> list[_Sample]:
    """Each member's sample. A key starts another sample when one of its suffixes occurs again."""
    samples: list[_Sample] = []
    latest: dict[bytes, _Sample] = {}
    repeats: list[tuple[bytes, _Sample, _Sample]] = []
    for number, (name, key) in enumerate(zip(names, keys, strict=True)):
        suffix = name[len(key) + 1 :]
        earlier = sample = latest.get(key)
        if sample is None or suffix in sample:
            sample = latest[key] = {}
            if earlier:
                repeats.append((key, earlier, sample))
        sample[suffix] = number
        samples.append(sample)
    for key, earlier, later in repeats:
        has_input = any(is_wanted[number] for number in [*earlier.values(), *later.values()])
        if has_input and earlier.keys() != later.keys():
            raise Unfit(
                f"several samples are called {as_text(key)} and they differ in their "
                "suffixes, so it is unclear which files belong together"
            )
    return samples


def _classes(members: list[tar.Member], archive: IO[bytes]) -> dict[int, bytes]:
    """By the member's number, the text of each ``.cls`` file that is short enough for a label."""
    texts = {}
    for number, (name, offset, size, _, _) in enumerate(members):
        if name.endswith((b".cls", b".CLS")) and size <= _LONGEST_LABEL:
            if offset == NOWHERE:
                raise Unfit(f"{as_text(name)} is a link to a file that it lacks")
            archive.seek(offset)
            texts[number] = archive.read(size).strip()
    return texts


def _label(text: bytes) -> int:
    digits = text.removeprefix(codecs.BOM_UTF8)
    return int(digits) if _LABEL.fullmatch(digits) else NO_LABEL


def _first_labels(members: list[tar.Member], texts: dict[int, bytes]) -> dict[bytes, int]:
    """By `_short_key`, the labels that release 0.1.0 gave, and that its output folders hold."""
    return {
        members[number].name.removesuffix(b".cls"): int(text)
        for number, text in texts.items()
        if members[number].size < 12
        and not members[number].is_symbolic_link
        and _FIRST_LABEL.fullmatch(text)
    }


def data_members(archive: IO[bytes]) -> list[tar.Member]:
    """An archive's files, without litter, and without a leading ``./``."""
    members = []
    for member in tar.members(archive):
        if member.name.startswith(b"./"):
            member = tar.Member(member.name.removeprefix(b"./"), *member[1:])
        parts = member.name.split(b"/")
        if not any(map(is_litter, parts)) or set(filter(is_litter, parts)) == {b".."}:
            members.append(member)
    return members


class _Facts(NamedTuple):
    """What the command line knows of one archive, besides its `Contents`."""

    labels: Array
    first_labels: Array
    passed_over: Counter[str]


class Members(TarArchives):
    """Each wanted file of some tar archives, with the label in the ``.cls`` file beside it."""

    labels: Array

    def __init__(self, paths: Sequence[str], wanted: Matcher) -> None:
        self._wanted = wanted
        self._facts: list[_Facts] = []
        super().__init__(paths, None, Storage(None), self._contents)
        is_listed = ~np.isin(np.arange(len(self)), list(self.lost_shards))
        self.labels, first_labels = np.full((2, len(self)), NO_LABEL, np.int32)
        self.labels[is_listed] = np.concatenate([one.labels for one in self._facts])
        first_labels[is_listed] = np.concatenate([one.first_labels for one in self._facts])
        self._is_relabelled = self.labels != first_labels
        self.passed_over = sum((one.passed_over for one in self._facts), Counter())

    def stamp(self, index: int) -> object:
        # Output folders of the first release have no labels in their stamps. They stay up to date,
        # except where that release's label was another.
        stamp = super().stamp(index)
        return (stamp, int(self.labels[index])) if self._is_relabelled[index] else stamp

    def _contents(self, archive: IO[bytes]) -> Contents:
        members = data_members(archive)
        names = [member.name for member in members]
        is_wanted = [bool(self._wanted(name.rpartition(b"/")[2])) for name in names]
        short_keys = list(map(_short_key, names))
        samples = _samples(names, _keys(names, short_keys, is_wanted), is_wanted)
        inputs = list(itertools.compress(samples, is_wanted))

        texts = _classes(members, archive)
        label_files = (sample.get(b"cls", sample.get(b"CLS", -1)) for sample in inputs)
        first_labels = _first_labels(members, texts)
        input_keys = itertools.compress(short_keys, is_wanted)
        used = set(map(id, inputs))
        unused = (name for name, one in zip(names, samples, strict=True) if id(one) not in used)
        facts = _Facts(
            labels=np.array([_label(texts.get(number, b"")) for number in label_files], np.int32),
            first_labels=np.array(
                [first_labels.get(key, NO_LABEL) for key in input_keys], np.int32
            ),
            passed_over=Counter(map(suffix_of, unused)),
        )
        self._facts.append(facts)

        def companions(sample: _Sample) -> list[tar.Member]:
            return [
                members[number]._replace(name=suffix)
                for suffix, number in sample.items()
                if suffix and not is_wanted[number]
            ]

        table = tar.table(itertools.compress(members, is_wanted))[:, None]
        return Contents(
            parts=table[..., :2],
            checksums=table[..., 2],
            keys=list(itertools.compress(names, is_wanted)),
            companions=map(companions, inputs),
        )
