"""The comparison that the other tests rest on can fail."""

import numpy as np
import pytest

from tests.peers.oracle import assert_close

ONES = np.ones(100, np.float32)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 2])
def test_only_the_allowed_share_may_stray(wrong):
    def with_strays(count):
        return np.where(np.arange(100) < count, np.float32(wrong), ONES)

    assert_close(with_strays(4), ONES, steps=1, share=1e-4, strays=0.05)
    for pair in (with_strays(6), ONES), (with_strays(100), ONES), (ONES, with_strays(100)):
        with pytest.raises(AssertionError):
            assert_close(*pair, steps=1, share=1e-4, strays=0.05)
