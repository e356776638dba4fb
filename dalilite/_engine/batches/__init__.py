"""Samples in memory: their types, their shapes and their buffers."""
