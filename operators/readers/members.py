"""Tar archives as the command line's INPUT: each wanted file, with the files that belong to it."""

import codecs
import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from dalilite.batch import Array

from . import tar
from .archives import NOWHERE, Contents
from .listing import Matcher, is_litter
from .storage import Storage
from .tar_archives import TarArchives

NO_LABEL = -1
LABEL_SUFFIX = "cls"

_Sample = dict[bytes, tar.Member]
"""The members of one key, by their suffix."""

_LONGEST_LABEL = 64
_LABEL = re.compile(rb"[-+]?\d{1,9}")
_FIRST_LABEL = re.compile(rb"-?\d{1,9}")
_MOST_DOTS = 32


def suffix_of(name: bytes) -> str:
    """What a report on files that were passed over calls this one's kind."""
    return os.fsdecode(os.path.splitext(name)[1].lower()) or "(no suffix)"


def _stems(name: bytes) -> list[bytes]:
    """A path up to each dot of its file's own name, the longest first."""
    start = name.rfind(b"/") + 1
    if name.count(b".", start) == 1:
        return [name[: name.rfind(b".")]]
    words = name[start:].split(b".", _MOST_DOTS)
    counts = range(len(words) - 1, 0, -1)
    return [name[:start] + b".".join(words[:count]) for count in counts] or [name]


def _keys(members: list[tar.Member], is_wanted: list[bool]) -> list[bytes]:
    """The key of each member's sample.

    WebDataset's key ends at the first dot, which puts ``a.seg.png`` with ``a.cls``, but would also
    put ``a.v2.jpg`` there. So a key is the longest stem that a wanted file shares with another.
    """
    stems = [_stems(member.name) for member in members]

    def key_among(own: list[bytes], known: set[bytes]) -> bytes:
        return own[0] if len(own) == 1 else next(filter(known.__contains__, own), own[0])

    pairs = list(zip(stems, is_wanted, strict=True))
    wanted_stems = {stem for own, wanted in pairs if wanted for stem in own}
    other_keys = {key_among(own, wanted_stems) for own, wanted in pairs if not wanted}
    return [key_among(own, other_keys if wanted else wanted_stems) for own, wanted in pairs]


def _samples(members: list[tar.Member], is_wanted: list[bool]) -> list[_Sample]:
    """Each member's sample. A key starts another sample when one of its suffixes occurs again."""
    samples: list[_Sample] = []
    by_key: dict[bytes, list[_Sample]] = {}
    keys = _keys(members, is_wanted)
    for member, key in zip(members, keys, strict=True):
        suffix = member.name[len(key) + 1 :]
        if key not in by_key or suffix in by_key[key][-1]:
            by_key.setdefault(key, []).append({})
        by_key[key][-1][suffix] = member
        samples.append(by_key[key][-1])
    for key, wanted in dict.fromkeys(zip(keys, is_wanted, strict=True)):
        first, *others = by_key[key]
        if wanted and others and any(other.keys() != first.keys() for other in others):
            raise ValueError(
                f"several samples are called {os.fsdecode(key)} and they differ in their "
                "suffixes, so it is unclear which files belong together"
            )
    return samples


def _label_texts(members: list[tar.Member], archive: IO[bytes]) -> dict[tar.Member, bytes]:
    texts = {}
    for member in members:
        if member.name[-4:].lower() == b".cls" and member.size <= _LONGEST_LABEL:
            if member.offset == NOWHERE:
                raise ValueError(f"{os.fsdecode(member.name)} is a link to a file that it lacks")
            archive.seek(member.offset)
            texts[member] = archive.read(member.size).strip()
    return texts


def _label(sample: _Sample, texts: dict[tar.Member, bytes]) -> int:
    member = sample.get(b"cls") or sample.get(b"CLS")
    text = texts.get(member, b"").removeprefix(codecs.BOM_UTF8) if member else b""
    return int(text) if _LABEL.fullmatch(text) else NO_LABEL


def _labels_of_first_release(kept: list[tar.Member], texts: dict[tar.Member, bytes]) -> list[int]:
    """The labels in the output folders of release 0.1.0, whose records do not cover them."""
    classes = {
        member.name.removesuffix(b".cls"): int(text)
        for member, text in texts.items()
        if member.size < 12 and not member.is_symbolic_link and _FIRST_LABEL.fullmatch(text)
    }
    return [classes.get(_stems(member.name)[-1], NO_LABEL) for member in kept]


def data_members(archive: IO[bytes]) -> list[tar.Member]:
    """An archive's files, without litter, and without a leading ``./``."""
    members = []
    for member in tar.members(archive):
        if member.name.startswith(b"./"):
            member = member._replace(name=member.name.removeprefix(b"./"))
        if set(filter(is_litter, member.name.split(b"/"))) <= {b".."}:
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
        self.labels = np.concatenate([one.labels for one in self._facts])
        first_labels = np.concatenate([one.first_labels for one in self._facts])
        self._is_relabelled = self.labels != first_labels
        self.passed_over = sum((one.passed_over for one in self._facts), Counter())

    def stamp(self, index: int) -> object:
        stamp = super().stamp(index)
        return (stamp, int(self.labels[index])) if self._is_relabelled[index] else stamp

    def _contents(self, archive: IO[bytes]) -> Contents:
        members = data_members(archive)
        is_wanted = [bool(self._wanted(member.name.rpartition(b"/")[2])) for member in members]
        samples = _samples(members, is_wanted)
        kept = list(itertools.compress(members, is_wanted))
        kept_samples = list(itertools.compress(samples, is_wanted))
        used = set(map(id, kept_samples))
        pairs = zip(members, samples, strict=True)
        unused = (member.name for member, sample in pairs if id(sample) not in used)
        texts = _label_texts(members, archive)
        facts = _Facts(
            labels=np.array([_label(sample, texts) for sample in kept_samples], np.int32),
            first_labels=np.array(_labels_of_first_release(kept, texts), np.int32),
            passed_over=Counter(map(suffix_of, unused)),
        )
        self._facts.append(facts)
        table = tar.table(kept)[:, None]
        return Contents(
            parts=table[..., :2],
            checksums=table[..., 2],
            keys=[member.name for member in kept],
            companions=map(self._companions_in, kept_samples),
        )

    def _companions_in(self, sample: _Sample) -> list[tar.Member]:
        return [
            member._replace(name=suffix)
            for suffix, member in sample.items()
            if suffix and not self._wanted(member.name.rpartition(b"/")[2])
        ]
