"""Compiled code: the JIT decorators, the vector layer and the compile cache.

Python calls three kinds of compiled function, directly or through the pool:

* a ``@pool_kernel`` does one job, which is usually one sample. Threads call it without the GIL.
  Nothing checks its bounds;
* a ``@row_step`` works out one row's shapes and fills in that row's job, inside a row program.
  Its indexing is checked;
* a ``@batch_helper`` is called by a set-up function on whole-batch arrays, with the GIL held.
  Its indexing is checked too.

Those are built from three more kinds, which only compiled code calls:

* a ``@kernel`` holds loops and branches. With ``@inlined`` it is merged into its caller's loop;
* a ``@linked_kernel`` is a large kernel that is compiled and cached apart from its callers;
* a ``@fragment`` is straight-line vector code. It is ordinary Python that runs while its caller
  compiles, so its loops unroll and its lists cost nothing.

Nothing is compiled before its first use. Every file in this folder is part of each cache key, so
any edit here compiles everything again.
"""

from dalilite._jit.batch_helpers import batch_helper
from dalilite._jit.compiler import ADDRESS, PoolKernel, inlined, kernel, pool_kernel
from dalilite._jit.fragments import fragment
from dalilite._jit.integers import align_up, ceil_div
from dalilite._jit.linker import linked_kernel
from dalilite._jit.parameter_types import (
    Address,
    BytePtr,
    FloatPtr,
    IntPtr,
    JobRecord,
    KernelArray,
    Ptr,
    Record,
    Scalar,
    Thread,
    Variant,
    Vector,
)
from dalilite._jit.target import LANES
from dalilite._jit.values import Pointer, Value

__all__ = [
    "ADDRESS",
    "LANES",
    "Address",
    "BytePtr",
    "FloatPtr",
    "IntPtr",
    "JobRecord",
    "KernelArray",
    "Pointer",
    "PoolKernel",
    "Ptr",
    "Record",
    "Scalar",
    "Thread",
    "Value",
    "Variant",
    "Vector",
    "align_up",
    "batch_helper",
    "ceil_div",
    "fragment",
    "inlined",
    "kernel",
    "linked_kernel",
    "pool_kernel",
]
