"""Operators on coordinates, boxes and masks."""
