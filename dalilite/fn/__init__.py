"""The operators. In a pipeline they record its graph; on arrays, they run at once."""

from dalilite.fn import decoders, random, readers
from dalilite.operators.decoders.image import peek_image_shape
from dalilite.operators.external.external_source import external_source
from dalilite.operators.external.python_function import python_function
from dalilite.operators.image.crop import crop
from dalilite.operators.image.crop_mirror_normalize import crop_mirror_normalize
from dalilite.operators.image.flip import flip
from dalilite.operators.image.random_crop import random_resized_crop
from dalilite.operators.image.resize import resize
from dalilite.operators.tensor.cast import cast
from dalilite.operators.tensor.erase import erase
from dalilite.operators.tensor.normalize import normalize
from dalilite.operators.tensor.pad import pad
from dalilite.operators.tensor.slice import slice
