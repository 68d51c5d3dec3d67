"""Kinks that lie many standard deviations out, as at a small `input_var`."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_logs

from fastntk import NNGP, NTK, Activation, Polynomial, learning_curve, reference
from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients, bounds
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.sphere.general import far_kinks
from fastntk.kernels.networks.sphere.general.coefficients import GeneralCoefficients
from fastntk.series import shift

slow = pytest.mark.slow
CLIPPED = Activation(lambda x, m: min(max(x, -1), 2), [-1, 2])
CURVED = Activation(lambda x, m: x + max(x - 1, 0) ** 2, [1])


def ramp_square(kink, variance, n):
    """Return h_n² of (x − kink)₊, for n ≥ 2."""
    z = kink / mpmath.sqrt(variance)
    hermite = mpmath.hermite(n - 2, z / mpmath.sqrt(2))
    return variance * (mpmath.npdf(z) * hermite) ** 2 / 2 ** (n - 2) / mpmath.factorial(n)


def ramp_eigenvalue(kink, variance, dim, degree):
    """Return that of the NNGP of (x − kink)₊, whose K″ is the bivariate density at the kink."""
    square = kink**2 / mpmath.mpf(variance)
    half = mpmath.mpf(dim) / 2

    def integrand(angle):
        u = mpmath.cos(angle)
        polynomial = mpmath.gegenbauer(degree - 2, half + 1, u) / mpmath.binomial(
            degree + dim - 1, degree - 2
        )
        return (
            mpmath.exp(square / 2 - square / (1 + u)) * polynomial * mpmath.sin(angle) ** (dim + 1)
        )

    peak = 2 * mpmath.sqrt(dim / square)
    places = (peak * (1 + k / mpmath.sqrt(dim)) for k in range(-12, 13))
    ends = [0, *(x for x in places if 0 < x < 3)]
    size = integrand(min(peak, 1))
    integral = size * mpmath.quad(
        lambda angle: integrand(angle) / size, [*ends, 3], method="gauss-legendre"
    )
    front = variance * mpmath.exp(-square / 2) / (2 * mpmath.pi) / (dim * dim - 1)
    return front * integral / mpmath.beta(0.5, half - 0.5)


@pytest.fixture
def without_whole_numbers(monkeypatch):
    """They took minutes for a far kink."""
    monkeypatch.setattr(precise, "squares", None)


@pytest.mark.usefixtures("without_whole_numbers")
@pytest.mark.parametrize("variance", [1e-4, 1 / 3072, 1 / 64, 0.2])
def test_the_odd_coefficients_of_relu6(variance):
    kernel = NNGP(1, activation="relu6", weight_var=1, input_var=variance)
    orders = [3, 5, 33, 35, 127, 1001]
    with mpmath.workdps(30):
        exact = [ramp_square(6, mpmath.mpf(variance), n) for n in orders]
    assert_logs(kernel.taylor(1001, log=True)[orders], exact, 1e-14 * np.maximum(orders, 100))


@slow
@pytest.mark.usefixtures("without_whole_numbers")
@pytest.mark.parametrize(
    ("variance", "dim"), [(1 / 64, 10), (1e-4, 100), (0.2, 3), (1 / 784, 784), (1 / 3072, 3072)]
)
def test_the_odd_eigenvalues_of_relu6(variance, dim):
    kernel = NNGP(1, activation="relu6", weight_var=1, input_var=variance)
    with mpmath.workdps(25):
        exact = [ramp_eigenvalue(6, variance, dim, degree) for degree in (3, 5)]
    assert_logs(kernel.eigenvalues(dim, 5, log=True)[3::2], exact, 1e-11)


@pytest.mark.usefixtures("without_whole_numbers")
def test_layers_add_up_what_their_far_kinks_give():
    """Inside its kinks, hard tanh hands its input on."""
    variance, orders = 1 / 3072, [3, 5, 51]
    with mpmath.workdps(30):
        exact = [2 * 4 * ramp_square(1, mpmath.mpf(variance), n) for n in orders]
        eigenvalue = 2 * 4 * ramp_eigenvalue(1, variance, 10, 3)
    kernel = NNGP(2, activation="hard_tanh", weight_var=1, input_var=variance)
    assert_logs(kernel.taylor(51, log=True)[orders], exact, 1e-12)
    assert_logs(kernel.eigenvalues(10, 3, log=True)[3], eigenvalue, 1e-11)
    assert NTK(2, activation="hard_tanh", input_var=variance).taylor(3)[3] == 0.0


@slow
def test_a_covariance_below_the_range_of_floats():
    variance = 2.0**-11
    kernel = NNGP(2, activation=CLIPPED, weight_var=1, input_var=variance)
    with mpmath.workdps(50):
        z = 1 / mpmath.sqrt(variance)
        mean_square = variance * (mpmath.npdf(z) - z * mpmath.ncdf(-z)) ** 2
        exact = [2 * mean_square, variance, 2 * ramp_square(1, mpmath.mpf(variance), 2)]
    assert_logs(kernel.taylor(2, log=True), exact, 1e-12)


@slow
@pytest.mark.parametrize(
    ("make", "dim"),
    [
        (lambda: NTK(2, activation=CLIPPED, weight_var=0.2, input_var=1 / 400, residual=True), 400),
        (lambda: NTK(1, activation=CURVED, input_var=1 / 300), 6),
    ],
    ids=["deep", "curved"],
)
def test_magnified_jets_agree_with_quadrature(make, dim, monkeypatch):
    magnified = make().eigenvalues(dim, 4, log=True)
    monkeypatch.setattr(GeneralCoefficients, "faint_eigenvalues", Coefficients.faint_eigenvalues)
    np.testing.assert_allclose(magnified, make().eigenvalues(dim, 4, log=True), rtol=0, atol=1e-11)


@slow
@pytest.mark.parametrize("deviations", [far_kinks._FAR - 0.1, far_kinks._FAR + 0.1])
def test_either_side_of_far_against_mpmath(deviations):
    """With a bias, the terms about u = 0 come from Hermite coefficients that are far larger."""
    variance = deviations**-2
    kernel = NTK(1, activation="hard_tanh", input_var=0.7 * variance, bias_var=0.3 * variance)
    assert_logs(kernel.taylor(4, log=True), reference.taylor(kernel, 4, 13), 1e-12)


@slow
def test_a_smooth_part_beside_a_kink():
    own = Activation(lambda x, m: m.sin(x) + abs(x), [0])
    logs = NNGP(1, activation=own, weight_var=1, input_var=1e-4).taylor(101, log=True)
    exact = [n * math.log(1e-4) - 1e-4 - math.lgamma(n + 1) for n in range(1, 102, 2)]
    np.testing.assert_allclose(logs[1::2], exact, rtol=0, atol=1e-12)


def test_a_correlation_near_zero_leaves_the_terms_as_they_are():
    """A far kink gives the next layer such a one, whose powers fall through any unit."""
    terms = Scaled.of(np.linspace(1, 2, 40))
    np.testing.assert_allclose(
        shift.about(terms, 1e-180, 1.0, 30).value(), terms.value()[:30], 1e-14
    )


@pytest.fixture
def without_long_tables(monkeypatch):
    """They are the last resort, and take a minute."""
    monkeypatch.setattr(bounds, "_LENGTHS", bounds._LENGTHS[:1])


@pytest.mark.usefixtures("without_long_tables")
@pytest.mark.parametrize(
    "variance", [1e-4, pytest.param(0.01, marks=slow), pytest.param(0.02, marks=slow)]
)
def test_the_learning_curve_of_a_network_that_is_all_but_linear(variance):
    def errors(kernel):
        ridge = 1e-3 * kernel.trace()
        return learning_curve(kernel, 3, [10, 300], {1: 1, 2: 0.5}, ridge, 0.01).error

    network = NTK(1, activation="hard_tanh", input_var=variance)
    np.testing.assert_allclose(errors(network), errors(Polynomial([0, 1])), rtol=1e-8)


@slow
@pytest.mark.usefixtures("without_long_tables")
def test_a_remainder_far_below_the_line():
    """Past degree 1, the NNGP of x + (x − 1)₊ has what that of (x − 1)₊ has, with no large line."""
    with_line, without = (
        NNGP(1, activation=Activation(function, [1]), weight_var=1, input_var=0.04)
        for function in (lambda x, m: x + max(x - 1, 0), lambda x, m: max(x - 1, 0))
    )
    expected = without.trace() - without.eigenvalues(3, 3) @ [1, 3, 5, 7]
    assert with_line.remainder(3, dim=3) == pytest.approx(expected, rel=1e-9, abs=0)


@slow
def test_an_eigenvalue_of_degree_one_that_only_a_far_kink_gives():
    """The odd part of x² + (x − 1)₊ vanishes up to the kink, and λ₁ = E[u·K(u)]."""
    variance = 0.01
    own = Activation(lambda x, m: x * x + max(x - 1, 0), [1])
    kernel = NNGP(1, activation=own, weight_var=1, input_var=variance)
    dim = 200
    with mpmath.workdps(30):
        q = mpmath.mpf(variance)
        exact = q * mpmath.ncdf(-1 / mpmath.sqrt(q)) ** 2 / dim
        moment = mpmath.mpf(1) / dim  # E[u^(n + 1)]
        for n in range(3, 1200, 2):
            moment *= mpmath.mpf(n) / (dim + n - 1)
            exact += ramp_square(1, q, n) * moment
    assert_logs(kernel.eigenvalues(dim, 1, log=True)[1], exact, 1e-11)


def eigenvalue_by_series(coefficients, dim, degree):
    """Return Σ a_n·λ(uⁿ), for the coefficients of the orders degree, degree + 2, …"""
    weight = mpmath.factorial(degree) / 2**degree / mpmath.rf(mpmath.mpf(dim) / 2, degree)
    total = 0
    for k, coefficient in enumerate(coefficients):
        total += coefficient * weight
        n = degree + 2 * k
        weight *= mpmath.mpf((n + 1) * (n + 2)) / ((n - degree + 2) * (n + degree + dim))
    return total


def hermite_functions(z, count):
    """Return He_n(z)·γ(z)/√n! for n below `count`."""
    values = [mpmath.npdf(z), z * mpmath.npdf(z)]
    for n in range(1, count - 1):
        values.append((z * values[n] - mpmath.sqrt(n) * values[n - 1]) / mpmath.sqrt(n + 1))
    return values


def test_a_degree_at_which_the_integral_over_magnified_jets_cancels():
    variance, dim, degree, stop = 0.025, 100, 151, 2400
    with mpmath.workdps(25):
        hermite = hermite_functions(1 / mpmath.sqrt(variance), stop)
        squares = [
            4 * variance * hermite[n - 2] ** 2 / (n * (n - 1)) for n in range(degree, stop, 2)
        ]
        exact = eigenvalue_by_series(squares, dim, degree)
    kernel = NNGP(1, activation="hard_tanh", weight_var=1, input_var=variance)
    assert_logs(kernel.eigenvalues(dim, degree, log=True)[-1], exact, 1e-11)


def test_a_far_jump_in_the_third_derivative():
    """From n = 4 on, (x − 1)₊³ has h_n = 6·q^(3/2)·He_{n−4}(z)·γ(z)/√n!, at z = 1/√q."""
    variance, dim, degree, stop = 1 / 64, 100, 4, 400
    with mpmath.workdps(25):
        hermite = hermite_functions(1 / mpmath.sqrt(variance), stop)
        squares = [
            36 * variance**3 * hermite[n - 4] ** 2 / math.perm(n, 4) for n in range(degree, stop, 2)
        ]
        exact = eigenvalue_by_series(squares, dim, degree)
    cubic = Activation(lambda x, m: x + max(x - 1, 0) ** 3, [1])
    kernel = NNGP(1, activation=cubic, weight_var=1, input_var=variance)
    assert_logs(kernel.eigenvalues(dim, degree, log=True)[-1], exact, 1e-11)


def test_a_far_kink_past_which_the_activation_is_no_polynomial():
    """Here φ″ is e^(x − 1) past 1, so h_2 = q·E[φ″]/√2 is a shifted Gaussian's tail."""
    bent = Activation(lambda x, m: x if x < 1 else m.exp(x - 1), [1])
    kernel = NNGP(1, activation=bent, weight_var=1, input_var=1 / 256)
    with mpmath.workdps(25):
        q = mpmath.mpf(1) / 256
        exact = (q * mpmath.exp(q / 2 - 1) * mpmath.ncdf((q - 1) / mpmath.sqrt(q))) ** 2 / 2
    assert_logs(kernel.taylor(2, log=True)[2], exact, 1e-12)
