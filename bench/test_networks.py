"""Other networks: `NTK(depth, weight_var=2, bias_var=0.1)` unless another is named"""

import numpy as np
import peers
import pytest

from fastntk import NTK


def biased(depth):
    return NTK(depth, weight_var=2, bias_var=0.1)


@pytest.mark.parametrize(
    ("method", "order"),
    [*(("auto", 10**k) for k in (2, 3, 5, 7)), *(("series", 10**k) for k in (2, 3, 5))],
)
def test_over_the_plain_network(race, method, order):
    race.over(
        f"depth 4, order {order:,} by {method}, over the time of `NTK(4)`",
        lambda: biased(4).taylor(order, method),
        lambda: NTK(4).taylor(order, method),
    )


def test_skip_connections(race):
    options = {"weight_var": 2 / 100, "residual": True}
    theirs = []
    race.faster(
        "`NTK(100, weight_var=0.02, residual=True)` to order 1e4, against python-flint",
        lambda: NTK(100, **options).taylor(10**4),
        lambda: theirs.append(peers.flint_network(10**4, 100, **options)),
    )
    race.alone("the same to order 1e6", lambda: NTK(100, **options).taylor(10**6))
    np.testing.assert_allclose(theirs[0], NTK(100, **options).taylor(10**4), rtol=1e-9)


def test_gram_against_jax(race):
    x = np.random.default_rng(0).standard_normal((4000, 64))
    on_device, matrix = peers.jnp.asarray(x), biased(3).gram(x)
    assert abs(peers.jax_ntk(on_device, 3, bias_var=0.1) - matrix).max() < 1e-6 * matrix.max()
    race.faster(
        "Gram matrix, 4,000 × 64, depth 3, against `jax.jit`",
        lambda: biased(3).gram(x),
        lambda: peers.jax_ntk(on_device, 3, bias_var=0.1),
    )


def test_gram_on_the_sphere(race):
    x = np.random.default_rng(0).standard_normal((4000, 64))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    measure = "the same on rows of length 1, depth 1,000 over depth 3"
    race.over(measure, lambda: biased(1000).gram(x), lambda: biased(3).gram(x))


@pytest.mark.parametrize("depth", [10, 100, 1000])
@pytest.mark.parametrize("what", ["`taylor(10**6)`", "Gram matrix of 500 × 64"])
def test_layers_that_differ(race, depth, what):
    draws = np.random.default_rng(0)
    weights, biases = (
        draws.uniform(*x, depth + k).tolist() for k, x in enumerate([(1.9, 2.1), (0, 0.2)])
    )
    x = draws.standard_normal((500, 64)) / 8

    def work(weight_var, bias_var):
        kernel = NTK(depth, weight_var=weight_var, bias_var=bias_var)
        return kernel.taylor(10**6) if "taylor" in what else kernel.gram(x)

    measure = f"{what} with variances for each of {depth:,} layers, over equal ones"
    race.over(measure, lambda: work(weights, biases), lambda: work(2.01, 0.1))
