"""Your own kernels"""

import mpmath
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as theirs

from fastntk import NTK, Formula, Laplace, Matern
from fastntk.kernels import matern


def parts(order):
    return NTK(3).taylor(order), Laplace().taylor(order)


@pytest.mark.parametrize("order", [10**3, 10**6])
def test_a_sum(race, order):
    measure = f"`NTK(3) + Laplace()` to order {order:,}, over its parts' time"
    race.over(measure, lambda: (NTK(3) + Laplace()).taylor(order), lambda: parts(order))


def test_a_product(race):
    measure = "`NTK(3) * Laplace()` to order 1e6, over its parts' time"
    race.over(measure, lambda: (NTK(3) * Laplace()).taylor(10**6), lambda: parts(10**6))


def deep_step(u, m):
    for _ in range(3):
        u = 1 - m.acos(u) / m.pi
    return u


def test_a_formula(race):
    def peer():
        return np.array(mpmath.taylor(lambda u: deep_step(u, mpmath.mp), 0, 100), float)

    np.testing.assert_allclose(peer(), Formula(deep_step).taylor(100), rtol=1e-12)
    measure = "κ₀∘κ₀∘κ₀ as a `Formula` to order 100, against `mpmath.taylor`"
    race.faster(measure, lambda: Formula(deep_step).taylor(100), peer)
    race.alone("the same to order 1e6", lambda: Formula(deep_step).taylor(10**6))


@pytest.mark.parametrize(("nu", "rows"), [(1.5, 4000), (0.8, 4000), (1.5, 200), (0.8, 200)])
def test_matern(race, nu, rows):
    def ours():
        matern._profile.cache_clear()
        Matern(nu).gram(x)

    x = np.random.default_rng(0).standard_normal((rows, 64)) / 8
    assert abs(Matern(nu).gram(x[:99]) - theirs.Matern(nu=nu)(x[:99])).max() < 1e-12
    race.faster(
        f"a new Matérn kernel's Gram matrix, ν = {nu}, {rows:,} × 64, against scikit-learn's",
        ours,
        lambda: theirs.Matern(nu=nu)(x),
    )
