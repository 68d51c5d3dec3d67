"""Smooth layers whose inputs are all nearly alike, as with a bias and a small `input_var`."""

import mpmath
import numpy as np
import pytest
from support import assert_logs

from fastntk import NTK, Activation
from fastntk._numerics import multiprecision
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.sphere.general.differences import Differences

slow = pytest.mark.slow
TANH = Activation(lambda x, m: m.tanh(x))


@slow
@pytest.mark.parametrize(("input_var", "order"), [(1e-4, 127), (1e-9, 31), (3e-3, 31)])
def test_an_own_tanh_against_the_named_one(input_var, order):
    own, named = (
        NTK(2, activation=activation, weight_var=1, input_var=input_var, bias_var=0.5)
        for activation in (TANH, "tanh")
    )
    np.testing.assert_allclose(
        own.taylor(order, log=True), named.taylor(order, log=True), rtol=0, atol=1e-12
    )
    np.testing.assert_allclose(own.eigenvalues(10, 5), named.eigenvalues(10, 5), rtol=1e-11)


@slow
def test_two_steep_edges_that_leave_the_next_layer_one_input():
    plateau = Activation(lambda x, m: m.tanh(10 * (x + 1)) - m.tanh(10 * (x - 1)))
    kernel = NTK(2, activation=plateau, weight_var=1.5, input_var=1e-3)
    np.testing.assert_allclose(kernel.taylor(3), [37.7651955, 0, 3.52810562e-14, 0], rtol=2e-9)


def term_of_exponentials(rates, variance, gap, m):
    """Return a term of the dual of Σ e^(λx), whose h_m(y) are Σ (λs)^m·exp(λy + λ²s²/2)/√m!."""
    q = mpmath.mpf(variance)
    total = mpmath.fsum(
        (a * b * q * gap) ** m * mpmath.exp((a * a + b * b) * q / 2 + a * b * q * (1 - gap))
        for a in rates
        for b in rates
    )
    return mpmath.re(total) / mpmath.factorial(m)


@slow
@pytest.mark.parametrize(
    ("function", "rates", "variance", "count"),
    [
        (lambda x, m: 2 * m.cos(7 * x), [7j, -7j], 1, 24),
        (lambda x, m: 2 * m.exp(x) * m.cos(4 * x), [1 + 4j, 1 - 4j], 36, 24),
        (lambda x, m: m.exp(x) - 1, [1], 2.0**-300, 6),
    ],
    ids=["entire", "growing", "cancelling"],
)
def test_differences_reach_the_very_accuracy_that_is_asked_for(function, rates, variance, count):
    """The first term is left out, as only it feels a constant."""
    gap = 2.0**-40
    shape = Activation(function)._general.shape
    q = multiprecision.precise().mpf(variance)
    with mpmath.workdps(40):
        exact = [term_of_exponentials(rates, variance, gap, m) for m in range(1, count)]
        nats = float(mpmath.log(float(precise.means(shape, q).square) / min(exact)))
    terms = Differences(shape, q, 1 - gap, gap, count, nats).terms(patience=100)
    assert_logs(terms.log()[1:], exact, 1e-12)
