"""`phase` and `edge_of_chaos`, against iterating the layers in mpmath."""

import math
import random

import numpy as np
import pytest

from fastntk import NNGP, Activation, Phase, edge_of_chaos, phase
from fastntk.kernels.networks import variance_map
from fastntk.reference import tools
from fastntk.reference.networks import kinked, smooth

EXACT = smooth.BY_NAME | kinked.BY_NAME


def test_the_known_figures_of_tanh():
    found = phase("tanh", 4, 0.05)
    assert (found.variance, found.chi) == pytest.approx((2.195493928034, 1.342402414445), abs=6e-13)
    assert edge_of_chaos("tanh", 0.05) == pytest.approx(1.760954639607, abs=6e-13)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(EXACT.keys() - {"step"}))
def test_against_the_layers_themselves(name):
    big, w, b = tools.context(20), 0.25 if name == "relu2" else 1.25, 0.25
    q = big.findroot(
        lambda q: w * EXACT[name].mean_square(big, q) + b - q,
        NNGP(30, activation=name, weight_var=w, bias_var=b)(1),
    )
    found, chi = phase(name, w, b), w * EXACT[name].moments(big, q, q, q)[1]
    assert (found.variance, found.chi) == pytest.approx((float(q), float(chi)), rel=1e-14, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["erf", "sigmoid", "elu", "selu", "hard_tanh", "relu6", "sin", "softplus"]
)
@pytest.mark.parametrize("bias_var", [0, 0.3])
def test_the_edge_parts_order_from_chaos(name, bias_var):
    edge = edge_of_chaos(name, bias_var)
    below, above = (phase(name, edge * (1 + x), bias_var).chi for x in (-1e-4, 1e-4))
    assert below < 1 < above < below + 0.1


def test_a_faint_bias_keeps_its_digits():
    """Near q = 0, tanh has b = 4q³/3 and w = 1 + 2q."""
    assert edge_of_chaos("tanh", 1e-30) - 1 == pytest.approx(
        2 * math.cbrt(0.75e-30), rel=1e-5, abs=0
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("relu", 1, 0.5), Phase(1, 0.5)),
        (("relu", 2), Phase(1, 1)),
        (("abs", 1, 0.1), Phase(math.inf, 1)),
        (("tanh", 0.5), Phase(0, 0.5)),
        (("elu", 3), Phase(math.inf, 1.5)),
        (("relu2", 0.5), Phase(0, 0)),
        (("relu2", 1), Phase(math.inf, math.inf)),
        (("step", 2, 0.5), Phase(1.5, math.inf)),
        ((Activation(lambda x, m: m.exp(x)), 1), Phase(math.inf, math.inf)),
    ],
    ids=str,
)
def test_limits(arguments, expected):
    assert phase(*arguments) == expected


SNAKE = Activation(lambda x, m: x + m.sin(x) ** 2)


@pytest.mark.slow
def test_a_layer_may_leap_over_two_fixed_points():
    """They are near 74.6 and 275, and the layers run 1, 448, 625, 1191, …."""
    bump = Activation(lambda x, m: m.exp(-x * x) + x * x / 1000)
    assert phase(bump, 1000) == Phase(math.inf, math.inf)
    settled = NNGP(100, activation=bump, weight_var=1000, input_var=50).trace()
    assert phase(bump, 1000, input_var=50).variance == pytest.approx(settled, rel=1e-12, abs=0)


@pytest.mark.slow
def test_an_activation_that_oscillates_for_ever():
    """Far out, E[φ²] is q + 3/8 and E[φ′²] is 3/2."""
    assert phase(SNAKE, 2) == Phase(math.inf, 3)
    assert phase(SNAKE, 1) == Phase(math.inf, 1.5)
    w = 1 - 2.0**-20
    slow = phase(SNAKE, w)
    assert (slow.variance, slow.chi) == pytest.approx(
        (0.375 * w / (1 - w), 1.5 * w), rel=1e-13, abs=0
    )
    assert edge_of_chaos(SNAKE, 10) == pytest.approx(2 / 3, rel=1e-15, abs=0)


