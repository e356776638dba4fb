"""What the decoders' fuzzers share."""

import ast
import collections
import itertools
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

from tests.helpers.guards import guarded_engine
from tests.helpers.support import as_bytes


def mutate(content, header_size, generator):
    """A few small faults, half of them in the header."""
    data = bytearray(content)
    for _ in range(generator.choice([1, 1, 1, 2, 5])):
        at = int(
            generator.integers(
                min(header_size, len(data)) if generator.random() < 0.5 else len(data)
            )
        )
        count, kind = int(generator.geometric(0.2)), generator.integers(9)
        if kind < 2:
            data[at] ^= 1 << generator.integers(8)
        elif kind < 4:
            data[at] = generator.choice(
                [0, 1, 2, 4, 0x11, 0x22, 0x7F, 0xFF, generator.integers(256)]
            )
        elif kind == 4:
            del data[at + 1 : at + 1 + count]
        elif kind == 5:
            data[at:at] = generator.bytes(count)
        elif kind == 6:
            data[at : at + 2] = [0xFF, generator.integers(0xC0, 0x100)]
        elif kind == 7:
            data[at:at] = data[generator.integers(len(data)) :][: 20 * count]
        else:
            del data[max(len(data) - count if generator.random() < 0.5 else at, 1) :]
    return as_bytes(data)


def attempt(decode, *arguments, **options):
    """The result, or the ValueError with which bad data is refused."""
    try:
        return decode(*arguments, **options)
    except ValueError as error:
        return error


def fuzz(files, check, seed, count):
    """Count the outcomes of ``check(content, generator)`` for the first of ``files(generator)``."""
    generator, outcomes = np.random.default_rng(seed), collections.Counter()
    with guarded_engine(), warnings.catch_warnings(action="ignore"):
        for index, content in enumerate(itertools.islice(files(generator), count)):
            try:
                outcomes[check(content, generator)] += 1
            except Exception as error:
                error.add_note(f"Seed {seed}, file {index}: {bytes(content).hex()}")
                raise
    return dict(outcomes)


def assert_survives(module, count):
    """Run a fuzzer in a process of its own, which may crash or hang."""
    command, root = [sys.executable, "-m", module, "0", str(count)], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=900)

    assert result.returncode == 0, result.stderr
    outcomes = ast.literal_eval(result.stdout)
    for kind in "refused", "decoded by us", "decoded by the library":
        assert outcomes[kind] > count / 20, outcomes
