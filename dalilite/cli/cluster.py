"""Running the units of a job on Ray. Every node must see the input and OUT at the same paths."""

import contextlib
import functools
import importlib.util
import os
import pickle
import site
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from dalilite.cli.batches import Batches
from dalilite.cli.console import describe
from dalilite.cli.folder import Folder, Record
from dalilite.cli.loading import input_of, load
from dalilite.cli.options import Job, Saving
from dalilite.cli.writers import Columns, Writer, writer_for

_ATTEMPTS = 5
_UNITS_IN_FLIGHT_PER_CPU = 4
_CPU_COUNTS_PER_ROUND = 16
_HOMES = "HOME", "USERPROFILE"


class _Run(NamedTuple):
    """All that a worker needs to make the same `Writer` as the command has.

    Attributes:
        home: The home folder's variables, which `confined` hides from a local cluster.
        listing: The fingerprint of the input.
        nonce: Keeps a worker that outlives this run from using its writer for the next.
    """

    job: Job
    working_folder: str
    home: dict[str, str]
    root: Path
    saving: Saving
    columns: Columns
    listing: str
    nonce: bytes


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """An environment in which Ray starts on loopback, and contacts nothing else.

    Even with usage statistics off, Ray reports that they are off, and asks the clouds' metadata
    addresses where it runs unless the home folder holds a cluster's configuration.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = dict.fromkeys(_HOMES, home) | {
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
        }
        with mock.patch.dict(os.environ, settings):
            yield


@functools.lru_cache(1)
def _writer(pickled_run: bytes) -> Writer:
    """Each process lists the input, and builds the pipeline, once for a run."""
    run: _Run = pickle.loads(pickled_run)
    folder = Folder(run.root)
    if not folder.is_started:
        raise ValueError(
            f"a node does not see {run.root}; --ray needs storage that all nodes share"
        )
    os.environ.update(run.home)
    with contextlib.suppress(OSError):
        os.chdir(run.working_folder)
    batches = Batches(load(run.job))
    if batches.dataset.fingerprint != run.listing:
        raise ValueError("a node sees other input files than this command did; have they changed?")
    return writer_for(batches, folder, run.saving, run.columns)


def _write(pickled_run: bytes, unit: int) -> Record | str:
    """A unit's record, or else why there is none."""
    try:
        writer = _writer(pickled_run)
        (record,) = writer.batches.run([writer.write(unit)])
    except Exception as error:
        return describe(error)
    return record


def on_cluster(
    address: str, job: Job, writer: Writer, units: Iterable[int]
) -> Generator[Record, None, None]:
    """The record of each unit, in order. A unit whose worker dies is done again by another."""
    if not importlib.util.find_spec("ray"):
        raise ValueError("--ray needs the extra dalilite[ray]")
    threads = job.parameters.get("num_threads", 1)
    data = input_of(job)
    paths = [f"{name}={pattern}" for name, pattern in (data.matched or {}).items()]
    job = job._replace(paths=paths or list(data.given), table_choices=data.choices)
    job = job._replace(parameters=job.parameters | {"num_threads": threads})
    is_local = address == "local"
    home = {name: os.environ.get(name, os.path.expanduser("~")) for name in _HOMES if is_local}
    run = _Run(
        job=job,
        working_folder=os.getcwd(),
        home=home,
        root=writer.folder.root,
        saving=writer.saving,
        columns=writer.columns,
        listing=writer.batches.dataset.fingerprint,
        nonce=os.urandom(8),
    )
    with confined() if is_local else contextlib.nullcontext():
        import ray

        options = {"include_dashboard": False} if is_local else {}
        ray.init(address, logging_level="error", log_to_driver=False, **options)
        try:
            yield from _spread(ray, pickle.dumps(run), units, threads)
        finally:
            ray.shutdown()


def _spread(ray: Any, pickled_run: bytes, units: Iterable[int], threads: int) -> Iterator[Record]:
    most_cores = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    if 0 < most_cores < threads:
        raise ValueError(f"no node of the cluster has the {threads} cores that --threads asks for")
    task = ray.remote(num_cpus=threads, max_retries=_ATTEMPTS - 1)(_write)
    running = deque[Any]()
    most_running = 0
    for number, unit in enumerate(units):
        # The cluster may grow or shrink, so count its CPUs again, several times in each round.
        if number % (1 + most_running // _CPU_COUNTS_PER_ROUND) == 0:
            cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
            most_running = _UNITS_IN_FLIGHT_PER_CPU * cpus
        running.append(task.remote(pickled_run, unit))
        while len(running) > most_running:
            yield _checked(ray.get(running.popleft()))
    while running:
        yield _checked(ray.get(running.popleft()))


def _checked(answer: Record | str) -> Record:
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer
