"""Gram matrices of 4,000 rows"""

import numpy as np
import peers
import pytest

import fastntk


def points(dim):
    return np.random.default_rng(0).standard_normal((4000, dim))


@pytest.mark.parametrize(("depth", "target"), [(3, 15), (10, 25)])
def test_against_scikit_ntk(race, depth, target):
    x, kernel = points(64), fastntk.NTK(depth, 0.1)
    theirs, matrix = peers.scikit_ntk(depth, 0.1, x) * (depth + 1) * 1.01, kernel.gram(x)
    assert abs(theirs - matrix).max() < 1e-6 * matrix.max()
    ours, peer = (
        race.ours(lambda: kernel.gram(x)),
        race.peer(lambda: peers.scikit_ntk(depth, 0.1, x)),
    )
    race.compare(f"depth {depth}, 64 columns, against scikit-ntk", ours, peer, faster=target)


def test_against_the_bare_product(race):
    x = points(784)
    np.testing.assert_allclose(x @ x.T, fastntk.NTK(0).gram(x), rtol=0, atol=1e-10)
    ours, peer = race.ours(lambda: fastntk.NTK(3, 0.1).gram(x)), race.peer(lambda: x @ x.T)
    race.compare("depth 3, 784 columns, over a bare `X @ X.T`", ours, peer, most=1.6)


def test_against_cdist(race):
    x, kernel = points(64), fastntk.Laplace()
    np.testing.assert_allclose(peers.laplace_by_cdist(x), kernel.gram(x), rtol=1e-12)
    ours, peer = race.ours(lambda: kernel.gram(x)), race.peer(lambda: peers.laplace_by_cdist(x))
    race.compare("Laplace, 64 columns, against exp of SciPy's `cdist`", ours, peer, faster=4)


@pytest.mark.parametrize(("rows", "offset"), [("random", 0), ("all nearly parallel", 1e6)])
def test_memory(race, rows, offset):
    data = f"x = numpy.random.default_rng(0).standard_normal((4000, 784)); x += {offset}"
    idle, peak = race.peak(f"{data}; k = fastntk.NTK(3, 0.1); k.gram(x[:9])", "k.gram(x)")
    extra = (peak - idle - 8 * 4000 * (4000 + 784)) / 1e6
    race.record(f"peak memory beyond the result and one copy, {rows} rows", extra, " MB", most=50)
