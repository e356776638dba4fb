"""Where DALI programs find the class of nodes."""

from dalilite.graph import DataNode

__all__ = ["DataNode"]
