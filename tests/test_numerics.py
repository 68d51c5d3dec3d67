"""Vectors, elementary functions and doubled numbers, against Python's own and mpmath."""

import math

import mpmath
import numba
import numpy as np
import pytest
from support import EPS, assert_relative

from fastntk._numerics import chebyshev, elementary
from fastntk._numerics import double_double as dd
from fastntk._runtime.simd import choose, fma, load, sqrt, store

RNG = np.random.default_rng(0)


@numba.njit
def formula(x, out):
    z = load(x, 0, 4)
    store(out, 0, choose(z, sqrt(z), fma(z, z, 2.0) / (z - 9.0)))


@pytest.mark.parametrize("x", [[4.0, -1, 0.25, -3], [4 + 1e-30j, -1 + 2j, 1e-9 - 3j, -3 - 1j]])
def test_one_formula_serves_real_and_complex_vectors(x):
    x = np.array(x)
    formula(x, out := np.empty_like(x))
    exact = np.where(x.real > 0, np.sqrt(x + 0j), (x * x + 2) / (x - 9))
    assert_relative([out.real, out.imag], [exact.real, exact.imag], 4 * EPS)


@pytest.mark.parametrize("x", [np.ones(8)[::2], np.ones(4, np.float32), np.ones(4, np.int64)])
def test_vectors_refuse_arrays_that_they_would_misread(x):
    for arguments in ((x, np.ones(4)), (np.ones(4), x)):
        with pytest.raises(numba.TypingError, match="contiguous float64"):
            formula(*arguments)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", [*RNG.uniform(-750, 600, 2000), 0, -1e-300, -np.inf]),
        ("expm1", [*-np.geomspace(1e-300, 800, 2000), *RNG.uniform(-2, 2, 2000), 0]),
        ("log", [*np.geomspace(1e-300, 1e300, 2000), *RNG.uniform(0.5, 2, 2000), 1]),
        ("log1p", [*np.geomspace(1e-300, 1e300, 2000), *RNG.uniform(-1, 2, 2000), 0]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_elementary_functions(name, x):
    function = getattr(elementary, name)
    compiled = numba.njit(lambda x: function(x))
    assert_relative([compiled(float(t)) for t in x], list(map(getattr(math, name), x)), 2 * EPS)


def test_an_economised_series():
    short, x = chebyshev.economised([0.5**k for k in range(70)], 24), np.linspace(0, 1, 99)
    assert_relative(np.polyval(short, x), 2 / (2 - x), 16 * EPS)


def test_doubled_exponentials_and_logarithms():
    exp, log = numba.njit(lambda x: dd.exp(x)), numba.njit(lambda x: dd.log(x))
    with mpmath.workdps(50):
        for high in np.geomspace(1e-20, 1e14, 60).tolist():
            x, exact = dd.Double(high, high * 3e-17), mpmath.mpf(high) + high * 3e-17
            power = exp(x)
            found = mpmath.ldexp(mpmath.mpf(power.high) + power.low, int(power.exponent))
            assert abs(found / mpmath.exp(exact) - 1) < 1e-31 * max(high, 2)
            assert abs(mpmath.fsum(log(x)) - mpmath.ln(exact)) < 1e-31 * max(abs(math.log(high)), 2)
