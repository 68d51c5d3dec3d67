"""Any activation: `NTK(3, weight_var=1.5, bias_var=0.1)`, with the function examined anew"""

import numpy as np
import peers
import pytest

from fastntk import NTK, Activation
from fastntk.kernels.networks.activations.catalogue import BY_NAME

PEER_ROWS = 250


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
def test_against_mpmath(race, measure, work):
    measure += ", against `mpmath.taylor` of `NTK(4, 1)` to 100 only"
    race.faster(measure, work, lambda: peers.mpmath_ntk(4, 1, 100))


@pytest.mark.parametrize(
    ("name", "rows", "dim"),
    [
        ("elu", 2000, 64),
        ("elu", 2000, 3),
        ("elu", 200, 64),
        ("hard_tanh", 2000, 64),
        ("hard_tanh", 200, 3),
    ],
)
def test_gram_against_quadrature(race, name, rows, dim):
    draws = np.random.default_rng(0)
    x = draws.standard_normal((rows, dim))
    x *= (draws.uniform(0.5, 2, rows) / np.linalg.norm(x, axis=1))[:, None]
    few = x[:PEER_ROWS]
    arguments = peers.jnp.asarray(few), 3, name, 1.5, 0.1
    exact = network(name).gram(few[:20])
    sizes = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    error = (abs(peers.jax_by_quadrature(*arguments)[:20, :20] - exact) / sizes).max()
    ours, peer = race.both(
        lambda: network(name).gram(x), lambda: peers.jax_by_quadrature(*arguments)
    )
    race.faster(
        f"{name}, Gram matrix, {rows:,} × {dim}, against Gauss–Hermite under `jax.jit`",
        ours,
        peer * (rows / len(few)) ** 2,
        f"the peer is timed on {len(few)} rows, and errs by {error:.0e}",
    )
