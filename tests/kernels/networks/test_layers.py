"""The record of a network, and a new activation, as the engines take them."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_entries, assert_relative

from fastntk import NTK, reference
from fastntk.coefficients import Expansion
from fastntk.gram import matrix, rows
from fastntk.kernels.networks.activations import catalogue
from fastntk.kernels.networks.activations.logistic import Tanh
from fastntk.kernels.networks.activations.mixture import STEP, Mixture
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.engines.choice import engine_for
from fastntk.kernels.networks.layers.network import Input, Layer, Network, Run
from fastntk.reference import tools
from fastntk.reference.networks import smooth

POINTS = np.array([[1, 0], [0.3, 0.5], [-0.6, 0.1], [1, 1e-6]])
TANH, ACTIVATIONS = Tanh(), catalogue.BY_NAME


class TwoScales(Tabled):
    """tanh x + tanh(x/3)."""

    linear, pole = 0.0, math.pi / 2
    mixture = Mixture(
        STEP, np.outer([1, 9], TANH.mixture.square_widths).ravel(), np.tile(TANH.mixture.weights, 2)
    )

    def value(self, lib, x):
        return lib.tanh(x) + lib.tanh(x / 3)

    def derivative(self, x):
        return 1 / np.cosh(x) ** 2 + 1 / np.cosh(x / 3) ** 2 / 3

    def transform(self, k):
        return TANH.transform(k) + TANH.transform(3 * k) * np.exp(-2 * self.pole * k)


@pytest.mark.slow
def test_a_new_activation_is_one_class(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "two_scales", TwoScales())
    exact = smooth.Smooth(lambda x, m: TwoScales().value(m, x), math.pi / 2)
    monkeypatch.setitem(smooth.BY_NAME, "two_scales", exact)
    kernel = NTK(2, 0.5, activation="two_scales", bias_var=0.1)
    assert_relative(kernel.taylor(60), reference.taylor(kernel, 60, 15), 1e-12)
    assert_relative(kernel.eigenvalues(3, 5), reference.eigenvalues(kernel, 3, 5, 14), 1e-11)
    assert_entries(kernel.gram(POINTS), reference.gram(kernel, POINTS, 15))


def moments(big, activation, p, q, covariance):
    if activation is ACTIVATIONS["erf"]:
        return smooth.BY_NAME["erf"].moments(big, p, q, covariance)
    s, size = big.mpf(activation.left_slope), big.sqrt(p * q)
    c = covariance / size
    kappa0, root = 1 - big.acos(c) / big.pi, big.sqrt(1 - c) * big.sqrt(1 + c)
    kink = (1 - s) ** 2 / 2
    return s * covariance + kink * size * (c * kappa0 + root / big.pi), s + kink * kappa0


def plain(big, network, xy, xx=1, yy=1):
    sigma, p, q = (
        big.convert(x) * network.input_var + network.input_bias_var for x in (xy, xx, yy)
    )
    n = sigma + network.beta**2
    for activation, w, b, skip, *_ in network.layers:
        product, slope = moments(big, activation, p, q, sigma)
        n = w * product + b + network.beta**2 + (skip + w * slope) * n
        sigma = skip * sigma + w * product + b
        p, q = (skip * x + w * moments(big, activation, x, x, x)[0] + b for x in (p, q))
    return n if network.is_ntk else sigma


@pytest.mark.parametrize("tangent", [True, False])
@pytest.mark.parametrize("bias", [0, 0.25])
@pytest.mark.parametrize(
    "names", [("relu", "abs", "leaky_relu"), ("abs", "relu", "relu"), ["erf"] * 3]
)
def test_layers_that_differ(names, bias, tangent):
    rest = (3.0, bias, 0.0), (0.5, 0.0, 0.0), (1.25, 2 * bias, 1.0)
    layers = [Layer(ACTIVATIONS[name], *x) for name, x in zip(names, rest, strict=True)]
    network = Network(
        Input(0.75, bias / 2), tuple(map(Run, layers, (2, 3, 1))), tangent, 0.5 * tangent
    )
    engine, big = engine_for(network), tools.context(250)
    exact = tools.circle(big, lambda u: plain(big, network, u), big.mpf(0.5), 512)
    table = Expansion(engine.coefficients()).table(0, 300, log=False)(0, 301)
    assert_relative(table, [x * (abs(x) > 1e-130) for x in exact[:301]], 1e-12)
    assert_relative(engine.trace().value(), mpmath.re(plain(big, network, 1)), 1e-14)
    points, found = rows.read(POINTS)[0], np.empty((4, 4))
    matrix.fill(found, points, points, engine.gram(0).entries(points, points, None))
    exact = [
        [
            big.re(plain(big, network, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y)))
            for y in POINTS
        ]
        for x in POINTS
    ]
    assert_entries(found, exact)
    assert_relative(engine.gram(0).diagonal(points), found.diagonal(), 1e-14)
