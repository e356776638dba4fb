"""Operators that read datasets."""

from dalilite.operators.readers.caffe import caffe, caffe2
from dalilite.operators.readers.coco import coco
from dalilite.operators.readers.dataset import dataset
from dalilite.operators.readers.file import file
from dalilite.operators.readers.matched import matched
from dalilite.operators.readers.mix import mix
from dalilite.operators.readers.mxnet import mxnet
from dalilite.operators.readers.nemo_asr import nemo_asr
from dalilite.operators.readers.numpy import numpy
from dalilite.operators.readers.sequence import sequence
from dalilite.operators.readers.table import table
from dalilite.operators.readers.tfrecord import tfrecord
from dalilite.operators.readers.video import video, video_resize
from dalilite.operators.readers.webdataset import webdataset

__all__ = [
    "caffe",
    "caffe2",
    "coco",
    "dataset",
    "file",
    "matched",
    "mix",
    "mxnet",
    "nemo_asr",
    "numpy",
    "sequence",
    "table",
    "tfrecord",
    "video",
    "video_resize",
    "webdataset",
]
