"""Any activation: `NTK(3, weight_var=1.5, bias_var=0.1)`, with the function examined anew"""

import numpy as np
import peers
import pytest

from fastntk import NTK, Activation
from fastntk.kernels.networks.activations.catalogue import BY_NAME


def network(name):
    """A name's row would remember its fits, so each call gets an `Activation` of its own."""
    activation = Activation(BY_NAME[name].function.f, BY_NAME[name].function.kinks)
    return NTK(3, activation=activation, weight_var=1.5, bias_var=0.1)


@pytest.mark.parametrize(
    ("measure", "work"),
    [
        ("ELU, table to order 1e6", lambda: network("elu").taylor(10**6)),
        ("ELU, 100 eigenvalues at dim 3", lambda: network("elu").eigenvalues(3, 99)),
        ("hard tanh, table to order 1e4", lambda: network("hard_tanh").taylor(10**4)),
        ("hard tanh, 100 eigenvalues at dim 3", lambda: network("hard_tanh").eigenvalues(3, 99)),
        ("Mish, table to order 1e3", lambda: network("mish").taylor(1000)),
    ],
)
def test_series_and_spectra(race, measure, work):
    """No other library computes these."""
    race.alone(measure, work)


def rows_of_mixed_lengths(count, dim):
    draws = np.random.default_rng(0)
    x = draws.standard_normal((count, dim))
    return x * (draws.uniform(0.5, 2, count) / np.linalg.norm(x, axis=1))[:, None]


@pytest.mark.parametrize(
    ("name", "count", "dim"), [("elu", 200, 64), ("elu", 500, 64), ("hard_tanh", 200, 3)]
)
def test_gram_against_quadrature(race, name, count, dim):
    x = rows_of_mixed_lengths(count, dim)
    arguments = peers.jnp.asarray(x), 3, name, 1.5, 0.1
    exact = network(name).gram(x[:20])
    sizes = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    error = (abs(peers.jax_by_quadrature(*arguments)[:20, :20] - exact) / sizes).max()
    race.faster(
        f"{name}, Gram matrix, {count} × {dim}, against Gauss–Hermite under `jax.jit`",
        lambda: network(name).gram(x),
        lambda: peers.jax_by_quadrature(*arguments),
        f"the peer errs by {error:.0e}",
    )


@pytest.mark.parametrize(("name", "dim"), [("elu", 64), ("elu", 3), ("hard_tanh", 64)])
def test_a_large_gram_matrix(race, name, dim):
    x = rows_of_mixed_lengths(2000, dim)
    measure = f"{name}, Gram matrix, 2,000 × {dim}"
    race.alone(measure, lambda: network(name).gram(x), "the peer was not run this far")
