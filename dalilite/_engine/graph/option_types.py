"""Annotations for options that may vary by sample."""

from collections.abc import Sequence

from dalilite._engine.graph.nodes import DataNode

Number = float | DataNode
Whole = int | DataNode
Numbers = Sequence[float] | DataNode
Wholes = Sequence[int] | DataNode