@pytest.mark.slow
def test_an_oscillation_that_fades():
    """E[φ²] − q is the mean of 2·sin x + sinc²x, which is positive."""
    assert phase(Activation(lambda x, m: x + m.sinc(x)), 1) == Phase(math.inf, 1)


def bump_and_square(q, height, width, curve):
    """Return E[φ²] for φ = height·exp(−x²/width²) + curve·x²."""
    rate = 1 / width**2
    cross = 2 * height * curve * q * (1 + 2 * rate * q) ** -1.5
    return height**2 / math.sqrt(1 + 4 * rate * q) + cross + 3 * (curve * q) ** 2


@pytest.mark.slow
def test_random_maps_with_two_fixed_points_against_their_layers():
    draws = random.Random(9)
    activation = Activation(lambda x, m: m.exp(-x * x) + x * x / 64)
    outcomes = set()
    for _ in range(6):
        w = draws.uniform(32, 42)  # here the first layer may leap past both
        b = draws.choice([0, 0.1])
        input_var = 10 ** draws.uniform(-2, 0)
        q = input_var + b
        for _ in range(10**4):
            q = min(w * bump_and_square(q, 1, 1, 1 / 64) + b, 1e100)
        expected = q if q < 1e100 else math.inf
        variance = phase(activation, w, b, input_var=input_var).variance
        assert variance == pytest.approx(expected, rel=1e-12, abs=0)
        outcomes.add(math.isinf(expected))
    assert outcomes == {False, True}


def test_the_variance_starts_where_the_networks_does():
    """relu2 maps q to 3wq²/2 + b, which here has the fixed points 0.3 and 1.2."""
    w = 4 / 9
    assert phase("relu2", w, 0.24).variance == math.inf
    assert phase("relu2", w, 0.24, input_var=0.9).variance == pytest.approx(0.3, rel=1e-14, abs=0)
    assert phase("relu", 2, input_var=0.25) == Phase(0.25, 1)
    weight = NNGP(1, activation="gelu").weight_var
    ends = [phase("gelu", x).variance for x in np.nextafter(weight, [0, math.inf])]
    assert ends == [0, math.inf]


@pytest.mark.slow
def test_fixed_points_far_from_1():
    """(1 + x²)^(2/5) has E[φ²] → E|z|^(8/5)·q^(4/5)."""
    moment = 2**0.8 * math.gamma(1.3) / math.sqrt(math.pi)
    root = Activation(lambda x, m: (1 + x * x) ** (m.mpf(2) / 5))
    assert phase(root, 1e8).variance == pytest.approx((1e8 * moment) ** 5, rel=1e-13, abs=0)
    shifted = Activation(lambda x, m: x + m.mpf(10) ** -20)
    assert phase(shifted, 0.5).variance == pytest.approx(1e-40, rel=1e-13, abs=0)


def test_slopes_and_refusals():
    assert edge_of_chaos("leaky_relu", 0.5, slope=0.5) == 1.6
    with pytest.raises(ValueError, match="no weight_var makes chi 1"):
        edge_of_chaos("gelu")
    with pytest.raises(ValueError, match="jumps"):
        edge_of_chaos("step")
    with pytest.raises(TypeError, match="weight_var must be"):
        phase("tanh", [1, 2])
    with pytest.raises(ValueError, match="input_var must be"):
        edge_of_chaos("tanh", input_var=0)


def test_two_zeros_between_the_steps_of_the_search():
    """A variance map has such a pair just before its two fixed points merge."""
    zero = variance_map.first_zero(lambda s: (s - 1.3) ** 2 - 1e-8, 0.0, 5.0)
    assert zero == pytest.approx(1.3 - 1e-4, rel=1e-12, abs=0)
    assert variance_map.first_zero(lambda s: (s - 1.3) ** 2 + 1e-8, 0.0, 5.0) is None
