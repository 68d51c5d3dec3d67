"""Smooth layers whose inputs are all nearly alike, as with a bias and a small `input_var`."""

import numpy as np
import pytest

from fastntk import NTK, Activation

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
