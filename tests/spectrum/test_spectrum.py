"""Eigenvalues against python-flint's values, closed forms, identities and a Gram matrix."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_logs, assert_relative, case_name, kernel_of, load

from fastntk import NNGP, NTK, ExpPower, Laplace, multiplicities, reference, validation
from fastntk.spectrum.eigenvalues import Eigenvalues


@pytest.mark.parametrize("case", load("eigenvalues"), ids=case_name)
def test_reference_values(case):
    logs = kernel_of(case).eigenvalues(case["dim"], max(case["degree"]), log=True)
    assert_logs(logs[case["degree"]], case["value"], 1e-11)


@pytest.mark.parametrize(
    ("kernel", "value"),
    [(NTK(3), "2.0675899733381207e-534"), (Laplace(), "1.0295229307537114e-534")],
)
def test_below_the_range_of_float64(kernel, value):
    assert_logs(kernel.eigenvalues(784, 1000, log=True)[-1:], [value], 1e-11)
    assert kernel.eigenvalues(784, 1000)[-1] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sigma", "dim", "degree", "bound"),
    [
        (1, 2, 1000, 1e-11),
        (1, 10**4, 1000, 1e-11),
        (1e-3, 3, 1000, 1e-11),
        (1e-8, 5, 1000, 1e-11),
        (1, 10**6, 10**5, 1e-9),
    ],
)
def test_the_gaussian_is_a_bessel_function(sigma, dim, degree, bound):
    degrees = [0, 1, 63, 64, degree // 3, degree]
    with mpmath.workdps(30):
        c, half = 2 / mpmath.mpf(sigma), mpmath.mpf(dim) / 2
        factor = mpmath.gamma(half) * (c / 2) ** (1 - half) * mpmath.exp(-c)
        exact = [factor * mpmath.besseli(k + half - 1, c) for k in degrees]
    assert_logs(ExpPower(2, sigma).eigenvalues(dim, degree, log=True)[degrees], exact, bound)


@pytest.mark.parametrize("dim", [2, 30, 784, 10**4, 10**6])
@pytest.mark.parametrize("kernel", [NTK(40, 1), ExpPower(1.99, 1e-4), ExpPower(0.1, 0.01)], ids=str)
def test_interpolated_degrees_equal_their_sums(kernel, dim):
    last = 1000 if dim == 10**6 else 30_001
    degrees = np.unique(np.geomspace(60, last, 150).astype(int))
    summed = Eigenvalues(kernel._expansion, dim, last).logs(degrees.astype(float))
    errors = abs(kernel.eigenvalues(dim, last, log=True)[degrees] - summed)
    assert (errors <= np.where((degrees <= 1000) & (dim <= 10**4), 5e-12, 5e-10)).all()


def test_the_circle_to_the_last_degree():
    """N₁ + κ₀ is piecewise elementary in the angle, and so are its Fourier coefficients."""
    k = np.arange(2, 10**5 + 1.0)
    exact = 2 * np.where(k % 2, 1 / k**2, (k**2 + 3) / (k**2 - 1) ** 2) / np.pi**2
    assert_relative(NTK(1, 1).eigenvalues(2, 10**5)[2:], exact, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "dim"),
    [
        (NTK(1, 1e-40), 4),
        (NTK(0, 2), 9),
        (NNGP(25), 10**6),
        (ExpPower(0.01, 0.01), 2),
        (ExpPower(0.002, 1e-4), 2),
        (ExpPower(2 - 1e-10, 0.01), 3),
        (Laplace(1e-8), 50),
    ],
    ids=str,
)
def test_against_quadrature(kernel, dim):
    exact = reference.eigenvalues(kernel, dim, 60 if dim < 10 else 12, 15)
    check = validation.check_eigenvalues(kernel, dim, exact)
    assert check.error <= 1e-11


@pytest.mark.parametrize("dim", [2, 3, 100])
@pytest.mark.parametrize("kernel", [NTK(3, 0.5), NNGP(2), Laplace(), ExpPower(2)], ids=str)
def test_the_trace_is_the_value_at_one(kernel, dim):
    shares = np.exp(kernel.eigenvalues(dim, 4001, log=True) + multiplicities(dim, 4001, log=True))
    # What a partial sum lacks is a series in 1/(degree + dim/2), which a polynomial extrapolates.
    last = np.array([1001, 1501, 2001, 3001, 4001])
    total = np.polyfit(1000 / (last + (dim - 1) / 2), shares.cumsum()[last], 4)[-1]
    assert_relative(total, kernel(1), 1e-9)


@pytest.mark.parametrize("dim", [2, 3, 10])
@pytest.mark.parametrize("kernel", [NTK(4, 1), Laplace()], ids=str)
def test_ntk_and_laplace_decay_alike(kernel, dim):
    logs = kernel.eigenvalues(dim, 2000, log=True)
    slope = (logs[2000] - logs[1000]) / math.log((2000 + dim / 2 - 1) / (1000 + dim / 2 - 1))
    assert slope == pytest.approx(-dim, abs=1e-3)


def test_against_a_gram_matrix():
    points, kernel = np.random.default_rng(0).standard_normal((1500, 3)), NTK(2, 1)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    found = np.linalg.eigvalsh(kernel.gram(points) / len(points))[::-1]
    means = [found[k * k : (k + 1) ** 2].mean() for k in range(3)]
    assert_relative(means, kernel.eigenvalues(3, 2), 0.03)


def test_true_zeros():
    for kernel in (NTK(1), NNGP(1)):
        assert np.isneginf(kernel.eigenvalues(5, 200, log=True)).nonzero()[0].tolist() == [
            *range(3, 200, 2)
        ]
    assert NNGP(0).eigenvalues(4, 3).tolist() == [0, 0.25, 0, 0]


@pytest.mark.parametrize(
    ("dim", "degree"), [(2, 5), (3, 0), (30, 38), (10, 100), (784, 1000), (10**6, 40)]
)
def test_multiplicities(dim, degree):
    exact = [
        math.comb(k + dim - 1, k) - (math.comb(k + dim - 3, k - 2) if k > 1 else 0)
        for k in range(degree + 1)
    ]
    assert multiplicities(dim, degree).tolist() == exact
    assert (
        multiplicities(dim, degree).cumsum()[-1] == multiplicities(dim, degree).sum() == sum(exact)
    )
    assert_logs(multiplicities(dim, degree, log=True), exact, 1e-12)


def test_refusals():
    for call in (multiplicities, NTK(2).eigenvalues):
        for dim in (1, 2.5, 10**6 + 1, True):
            with pytest.raises((ValueError, TypeError), match=r"dim .* ambient space"):
                call(dim, 3)
        with pytest.raises(ValueError, match="degree"):
            call(3, 10**5 + 1)
    with pytest.raises(OverflowError, match="log=True"):
        multiplicities(10**6, 10**5)
    with pytest.raises(ValueError, match="sigma"):
        Laplace(1e-9).eigenvalues(3, 3)


@pytest.mark.parametrize(
    ("gamma", "sigma", "dim"),
    [
        (2.1868582588451986e-05, 1.3392099289677622e-07, 76),
        (1.2372974481111748e-04, 1.817585481560808e-07, 73),
        (4.906704809610837e-04, 5.472846414766147e-08, 81),
    ],
)
def test_huge_logarithms_that_come_from_the_farthest_orders(gamma, sigma, dim):
    kernel = ExpPower(gamma, sigma)
    exact = [float(mpmath.log(x)) for x in reference.eigenvalues(kernel, dim, 1, 30)]
    np.testing.assert_array_max_ulp(kernel.eigenvalues(dim, 1, log=True), exact, 2)
