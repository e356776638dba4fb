"""Bridges to frameworks. Each module imports its own."""
