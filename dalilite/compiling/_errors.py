"""How a translation declines a step."""


class Untranslatable(Exception):
    """A step must run as it is. The message says why."""
