"""Smooth activations: `NTK(3, weight_var=2, bias_var=0.1)`"""

import itertools

import flint
import numpy as np
import peers
import pytest

from fastntk import NTK
from fastntk._numerics.scaled import Scaled
from fastntk.kernels.networks.sphere.smooth import hermite_sums
from fastntk.kernels.networks.sphere.smooth.base_points import base_points

ORDER = 1000


def network(activation):
    return NTK(3, activation=activation, weight_var=2, bias_var=0.1)


def race_flint(race, activation, log, peer):
    """Give the peer the fewest bits at which it has 12 digits."""
    logs = network(activation).taylor(ORDER, log=True)
    bits = next(n for n in (53, 64, 96, 128, 256) if abs(peer(n) - logs).max() < 2e-12)
    race.faster(
        f"{activation}, `taylor(1000{', log=True' * log})`, against python-flint",
        lambda: network(activation).taylor(ORDER, log=log),
        lambda: peer(bits),
        f"{bits} bits",
    )


@pytest.mark.parametrize("activation", ["erf", "gelu"])
def test_closed_forms(race, activation):
    race_flint(
        race, activation, True, lambda bits: peers.flint_closed(ORDER, 3, activation, 2, 0.1, bits)
    )


def test_tanh(race):
    net, layers = network("tanh")._network, []
    found, flint.ctx.prec, tanh = base_points(net).at_zero, 128, net.layers[0].activation
    for here, after in itertools.pairwise(found):
        q, gap = here.variance, float(here.deficit.value())
        outer = hermite_sums.about(tanh, q, here.covariance / q, Scaled.of(gap / q), 1001, -np.inf)
        terms = [
            2 * flint.arb(x) * flint.arb(2) ** int(power) / flint.arb(gap) ** m
            for m, (x, power) in enumerate(zip(outer.mantissa, outer.exponent, strict=True))
        ]
        layers.append((after.covariance, [here.factor, *(x.mid() for x in terms[1:])]))
    race_flint(race, "tanh", False, lambda bits: peers.flint_tabled(ORDER, layers, 0.1, bits))


def test_a_long_table(race):
    values = np.arange(1.0, 10**7 + 2)
    race.over(
        "erf, `taylor(10**7, log=True)`, over `numpy.log` of as many values",
        lambda: network("erf").taylor(10**7, log=True),
        lambda: np.log(values),
    )


def unit_rows():
    return np.random.default_rng(0).standard_normal((4000, 64)) / 8


@pytest.mark.parametrize("activation", ["erf", "gelu"])
def test_gram_against_jax(race, activation):
    x = unit_rows()
    arguments = peers.jnp.asarray(x), 3, activation, 2.0, 0.1
    assert abs(peers.jax_closed(*arguments) - network(activation).gram(x)).max() < 1e-11
    race.faster(
        f"{activation}, Gram matrix, 4,000 × 64, against `jax.jit`",
        lambda: network(activation).gram(x),
        lambda: peers.jax_closed(*arguments),
    )


def test_gram_of_tanh(race):
    x = unit_rows()
    measure = "tanh, that matrix on rows of length about 1, over erf's time"
    race.over(measure, lambda: network("tanh").gram(x), lambda: network("erf").gram(x))
