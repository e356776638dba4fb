"""Operators that reduce each sample over some of its axes."""

from dalilite.operators.tensor.reductions import max as max
from dalilite.operators.tensor.reductions import mean as mean
from dalilite.operators.tensor.reductions import mean_square as mean_square
from dalilite.operators.tensor.reductions import min as min
from dalilite.operators.tensor.reductions import rms as rms
from dalilite.operators.tensor.reductions import std_dev as std_dev
from dalilite.operators.tensor.reductions import sum as sum
from dalilite.operators.tensor.reductions import variance as variance
