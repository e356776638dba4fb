"""Where DALI programs find the class of nodes."""

from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.graph.syntax import newaxis

__all__ = ["DataNode", "newaxis"]
