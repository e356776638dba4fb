"""Where DALI programs find the class of nodes."""

from dalilite._engine.graph.nodes import DataNode

__all__ = ["DataNode"]
