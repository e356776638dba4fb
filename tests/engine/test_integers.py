"""`ceil_div` and `align_up` give the same answers in Python and in compiled code."""

import math
from fractions import Fraction

import numpy as np

from dalilite._jit import align_up, batch_helper, ceil_div
from dalilite._jit.batch_helpers import Ints

COUNTS = [-9, -8, -1, 0, 1, 7, 8, 9, 2**62 + 1]
SIZES = [1, 3, 8, 2**61]


@batch_helper
def _rounded(count: int, size: int, results: Ints) -> None:
    results[0] = ceil_div(count, size)
    results[1] = align_up(count, size)
    results[2] = align_up(np.uint8(250), 8)


def test_quotients_round_up_for_numbers_arrays_and_kernels():
    results = np.zeros(3, np.int64)
    for size in SIZES:
        expected = [math.ceil(Fraction(count, size)) for count in COUNTS]
        assert ceil_div(np.array(COUNTS), size).tolist() == expected
        for count, groups in zip(COUNTS, expected, strict=True):
            assert (ceil_div(count, size), align_up(count, size)) == (groups, groups * size)
            _rounded(count, size, results)
            assert results.tolist() == [groups, groups * size, 256]
