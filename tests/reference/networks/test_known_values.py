"""The reference's networks against python-flint's values, and against more digits."""

import mpmath
import numpy as np
import pytest
from support import assert_relative, case_name, kernel_of, load

from fastntk import reference
from fastntk.reference.networks.bivariate import triangle
from fastntk.reference.tools import context

PIECEWISE = load("networks")
SMOOTH = load("smooth")
LAYERS = load("layers")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [c for c in PIECEWISE["coefficients"] if kernel_of(c).depth < 200], ids=case_name
)
def test_piecewise_networks_against_python_flint(case):
    found = reference.taylor(kernel_of(case), 3, 20) + reference.coefficient(
        kernel_of(case), case["n"][-3:], 20
    )
    with mpmath.workdps(40):
        for value, exact in zip(
            found, map(mpmath.mpf, case["value"][:4] + case["value"][-3:]), strict=True
        ):
            assert abs(value - exact) <= exact * 1e-19


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 2, 5, 9, 12])
def test_smooth_networks_against_python_flint(index):
    case = SMOOTH["coefficients"][index]
    kernel, far = kernel_of(case), [n for n in case["n"] if 10**6 <= n <= 10**9]
    found = reference.taylor(kernel, 3, 20) + reference.coefficient(kernel, far, 20)
    known = dict(zip(case["n"], case["value"], strict=True))
    with mpmath.workdps(40):
        for n, value in zip([0, 1, 2, 3, *far], found, strict=True):
            assert abs(value - mpmath.mpf(known[n])) <= mpmath.mpf(known[n]) * 1e-19


@pytest.mark.slow
@pytest.mark.parametrize("case", LAYERS["coefficients"][5::2], ids=case_name)
def test_the_reference_has_the_known_values(case):
    kernel, known = kernel_of(case), dict(zip(case["n"], case["value"], strict=True))
    far = [] if isinstance(kernel.activation, tuple) else [10**6 + 1]  # with tanh, no closed form
    orders = [n for n in (0, 1, 2, 5, *far) if n in known]
    assert_relative(
        np.array(reference.coefficient(kernel, orders, 16), float),
        [known[n] for n in orders],
        1e-15,
    )


def test_the_references_triangle_keeps_its_digits_far_off_the_real_line():
    found = [triangle(big, big.mpf(12), big.mpc(12, 11)) for big in map(context, (20, 200))]
    assert abs(found[0] / found[1] - 1) < 1e-19
