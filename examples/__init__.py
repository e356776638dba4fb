"""Programs that use dalilite. Run one as ``python -m examples.NAME --help``."""
