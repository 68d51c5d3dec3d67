"""The Matérn kernel."""

import numpy as np
import pytest
from sklearn.gaussian_process import kernels as theirs
from support import assert_against_mpmath, assert_logs, assert_relative, case_name, kernel_of, load

import fastntk
from fastntk import NNGP, Laplace, Matern, compare, reference


@pytest.mark.parametrize("case", load("matern"), ids=case_name)
def test_reference_values(case):
    kernel, degrees = kernel_of(case), case["degree"]
    assert_relative(kernel.coefficient(case["n"]), case["value"], 1e-13)
    assert_relative(
        kernel.eigenvalues(case["dim"], max(degrees))[degrees], case["eigenvalue"], 1e-11
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("nu", "sigma"), [(0.01, 1e12), (0.01, 0.01), (2, 3), (100, 1e6), (99.5, 0.3)]
)
def test_the_ends_of_the_range(nu, sigma):
    kernel, n = Matern(nu, sigma), [0, 1, 2, 11, 12, 99, 100, 128, 201, 10**5, 10**15]
    assert_logs(kernel.coefficient(n, log=True), reference.coefficient(kernel, n, 16), 1e-13)
    assert_against_mpmath(kernel, sigma * np.array([[0], [1e-200], [1e-41], [1e-38], [0.1], [7]]))
    law = kernel.asymptotics()
    flat = kernel._expansion.source.tail(np.array([2.0**190]))[0].log() - law.exponent * np.log(
        2.0**190
    )
    assert_logs(flat, [law.even], 1e-11)


@pytest.mark.parametrize("sigma", [1e-6, 0.01, 1e12])
def test_a_half_is_laplace(sigma):
    n = [0, 1, 127, 128, 10**4, 10**12, 10**15]
    ours, same = (k.coefficient(n, log=True) for k in (Matern(0.5, sigma), Laplace(sigma)))
    np.testing.assert_allclose(ours, same, rtol=1e-15, atol=1e-13)


def test_three_halves_is_a_relu_process():
    assert compare(NNGP(3), Matern(1.5)).relation == "equal"


@pytest.mark.parametrize("nu", [0.5, 0.8, 1.5, 2.5, 3.5, 4.5])
def test_scikit_learn(nu):
    x = np.random.default_rng(0).normal(size=(30, 4))
    ours = fastntk.sklearn.Matern(nu, 0.7)(x, eval_gradient=True)
    matrix, gradient = theirs.Matern(0.7, nu=nu)(x, eval_gradient=True)
    assert abs(ours[0] - matrix).max() < 1e-12
    assert abs(ours[1] - gradient).max() < (
        1e-12 if nu in (0.5, 1.5, 2.5) else 1e-4
    )  # theirs is a difference


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, 3.5])
def test_the_polynomials_meet_the_integrals_of_a_neighbouring_nu(nu):
    x = np.append(0, np.geomspace(1e-8, 200, 40))[:, None]
    closed = fastntk.sklearn.Matern(nu, 0.7)(x, eval_gradient=True)
    fitted = fastntk.sklearn.Matern(np.nextafter(nu, 9), 0.7)(x, eval_gradient=True)
    for values, exact in zip(closed, fitted, strict=True):
        np.testing.assert_allclose(values, exact, rtol=1e-11, atol=1e-300)
