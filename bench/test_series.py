"""Series composition"""

import functools
import os
import subprocess
import sys

import numpy as np
import peers
import pytest
from threadpoolctl import threadpool_limits

import fastntk
from fastntk.series import direct

KERNEL = fastntk.NTK(4, 1)


@pytest.mark.parametrize(("order", "target"), [(100, 20), (1000, 50), (10**4, 50), (10**5, 100)])
def test_against_flint(race, order, target):
    expected = KERNEL.taylor(order)
    np.testing.assert_allclose(peers.flint_ntk(4, 1, order), expected, rtol=1e-13 * order)
    ours = race.ours(lambda: KERNEL.taylor(order, "series"))
    peer = race.peer(lambda: peers.flint_ntk(4, 1, order))
    race.compare(f"order {order:,}, against python-flint", ours, peer, faster=target)
    race.point("python-flint", order, peer)
    if order == 10**5:
        auto = race.peer(lambda: KERNEL.taylor(order))
        race.compare("order 100,000 by the default method, likewise", auto, peer, faster=10**4)


def test_against_mpmath(race):
    np.testing.assert_allclose(peers.mpmath_ntk(4, 1, 100), KERNEL.taylor(100), rtol=1e-12)
    ours = race.ours(lambda: KERNEL.taylor(100, "series"))
    peer = race.peer(lambda: peers.mpmath_ntk(4, 1, 100))
    race.compare("order 100, against `mpmath.taylor`", ours, peer)
    race.point("mpmath.taylor", 100, peer)


def test_growth(race):
    long = race.ours(lambda: KERNEL.taylor(10**6, "series"))
    short = race.peer(lambda: KERNEL.taylor(10**5, "series"))
    race.compare("time at order 1e6 over time at 1e5", long, short, most=13)
    for method, last in (("series", 7), ("auto", 8)):
        for order in (10**power for power in range(2, last + 1)):
            duration = race.peer(functools.partial(KERNEL.taylor, order, method))
            race.point(f"fastntk, {method}", order, duration)


@pytest.mark.parametrize("depth", [4, 40])
def test_memory(race, depth):
    idle, peak = race.peak(
        "fastntk.NTK(4, 1).taylor(5000, 'series')",
        f"fastntk.NTK({depth}, 1).taylor(10**6, 'series')",
    )
    measure = f"peak memory at order 1e6, depth {depth}, over an idle process"
    race.record(measure, (peak - idle) / 1e6, " bytes an order", most=200)


def test_direct_product(race):
    length, side = 4096, 1024
    a, b, square = *np.random.default_rng(0).random((2, length)), np.ones((side, side))
    np.testing.assert_allclose(direct.multiply(a, b), peers.convolve(a, b), rtol=1e-13)
    assert (square @ square.copy() == side).all()
    ours, out = race.ours(lambda: direct.multiply(a, b)), np.empty_like(square)
    with threadpool_limits(1):
        ceiling = side**3 / race.peer(lambda: np.matmul(square, square, out=out))
        convolve = race.peer(lambda: peers.convolve(a, b))
    rate = length * (length + 1) / 2 / ours
    detail = f"{rate / 1e9:.1f} against {ceiling / 1e9:.1f} G multiply-adds a second"
    measure = "direct product, length 4,096, one thread"
    race.record(measure, 100 * rate / ceiling, "% of dgemm", least=45, detail=detail)
    race.compare("the same, against `numpy.convolve`", ours, convolve)


def test_start_of_the_command(race, tmp_path):
    command = [sys.executable, "-m", "fastntk", "table", str(KERNEL), "--order", "100"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = functools.partial(
        subprocess.run, command, env=environment, capture_output=True, check=True
    )
    race.record(
        "the command at order 100, with its first compilation", race.once(run), " s", most=15
    )
    race.record("the command at order 100, afterwards", race.ours(run), " s", most=1)
