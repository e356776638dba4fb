"""Element-wise arithmetic.

`elementwise` joins operations into trees, whose meaning `operations` and `trees` define. A tree on
large samples becomes one vector loop (`fused_kernel`), and `broadcast_kernel` lines up its operands
if their shapes differ. An operation on a few numbers runs at once (`tiny_kernel`).
"""
