"""The steps on one pair, with no tile around them, and the direction of a derivative."""

import math

import numba
import numpy as np
import pytest
from support import assert_relative

from fastntk import NNGP, NTK
from fastntk.gram import matrix, rows
from fastntk.gram.direction import Direction
from fastntk.kernels.networks.layers.piecewise.block import blocks_of
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.general import step as general_step
from fastntk.kernels.networks.pairs.general.step import Gaps, Parts
from fastntk.kernels.networks.pairs.piecewise import step as piecewise_step
from fastntk.kernels.networks.pairs.piecewise.plan import plan_for

POINTS = np.array([[1.0, 0.0], [0.3, 0.5], [-0.6, 0.1], [0.0, 0.0]])


@numba.njit
def correlation_after_one_relu_layer(layers, x, y, signed_gap):
    difference = x * x - y * y
    of_x = piecewise_step.shares(layers[0], x)
    of_y = piecewise_step.shares(layers[0], y)
    state = piecewise_step.start(layers[0], of_x, of_y, difference, signed_gap)
    of_x = piecewise_step.shares(layers[1], x)
    of_y = piecewise_step.shares(layers[1], y)
    state = piecewise_step.advance(layers[1], of_x, of_y, difference, state, False)
    return piecewise_step.result(state, False)


@pytest.mark.parametrize("cosine", [0.75, -0.875])
def test_the_piecewise_step_takes_plain_numbers(cosine):
    x, y, bias = 1.5, 0.5, 0.125
    p = x * x + bias
    q = y * y + bias
    angle = math.acos((x * y * cosine + bias) / math.sqrt(p * q))
    arc_cosine = (math.sin(angle) + (math.pi - angle) * math.cos(angle)) / math.pi
    exact = (math.sqrt(p * q) * arc_cosine + bias) / math.sqrt((p + bias) * (q + bias))

    network = NNGP(1, bias_var=bias)._network
    layers = plan_for(network, blocks_of(network), None).layers
    signed_gap = math.copysign(1 - abs(cosine), cosine)
    assert_relative(correlation_after_one_relu_layer(layers, x, y, signed_gap), exact, 1e-14)


def test_the_general_step_gives_the_cosine_of_the_stacked_parts():
    x = Parts(skipped=2 / 7, activated=3 / 7, bias=6 / 7)
    y = Parts(skipped=2 / 3, activated=2 / 3, bias=1 / 3)
    cosine = np.dot(np.multiply(x, y), [-0.25, 0.5, 1.0])
    gaps = numba.njit(general_step.advance.py_func)(x, y, Gaps(1.25, 0.75), Gaps(0.5, 1.5))
    assert_relative(gaps, [1 - cosine, 1 + cosine], 1e-15)


@pytest.mark.parametrize(
    "rates", [Variation(0.5, -1.0, 2.0, 0.25), Variation(beta=3.0)], ids=["all", "beta"]
)
@pytest.mark.parametrize(
    ("activation", "bias_var"), [("leaky_relu", 0.0), ("leaky_relu", 0.25), ("erf", 0.25)]
)
def test_a_variation_moves_several_numbers_at_once(activation, bias_var, rates):
    numbers = {"input_var": 0.75, "weight_var": 1.5, "bias_var": bias_var, "beta": 0.5}

    def kernel(time):
        moved = {name: x * math.exp(getattr(rates, name) * time) for name, x in numbers.items()}
        return NTK(2, activation=activation, residual=True, **moved)

    points = rows.read(POINTS)[0]
    derivative = np.empty((len(POINTS), len(POINTS)))
    matrix.fill(derivative, points, points, kernel(0)._pairs.entries(points, points, rates))
    difference = (kernel(1e-5).gram(POINTS) - kernel(-1e-5).gram(POINTS)) / 2e-5
    np.testing.assert_allclose(derivative, difference, rtol=0, atol=1e-8 * abs(difference).max())


@pytest.mark.parametrize("activation", ["relu", "erf", "sin"])
@pytest.mark.parametrize(("family", "name"), [(NTK, "sigma"), (NTK, "slope"), (NNGP, "beta")])
def test_a_derivative_by_another_parameter_is_refused(family, name, activation):
    kernel = family(1, activation=activation, bias_var=0.25)
    with pytest.raises(ValueError, match=f"no derivative by '{name}', but only by input_var"):
        kernel._gram_derivative(POINTS, Direction(name), np.empty((len(POINTS), len(POINTS))))
