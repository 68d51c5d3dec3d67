"""The series of a piecewise linear activation's moments, against mpmath's derivatives."""

import mpmath
import numpy as np
import pytest
from support import assert_relative

from fastntk.kernels.networks.layers.piecewise import arc_cosine


@pytest.mark.parametrize("cosine", [-0.875, -0.25, 2.0**-10, 0.5, 1 - 2.0**-20])
def test_the_moments_of_leaky_relu(cosine):
    s = 0.25
    local = arc_cosine.local(s, np.array([1 - cosine]), np.array([1 + cosine]), 8)
    with mpmath.workdps(40):
        c = mpmath.mpf(cosine)

        def slope(x):
            angle = mpmath.acos(c + mpmath.sign(c) * (1 - abs(c)) * x)
            return s + (1 - s) ** 2 / 2 * (1 - angle / mpmath.pi)

        kappa_1 = (mpmath.sqrt(1 - c * c) + mpmath.acos(-c) * c) / mpmath.pi
        product = s * c + (1 - s) ** 2 / 2 * kappa_1
        square = (1 + s * s) / 2
        exact = [square - product, square + product, *mpmath.taylor(slope, 0, 7)]
    assert_relative([*local.below, *local.above, *local.slope[:, 0]], np.array(exact, float), 1e-12)
