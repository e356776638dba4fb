"""The operators. In a pipeline they record its graph; on arrays, they run at once."""

from dalilite.fn import decoders as decoders
from dalilite.fn import random as random
from dalilite.fn import readers as readers
from dalilite.operators.decoders.image import peek_image_shape as peek_image_shape
from dalilite.operators.external.external_source import external_source as external_source
from dalilite.operators.external.python_function import python_function as python_function
from dalilite.operators.image.crop import crop as crop
from dalilite.operators.image.crop_mirror_normalize import (
    crop_mirror_normalize as crop_mirror_normalize,
)
from dalilite.operators.image.flip import flip as flip
from dalilite.operators.image.random_crop import random_resized_crop as random_resized_crop
from dalilite.operators.image.resize import resize as resize
from dalilite.operators.tensor.cast import cast as cast
from dalilite.operators.tensor.erase import erase as erase
from dalilite.operators.tensor.normalize import normalize as normalize
from dalilite.operators.tensor.pad import pad as pad
from dalilite.operators.tensor.slice import slice as slice
