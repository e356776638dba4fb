"""The `worker_init_fn`s that frameworks add. They only seed, so threads can do without them."""

import functools
from typing import Any

from .known_datasets import origin_of

_ONLY_SEEDING = {
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "transformers.trainer_utils.seed_worker",
}


def rank_to_seed_with(worker_init_fn: Any) -> int | None:
    """The rank that a function mixes into the seed, or 0. None if it may do more than seeding."""
    if worker_init_fn is None:
        return 0
    if type(worker_init_fn) is not functools.partial:
        return None
    if origin_of(worker_init_fn.func) not in _ONLY_SEEDING:
        return None
    return worker_init_fn.keywords.get("rank")
