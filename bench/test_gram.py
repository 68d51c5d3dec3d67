"""Gram matrices of 4,000 rows, of `NTK(depth, 0.1)` unless another kernel is named"""

import numpy as np
import peers
import pytest

from fastntk import NTK, Laplace
from fastntk._runtime import allowance
from fastntk.gram import matrix
from fastntk.gram.tile import LANES


def points(dim, count=4000):
    return np.random.default_rng(0).standard_normal((count, dim))


@pytest.mark.parametrize(("depth", "count"), [(3, 4000), (10, 4000), (3, 200)])
def test_against_jax(race, depth, count):
    x = points(64, count)
    on_device, matrix = peers.jnp.asarray(x), NTK(depth, 0.1).gram(x)
    assert abs(peers.jax_ntk(on_device, depth, 0.1) - matrix).max() < 1e-6 * matrix.max()
    measure = (
        f"depth {depth}, 64 columns{f', only {count} rows' * (count < 4000)}, against `jax.jit`"
    )
    race.faster(
        measure, lambda: NTK(depth, 0.1).gram(x), lambda: peers.jax_ntk(on_device, depth, 0.1)
    )


def test_against_scikit_ntk(race):
    x, theirs = points(64), []
    race.faster(
        "depth 3, 64 columns, against scikit-ntk",
        lambda: NTK(3, 0.1).gram(x),
        lambda: theirs.append(peers.scikit_ntk(3, 0.1, x)),
        "its recursion runs on one thread",
    )
    matrix = NTK(3, 0.1).gram(x)
    assert abs(theirs[0] * 4 * 1.01 - matrix).max() < 1e-6 * matrix.max()


def test_depth(race):
    x = points(64)
    race.over(
        "depth 1,000 over depth 3", lambda: NTK(1000, 0.1).gram(x), lambda: NTK(3, 0.1).gram(x)
    )


def test_against_the_bare_product(race):
    x = points(784)
    np.testing.assert_allclose(x @ x.T, NTK(0).gram(x), rtol=0, atol=1e-10)
    measure = "depth 3, 784 columns, over a bare `X @ X.T`"
    race.over(measure, lambda: NTK(3, 0.1).gram(x), lambda: x @ x.T)


def test_against_scikit_learn(race):
    x = points(64)
    np.testing.assert_allclose(peers.laplace_by_scikit_learn(x), Laplace().gram(x), rtol=1e-12)
    race.faster(
        "Laplace, 64 columns, against exp of scikit-learn's `euclidean_distances`",
        lambda: Laplace().gram(x),
        lambda: peers.laplace_by_scikit_learn(x),
        "only its product runs on two threads",
    )


@pytest.mark.parametrize(("rows", "offset"), [("random", 0), ("all nearly parallel", 1e6)])
def test_memory(race, rows, offset):
    data = f"x = numpy.random.default_rng(0).standard_normal((4000, 784)); x += {offset}"
    idle, peak = race.peak(f"{data}; k = fastntk.NTK(3, 0.1); k.gram(x[:200])", "k.gram(x)")
    extra = (peak - idle - 8 * 4000 * 4000) / 1e6
    race.record(f"peak memory beyond the result, {rows} rows", extra, " MB")


@pytest.mark.parametrize("keywords", [{}, {"bias_var": 0.1}, {"activation": "elu"}], ids=str)
def test_the_share_that_holds_the_gil(race, keywords, monkeypatch):
    """A tile's Python takes as long at any size, so tiles of little work bound it from above."""
    kernel = NTK(3, **keywords)
    x = np.random.default_rng(0).standard_normal((4608, 30)) / 30**0.5
    out = np.empty((len(x), len(x)))
    few = len(x) // matrix._SIDE * LANES  # rows, which make as many tiles
    with allowance.fixed(1):
        whole = race.best(lambda: kernel.gram(x, out=out))
        monkeypatch.setattr(matrix, "_SIDE", LANES)
        of_python = race.best(lambda: kernel.gram(x[:few]), "small tiles")
    measure = f"`{kernel!r}` on {len(x):,} rows: the share of its time that holds the GIL, at most"
    race.record(measure, 100 * of_python / whole, "%")
