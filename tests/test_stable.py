"""The stable density against python-flint's values, its series in mpmath, and its transform."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_relative, load

from fastntk import stable_density


@pytest.mark.parametrize("case", load("stable_density"), ids=lambda case: str(case["a"]))
def test_reference_values(case):
    assert_relative(stable_density(case["a"], case["t"]), case["value"], 1e-12)


def test_levy_from_tail_to_tail():
    t = np.concatenate([np.geomspace(3.4e-4, 10, 200), np.geomspace(10, 1e200, 50)])
    with mpmath.workdps(30):
        exact = [
            mpmath.exp(-1 / (4 * x)) / mpmath.sqrt(4 * mpmath.pi * x**3) for x in map(mpmath.mpf, t)
        ]
    assert_relative(stable_density(0.5, t), exact, 1e-12)


@pytest.mark.parametrize("a", [1e-6, 0.05, 0.4, 0.9, 0.985, 0.99, 1 - 1e-12])
def test_across_each_change_of_method(a):
    t = [1.2, 1.5, 1.6, 1.9, 2.1, 5, 6, 1e6, 2e6, 1e100]
    with mpmath.workdps(60):
        index = mpmath.mpf(a)
        terms = [mpmath.rgamma(-index * j) * (-1) ** j / mpmath.factorial(j) for j in range(300)]
        exact = [sum(c * mpmath.mpf(x) ** (-index * j - 1) for j, c in enumerate(terms)) for x in t]
    assert_relative(stable_density(a, t), exact, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("a", [0.1, 0.7, 0.97])
def test_its_laplace_transform(a):
    step = (1 - a) / 10
    t = np.exp(np.arange(-80, 5, step))
    for s in (1, 30):
        integral = step * np.sum(t * stable_density(a, t) * np.exp(-s * t))
        assert_relative(integral, math.exp(-(s**a)), 1e-12)


def test_the_edges():
    assert stable_density(0.5, [[-1, 0], [1e-300, math.inf]]).tolist() == [[0, 0], [0, 0]]
    for a in (0, 1, math.nan, True, "0.5"):
        with pytest.raises((ValueError, TypeError), match="a must"):
            stable_density(a, 1)
    with pytest.raises(ValueError, match=r"t must.*NaN"):
        stable_density(0.5, [1, math.nan])
