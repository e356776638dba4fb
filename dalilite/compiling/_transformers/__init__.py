"""Hugging Face's processors, with their work done by graphs.

A compiled processor is a copy of the original, in a subclass of the same name. So it is saved,
configured and put into a composite processor as before, and the original's code takes the calls
that ours does not.
"""

import copy
import functools
from typing import Any

from transformers import ProcessorMixin

from .compiled import Compiled
from .images import IMAGE_PROCESSORS, CompiledImageProcessor
from .whisper import CompiledWhisper

_MIXINS: dict[str, type[Compiled]] = {
    **dict.fromkeys(IMAGE_PROCESSORS, CompiledImageProcessor),
    "WhisperFeatureExtractor": CompiledWhisper,
}


@functools.cache
def _compiled_class(original: type) -> type:
    is_known = original.__module__.startswith("transformers.") and original.__name__ in _MIXINS
    # Before version 5, image processors were built in another way.
    is_known &= hasattr(original, "backend") or not hasattr(original, "preprocess")
    mixin = _MIXINS[original.__name__] if is_known else Compiled
    return type(
        original.__name__, (mixin, original), {"original_class": original, "compile": compiled}
    )


def compiled(processor: Any) -> Any:
    """A compiled copy of an image processor, a feature extractor, or a processor that has some."""
    if isinstance(processor, Compiled):
        return processor
    twin = copy.copy(processor)
    if not isinstance(processor, ProcessorMixin):
        original: Any = type(processor)
        twin.__class__ = _compiled_class(original)
        return twin
    for name in "image_processor", "feature_extractor":
        if (part := vars(processor).get(name)) is not None:
            setattr(twin, name, compiled(part))
    return twin
