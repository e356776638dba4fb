"""Annotations that say what a kernel's parameter is.

Numba infers a kernel's types from its callers and ignores these, so they are for the reader. A
fragment does not use them: it is ordinary Python, whose parameters are `Value` and `Pointer`.
"""

from typing import Any, TypeAlias

Record: TypeAlias = Any
"""A NumPy record, whose fields compiled code reads and writes as attributes."""

JobRecord: TypeAlias = Record
"""One job of a pool kernel: a record with the fields that its `@pool_kernel` declares."""

Thread: TypeAlias = Record
"""The `THREAD_STATE` record of the thread that runs a kernel, which tells where its scratch is."""

Variant: TypeAlias = Any
"""A pool kernel's compile-time constants, or one of them, such as a dtype."""

Address: TypeAlias = int
"""A place in memory, counted in bytes. `pointer` turns it into a `Ptr`."""

Ptr: TypeAlias = Any
"""A typed pointer: indexing and adding count in elements, and nothing checks bounds."""

BytePtr: TypeAlias = Ptr
"""A `Ptr` to uint8."""

FloatPtr: TypeAlias = Ptr
"""A `Ptr` to float32."""

IntPtr: TypeAlias = Ptr
"""A `Ptr` to int64."""

KernelArray: TypeAlias = Any
"""A NumPy array inside a kernel: an array field of a record, or a constant table."""

Scalar: TypeAlias = Any
"""One number, whose dtype depends on the kernel's variant."""

Vector: TypeAlias = Any
"""A SIMD vector, as `load` and other fragments return it."""
