"""Operators that read datasets."""

from dalilite.operators.readers.coco import coco as coco
from dalilite.operators.readers.dataset import dataset as dataset
from dalilite.operators.readers.file import file as file
from dalilite.operators.readers.nemo_asr import nemo_asr as nemo_asr
from dalilite.operators.readers.numpy import numpy as numpy
from dalilite.operators.readers.sequence import sequence as sequence
from dalilite.operators.readers.tfrecord import tfrecord as tfrecord
from dalilite.operators.readers.webdataset import webdataset as webdataset
