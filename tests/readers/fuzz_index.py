"""Fuzz indexes against a plain reader: ``python -m tests.readers.fuzz_index SEED COUNT``."""

import re
import sys
import tempfile
from pathlib import Path

from dalilite import fn, tfrecord
from tests.helpers.archives import (
    example,
    read_epoch,
    record_bytes,
    record_index,
    tar_bytes,
    tar_index,
)
from tests.helpers.fuzzing import attempt, fuzz, mutate

CONTENTS = [b"%d" % number * (1 + 170 * number) for number in range(6)]
RECORDS = [example(bin=content) for content in CONTENTS]
ARCHIVE = tar_bytes((f"{number}.bin", content) for number, content in enumerate(CONTENTS))
RECORD_FILE = record_bytes(RECORDS)
EXTREMES = [0, 1, -1, -512, 512, 2**31, 2**32, 10**18 - 1, 2**63 - 1, 2**63, 2**64, 10**30]


def _with_other_numbers(index, generator):
    words = re.split(r"(?<![\w.])(\d+)(?![\w.])", index)
    numbers = range(1, len(words), 2)
    for at in generator.choice(numbers, generator.integers(1, 3)):
        extreme, own = EXTREMES[generator.integers(len(EXTREMES))], int(words[at])
        choices = [extreme, own + extreme, extreme - own, words[generator.choice(numbers)]]
        words[at] = str(choices[generator.integers(len(choices))])
    return "".join(words).encode()


def files(generator):
    indexes = tar_index(ARCHIVE), tar_index(ARCHIVE, "v1.1"), record_index(RECORDS)
    while True:
        for index in indexes:
            yield bytes(mutate(index.encode(), 10, generator))
            yield _with_other_numbers(index, generator)


def reference(index):
    """What each line names, with Python's unbounded integers and no check. Not hidden files."""
    if not index.split()[0].startswith(b"v"):
        numbers = list(map(int, index.split()))
        parts = zip(numbers[::2], numbers[1::2], strict=True)
        return [CONTENTS[RECORDS.index(RECORD_FILE[at + 12 : at + size - 4])] for at, size in parts]
    found = re.findall(rb"(?<!\S)bin\s+(\d+)\s+(\d+)(?!\d|\s+\.)", index)
    return [ARCHIVE[int(offset) :][: int(size)] for offset, size in found]


def check(index, generator):
    with tempfile.TemporaryDirectory() as folder:
        path, index_path = Path(folder, "archive"), Path(folder, "index")
        index_path.write_bytes(index)
        path.write_bytes(ARCHIVE if b"v1" in index else RECORD_FILE)

        def graph():
            if b"v1" in index:
                return fn.readers.webdataset(paths=path, index_paths=index_path, ext="bin")
            features = {"bin": tfrecord.FixedLenFeature((), tfrecord.string, "")}
            return fn.readers.tfrecord(path=path, index_path=index_path, features=features)["bin"]

        read = attempt(read_epoch, graph, on_error="skip")
    if isinstance(read, Exception):
        return "refused"
    # A line whose extension was changed names no file that we ask for.
    found = [sample.tobytes() for sample in read[0] if sample.size]
    assert found == reference(index)
    assert set(found) <= set(CONTENTS)
    return "read"


if __name__ == "__main__":
    print(fuzz(files, check, *map(int, sys.argv[1:])))
