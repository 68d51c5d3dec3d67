"""Vectors, elementary functions and doubled numbers, against Python's own and mpmath."""

import math

import mpmath
import numba
import numpy as np
import pytest
from support import EPS, assert_relative

from fastntk._numerics import chebyshev, elementary, precise_arrays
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


def test_double_double_arrays_against_mpmath():

    lib, x = precise_arrays.DOUBLE_DOUBLE, np.array([1e-9, -0.3, 1, 7, 1e12])
    found = (lib.atan(lib.array(x) / 3) * lib.sqrt(2 - lib.array(x) / 1e13) - 1 / lib.pi).sum(0)
    with mpmath.workdps(50):
        terms = (
            mpmath.atan(v / 3) * mpmath.sqrt(2 - v / 10**13) - 1 / mpmath.pi
            for v in map(mpmath.mpf, x)
        )
        assert abs(mpmath.fsum(terms) - float(found.high) - float(found.low)) < 1e-29
