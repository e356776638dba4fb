"""Compiled code: the JIT decorators, the vector layer and the compile cache.

There are five kinds of compiled function:

* a ``@fragment`` is straight-line vector code. It is ordinary Python that runs while its caller
  compiles, so its loops unroll and its lists cost nothing;
* a ``@kernel`` holds loops and branches, and is compiled by Numba;
* a ``@subroutine`` is a kernel that is compiled and cached apart from its callers;
* an ``@entry`` is a kernel that the pool can call, once for each row of a job table;
* a ``@routine`` is called by a set-up function, on whole-batch arrays.
"""

from dalilite.jit.compiler import ADDRESS, Entry, entry, inlined, kernel
from dalilite.jit.fragments import fragment
from dalilite.jit.linker import subroutine
from dalilite.jit.routines import routine
from dalilite.jit.target import LANES
from dalilite.jit.values import Pointer, Value

__all__ = [
    "ADDRESS",
    "LANES",
    "Entry",
    "Pointer",
    "Value",
    "entry",
    "fragment",
    "inlined",
    "kernel",
    "routine",
    "subroutine",
]
