"""Descriptions of the features that `fn.readers.tfrecord` reads."""

from dalilite.operators.readers.features import (
    Feature,
    FixedLenFeature,
    VarLenFeature,
    float32,
    int64,
    string,
)

__all__ = ["Feature", "FixedLenFeature", "VarLenFeature", "float32", "int64", "string"]
