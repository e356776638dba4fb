"""The graph that calls of operators record."""
