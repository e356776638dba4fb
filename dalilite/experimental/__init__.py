"""DALI's experimental packages. Each is imported by its own name."""

__all__: list[str] = []
