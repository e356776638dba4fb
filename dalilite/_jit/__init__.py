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
from dalilite._jit.linker import linked_kernel
from dalilite._jit.target import LANES
from dalilite._jit.values import Pointer, Value

__all__ = [
    "ADDRESS",
    "LANES",
    "Pointer",
    "PoolKernel",
    "Value",
    "batch_helper",
    "fragment",
    "inlined",
    "kernel",
    "linked_kernel",
    "pool_kernel",
]
