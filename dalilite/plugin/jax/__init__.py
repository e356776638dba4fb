"""DALI's iterator for JAX, and the operator that calls a function of JAX's arrays."""

import dalilite.plugin.jax.fn as fn
from dalilite.plugin.jax.iterator import DALIGenericIterator, data_iterator

__all__ = ["DALIGenericIterator", "data_iterator", "fn"]
