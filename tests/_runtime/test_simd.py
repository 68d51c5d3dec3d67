"""Vectors take their width from the code, and not from a value."""

import numba
import numpy as np
import pytest

from fastntk._runtime.simd import lane_sum, load


def test_a_width_that_is_no_constant_is_refused():
    assert numba.njit(lambda x: lane_sum(load(x, 1, 4)))(np.arange(5.0)) == 10
    with pytest.raises(numba.TypingError, match="must be a constant"):
        numba.njit(lambda x, width: lane_sum(load(x, 1, width)))(np.arange(5.0), 4)
