"""PyTorch's DataLoader, and the choice of how it runs."""

import copy
import sys
import weakref
from typing import Any

import torch
from torch.utils.data import IterableDataset, default_collate, default_convert
from typing_extensions import TypeVar  # PyTorch requires it.

from dalilite._engine.batches.memory import Recycler
from dalilite.plugin.pytorch import accelerating

from .known_datasets import has_files, is_known, kind_of, leaves_of
from .seeding import rank_to_seed_with
from .torch_internals import InProcessIterator, WorkersIterator
from .workers import WorkerContext

Sample = TypeVar("Sample", covariant=True, default=Any)

_FEWEST_SMALL_IMAGES = 6
_MEMORIES = weakref.WeakKeyDictionary["DataLoader[Any]", Recycler]()
"""Each loader's buffers, kept from epoch to epoch. As an attribute, they would stop pickling."""


class DataLoader(torch.utils.data.DataLoader[Sample]):
    """`torch.utils.data.DataLoader`, with its arguments, and its batches in its order.

    For an ``ImageFolder``, timm's ``ImageDataset`` on a folder, CIFAR and MNIST, and subsets and
    concatenations of those, it compiles the transform. They run on `num_workers` threads, unless
    the user's own code needs worker processes. Any other dataset runs in PyTorch's workers, whose
    batches come through recycled shared memory. Printing a loader says which way it runs.
    """

    @property
    def timeout(self) -> float:
        """As given. It also has Accelerate rebuild this loader as one of ours."""
        return accelerating.marked(self.__dict__["timeout"], DataLoader)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.__dict__["timeout"] = seconds  # Lightning finds a loader's arguments there.

    @property
    def _is_known(self) -> bool:
        return not isinstance(self.dataset, IterableDataset) and is_known(self.dataset)

    @property
    def _has_tiny_batches(self) -> bool:
        """Whether, without workers, a known dataset's own code is faster than calling a graph."""
        size = 1 if self.batch_sampler is None else getattr(self.batch_sampler, "batch_size", None)
        is_few = size is not None and size < _FEWEST_SMALL_IMAGES
        return is_few and not self.num_workers and not has_files(self.dataset)

    def _get_iterator(self) -> Any:
        pipelines = sys.modules.get("dalilite.pipeline")  # Importing it would import Numba.
        if pipelines and isinstance(self.dataset, pipelines.Pipeline):
            raise TypeError(
                "expected a dataset, got a pipeline, which makes its own batches; "
                "use dalilite.plugin.pytorch.Loader(pipeline)"
            )
        if self._is_known and not self._has_tiny_batches:
            # Only these datasets need Numba, which takes a while to import in each spawned worker.
            from .fetching import routes_of
            from .threads import InProcessKnownIterator, ThreadsIterator

            memory = _MEMORIES.setdefault(self, Recycler())
            if not self.num_workers:
                return InProcessKnownIterator(self, memory)
            if not self._users_code():
                return ThreadsIterator(self, memory)
            routes_of(self.dataset, warms_up=True)  # Or each worker would, in each epoch.
        if not self.num_workers:
            return InProcessIterator(self)
        self.check_worker_number_rationality()
        twin = copy.copy(self)  # So that the user's own attribute stays as it was given.
        twin.multiprocessing_context = WorkerContext(
            self.multiprocessing_context, self.prefetch_factor
        )
        return WorkersIterator(twin)

    def _users_code(self) -> list[str]:
        """What keeps a known dataset off threads.

        Python there would compete with the training loop for the GIL and for the global random
        generators, and would get no `get_worker_info`.
        """
        from .fetching import routes_of

        names: list[str] = []
        for route in routes_of(self.dataset).values():
            if route.rest or not route.graph:
                names += route.foreign_steps or ["the dataset's __getitem__"]
        if self.collate_fn not in (default_collate, default_convert):
            names.append("collate_fn")
        if rank_to_seed_with(self.worker_init_fn) is None:
            names.append("worker_init_fn")
        return list(dict.fromkeys(names))

    def __repr__(self) -> str:
        name = f"dalilite's DataLoader of {type(self.dataset).__name__}"
        return "\n    ".join([name, *self._description()])

    def _description(self) -> list[str]:
        count = self.num_workers
        advice = [] if count else ["Faster: set num_workers."]
        place = "the loop's own thread"
        if count:
            place = f"{count} worker process(es), with batches in recycled shared memory"
        if not self._is_known:
            leaves = (leaf for leaf in leaves_of(self.dataset) if not kind_of(leaf))
            unknown = type(next(leaves, self.dataset)).__name__
            return [
                f"Runs the dataset's own code on {place}.",
                f"Faster: if {unknown} opens images, give their paths to "
                "dalilite.compile(transform), unless it does.",
                *advice,
            ]
        if self._has_tiny_batches:
            larger = f"Faster: a batch_size of {_FEWEST_SMALL_IMAGES} or more."
            return [f"Runs the dataset's own code on {place}.", larger, *advice]
        if not (names := self._users_code()):
            threads = f"{count} thread(s)" if count else place
            return [f"Runs as one pipeline on {threads}.", *advice]
        return [
            f"Runs the transform's known steps compiled, on {place}.",
            f"In Python: {', '.join(names)}. Without those, it is one pipeline on threads.",
            *advice,
        ]
