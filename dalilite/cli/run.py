"""`dalilite run`."""

import contextlib
import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dalilite._engine.execution.checkpoint import describe_graph
from dalilite._engine.sampling.dataset import folded
from dalilite._engine.stages.faults import Unstorable
from dalilite.cli.batches import Batches
from dalilite.cli.cluster import on_cluster
from dalilite.cli.console import complain, describe_passed_over, printable, progress
from dalilite.cli.folder import MANIFEST, Folder, Record
from dalilite.cli.loading import input_of, load
from dalilite.cli.manifest import failures_in, write_manifest
from dalilite.cli.options import Job, Saving
from dalilite.cli.writers import Columns, Writer, writer_for
from dalilite.operators.readers.io.inputs import Input, Kind
from dalilite.pipeline import OPTIONS


def run_job(job: Job, out: Path, saving: Saving, ray: str | None) -> int:
    """Bring `out` up to date, and return how many inputs failed."""
    start = time.monotonic()
    data = input_of(job)
    folder = Folder(out)
    if data.would_list(str(folder.root)):
        raise ValueError(f"{out} lies inside the input, whose next listing it would change")
    batches = Batches(load(job))
    writer = _writer(batches, folder, saving)
    folder.require_told_apart(_lookalikes(writer))
    with folder.taken(_settings(job, data, batches, saving), writer.results):
        # Digests come before any reading, so that a file which changes meanwhile is done again.
        digests = [_digest(writer, unit) for unit in range(len(writer))]
        waiting = _outdated(writer, digests)
        failures = 0
        count = sum(len(writer.indices(unit)) for unit in waiting)

        def claimed() -> Iterator[int]:
            for unit in waiting:
                folder.claim(unit, writer.paths(unit))
                yield unit

        if ray and waiting:
            records = on_cluster(ray, job, writer, claimed())
        else:
            records = batches.run(map(writer.write, claimed()))
        with progress(count) as advance, contextlib.closing(records):
            for unit, record in zip(waiting, records, strict=True):
                folder.complete(unit, record | {"digest": digests[unit]})
                for name, error in failures_in(record["rows"]):
                    complain(f"{name}: {error}")
                    failures += 1
                advance(len(record["rows"]))
        writer.finish()
        rows = (row for unit in range(len(writer)) for row in folder.record(unit)["rows"])
        write_manifest(folder, [name for _, name in writer.columns.numbers], rows)
    total = batches.count
    if passed_over := batches.dataset.passed_over:
        print(printable(describe_passed_over(passed_over)))
    print(
        f"{total:,} inputs in {time.monotonic() - start:.1f} s: {count - failures:,} written, "
        f"{total - count:,} up to date, {failures:,} failed. See {printable(str(out / MANIFEST))}"
    )
    return failures


def _writer(batches: Batches, folder: Folder, saving: Saving) -> Writer:
    """The first batch that has a sample gives its columns, and shows whether the format fits."""
    for number in range(len(batches)):
        (batch,) = batches.run([batches.compute(number)])
        if batch.members:
            break
    columns = Columns.of(batch.outputs, batches)
    writer = writer_for(batches, folder, saving, columns)
    (encoders,) = batches.run([writer.encoders(batch)])
    if batch.members:
        for encode in encoders:
            with contextlib.suppress(Unstorable):  # That input fails alone, in its turn.
                encode(0)
    return writer


def _settings(job: Job, data: Input, batches: Batches, saving: Saving) -> Record:
    """What must be the same for a run to go on in a folder."""
    plan = batches.plan
    # The graph shows everything but what the user's own functions do.
    user_code: list[object] = []
    if any(node.calls_user_code for node in plan.nodes):
        parameters = sorted(job.parameters.items())
        given = {name: repr(value) for name, value in parameters if name not in OPTIONS}
        user_code = [hashlib.sha256(job.source).hexdigest(), given]
    # Files that a pattern finds later join the run, but for archives.
    found = {Kind.ARCHIVES: data.shards, Kind.FOLDER: [data], Kind.LIST: [data]}
    names = [batches.names] if any(batches.names) else []
    return {
        "input": list(map(os.path.realpath, found.get(data.kind, data.given))),
        **data.choices._asdict(),
        **saving._asdict(),
        "batch_size": plan.batch_size,
        "seed": plan.seed,
        "pipeline": [describe_graph(plan), user_code, *names],
    }


def _lookalikes(writer: Writer) -> list[str]:
    """The outputs whose names differ only in what a disk may ignore. Raises for equal names."""

    def paths() -> Iterator[str]:
        return (path for unit in range(len(writer)) for path in writer.paths(unit))

    # Hashes, because a set of the names would take far more memory than the file list.
    hashes = np.sort(np.fromiter(map(hash, map(folded, paths())), np.int64))
    suspects = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
    if not suspects:
        return []
    found = Counter(path for path in paths() if hash(folded(path)) in suspects)
    if twice := next((path for path, count in found.items() if count > 1), None):
        raise ValueError(f"two inputs would both be written to {twice}; is one listed twice?")
    return list(found)


def _digest(writer: Writer, unit: int) -> str:
    """What changes when a unit's inputs do. Records hold this, so its formula must stay."""
    samplers = writer.batches.plan.samplers.values()
    stamps = [
        one.dataset.stamp(index % len(one.dataset))
        for index in writer.indices(unit)
        for one in samplers
    ]
    facts = [writer.form, stamps]
    carried = [list(writer.carried(index)) for index in writer.indices(unit)]
    if any(carried):
        facts.append(carried)
    if writer.batches.has_buckets:  # Other units' sizes decide its rows, and its random numbers.
        facts.append(writer.batches.start_of(writer.batch_numbers(unit)[0]))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _outdated(writer: Writer, digests: list[str]) -> list[int]:
    """Discard what is unfinished, failed, damaged or of other inputs. Returns the units to do."""
    folder = writer.folder
    is_done = np.zeros(len(digests), np.bool_)
    stale = []
    has_results = writer.has_results()
    for unit in folder.units():
        record = folder.record(unit)
        is_current = has_results and unit < len(digests) and record.get("digest") == digests[unit]
        if is_current and not failures_in(record["rows"]) and folder.has_whole(record["files"]):
            is_done[unit] = True
        else:
            stale.append(unit)
    (folder.root / MANIFEST).unlink(missing_ok=True)
    for unit in stale:
        folder.discard(unit)
    if not is_done.all():
        writer.begin()
    return np.flatnonzero(~is_done).tolist()
