"""Row programs: a chain of operators that runs for one sample without returning to Python.

An operator's *row set-up* runs once, when only dtypes, layouts and some extents are known. It asks
a `builder.RowBuilder` for *cells* in a *frame*, and emits *steps* that compute shapes and
parameters into those cells, and *kernels* that work on the samples. Each row of a batch then gets a
frame of its own, and `machine` runs the instructions on it. Every step and kernel is compiled
apart, so a new chain compiles nothing.

A program runs in two passes. The *early* instructions need no sample's content but that of the
program's inputs: they give the outputs' shapes and each row's cost. The outputs are then allocated,
and the pool runs the *late* instructions, the costliest row first.
"""
