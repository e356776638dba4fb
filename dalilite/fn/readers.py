"""Operators that read datasets."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "readers.caffe": ["caffe", "caffe2"],
        "readers.coco": ["coco"],
        "readers.dataset": ["dataset"],
        "readers.file": ["file"],
        "readers.matched": ["matched"],
        "readers.mix": ["mix"],
        "readers.mxnet": ["mxnet"],
        "readers.nemo_asr": ["nemo_asr"],
        "readers.numpy": ["numpy"],
        "readers.sequence": ["sequence"],
        "readers.table": ["table"],
        "readers.tfrecord": ["tfrecord"],
        "readers.video": ["video", "video_resize"],
        "readers.webdataset": ["webdataset"],
    },
)
