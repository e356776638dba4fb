"""Operators that read datasets."""

from dalilite.operators.readers.file import file as file
from dalilite.operators.readers.nemo_asr import nemo_asr as nemo_asr
