"""Compiled code: the JIT decorators, the vector layer and the compile cache.

There are five kinds of compiled function:

* a ``@fragment`` is straight-line vector code. It is ordinary Python that runs while its caller
  compiles, so its loops unroll and its lists cost nothing;
* a ``@kernel`` holds loops and branches, and is compiled by Numba;
* a ``@subroutine`` is a kernel that is compiled and cached apart from its callers;
* an ``@entry`` is a kernel that the pool can call, once for each row of a job table;
* a ``@routine`` is called by a set-up function, on whole-batch arrays.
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
