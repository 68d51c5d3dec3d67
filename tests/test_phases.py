"""`phase` and `edge_of_chaos`, against iterating the layers in mpmath."""

import math

import pytest

from fastntk import NNGP, Activation, Phase, edge_of_chaos, phase
from fastntk.reference import kinked, smooth, tools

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
    assert (found.variance, found.chi) == pytest.approx((float(q), float(chi)), rel=1e-14)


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
    assert edge_of_chaos("tanh", 1e-30) - 1 == pytest.approx(2 * math.cbrt(0.75e-30), rel=1e-5)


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


def test_slopes_and_refusals():
    assert edge_of_chaos("leaky_relu", 0.5, slope=0.5) == 1.6
    with pytest.raises(ValueError, match="no weight_var makes chi 1"):
        edge_of_chaos("gelu")
    with pytest.raises(ValueError, match="jumps"):
        edge_of_chaos("step")
    with pytest.raises(TypeError, match="weight_var must be"):
        phase("tanh", [1, 2])
