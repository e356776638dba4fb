"""Neural-network layers as stages that work on a whole batch."""

from dalilite.operators.nn.stages import avg_pool2d as avg_pool2d
from dalilite.operators.nn.stages import batch_norm as batch_norm
from dalilite.operators.nn.stages import bias_add as bias_add
from dalilite.operators.nn.stages import conv2d as conv2d
from dalilite.operators.nn.stages import linear as linear
from dalilite.operators.nn.stages import lrn as lrn
from dalilite.operators.nn.stages import max_pool2d as max_pool2d
from dalilite.operators.nn.stages import relu as relu
from dalilite.operators.nn.stages import relu6 as relu6
