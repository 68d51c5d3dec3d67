"""e^y − 1 − y, against mpmath."""

import mpmath
import numba
import numpy as np
from support import EPS, assert_relative

from fastntk._numerics import elementary

SIZES = np.append(np.geomspace(1e-100, 0.1, 12), [0.5, 0.999, 1.001, 3, 40])


def exact(y):
    with mpmath.workdps(250):
        return complex(mpmath.exp(y) - 1 - mpmath.mpc(y))


@numba.njit
def compiled(y):
    return elementary.expm1mx(y)


def test_real_arguments():
    y = np.append(SIZES, -SIZES)
    assert_relative(elementary.expm1mx_of_array(y), [exact(x).real for x in y], 4 * EPS)


def test_complex_arguments():
    for y in np.outer(SIZES, np.exp([0.7j, 1.6j, -2.5j])).ravel():
        assert abs(compiled(y) / exact(y) - 1) < 6 * EPS
