"""Series composition alone, for `NTK(4, 1)`"""

import functools

import numpy as np
import peers
import pytest
from threadpoolctl import threadpool_limits

from fastntk import NTK
from fastntk.series import direct


def table(order, method="series"):
    return NTK(4, 1).taylor(order, method)


@pytest.mark.parametrize("order", [100, 1000, 10**4, 10**5])
def test_against_flint(race, order):
    theirs = []
    race.faster(
        f"order {order:,}, against python-flint",
        lambda: table(order),
        lambda: theirs.append(peers.flint_network(order, 4, 1)),
    )
    np.testing.assert_allclose(theirs[0], table(order), rtol=1e-13 * order)


def test_against_mpmath(race):
    np.testing.assert_allclose(peers.mpmath_ntk(4, 1, 100), table(100), rtol=1e-12)
    measure = "order 100, against `mpmath.taylor`"
    _, peer = race.faster(measure, lambda: table(100), lambda: peers.mpmath_ntk(4, 1, 100))
    race.point("mpmath.taylor", 100, peer)


def test_growth(race):
    race.over("time at order 1e6 over time at 1e5", lambda: table(10**6), lambda: table(10**5))
    for method, last in (("series", 7), ("auto", 8)):
        for order in (10**power for power in range(2, last + 1)):
            race.point(
                f"fastntk, {method}", order, race.best(functools.partial(table, order, method))
            )


@pytest.mark.parametrize("depth", [4, 40])
def test_memory(race, depth):
    idle, peak = race.peak(
        "fastntk.NTK(4, 1).taylor(5000, 'series')",
        f"fastntk.NTK({depth}, 1).taylor(10**6, 'series')",
    )
    measure = f"peak memory at order 1e6, depth {depth}, over an idle process"
    race.record(measure, (peak - idle) / 1e6, " bytes an order")


def test_direct_product(race):
    length, side = 4096, 1024
    a, b, square = *np.random.default_rng(0).random((2, length)), np.ones((side, side))
    np.testing.assert_allclose(direct.multiply(a, b), peers.convolve(a, b), rtol=1e-13)
    out = np.empty_like(square)
    with threadpool_limits(1):
        ceiling = side**3 / race.best(lambda: np.matmul(square, square, out=out))
        measure = "direct product, length 4,096, against `numpy.convolve`, one thread each"
        ours, _ = race.faster(measure, lambda: direct.multiply(a, b), lambda: peers.convolve(a, b))
    rate = length * (length + 1) / 2 / ours
    detail = f"{rate / 1e9:.1f} against {ceiling / 1e9:.1f} G multiply-adds a second"
    race.record("the same, beside BLAS", 100 * rate / ceiling, "% of dgemm", detail)
