"""Where DALI programs also find `fn.external_source` and its class."""

from dalilite.fn import external_source
from dalilite.ops import ExternalSource

__all__ = ["ExternalSource", "external_source"]
