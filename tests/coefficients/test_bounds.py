"""Kernels with a table and no tail: what lies past the table is bounded, and never guessed."""

import numpy as np
import pytest
from support import assert_relative

from fastntk import NNGP, NTK, ExpPower, Formula, Laplace, compare, learning_curve
from fastntk.coefficients import bounds

WIDE, NARROW = ExpPower(2, 2), ExpPower(2, 0.002)
TANH = NTK(2, activation="tanh")


@pytest.mark.parametrize(
    "kernel",
    [
        TANH,
        NTK(4, 0.5, activation="softplus", bias_var=0.3, residual=True, weight_var=0.5),
        NNGP(3, activation="silu", input_var=1e-3),
        NTK(30, activation="sigmoid", weight_var=0.01),
        NTK(20, activation="tanh", weight_var=1e-9),
        TANH**3,
        NTK(40, 1, weight_var=1e-3, residual=True),
        TANH * ExpPower(2, 0.01) + 1e-9 * NNGP(1),
        Formula(lambda u, m: u / (1.5 - u * u) + 1e-20 * u**400),
        Formula(lambda u, m: 1 / (1.25 - u)),
    ],
    ids=str,
)
def test_the_bounds_from_a_short_table_hold_over_a_long_one(kernel):
    logs, n = kernel.taylor(1023, log=True), bounds.ladder(128)
    found = bounds.log_rests(kernel._expansion, 128)
    assert 128 in n
    assert (found[:, n == 128] < kernel.trace(log=True)).all()
    for parity in range(2):
        own = np.where(np.arange(1024) % 2 == parity, logs, -np.inf)
        rests = np.logaddexp.accumulate(own[::-1])[::-1][n[n < 1024].astype(int)]
        assert (rests <= found[parity, n < 1024] + 1e-9).all()


@pytest.mark.slow
def test_a_bump_past_the_table_is_not_lost():
    kernel = Formula(lambda u, m: m.exp(100 * (u - 1)) + m.exp(2500 * (u - 1)))
    same = ExpPower(2, 0.02) + ExpPower(2, 0.0008)
    assert_relative(kernel.eigenvalues(3, 60)[[0, 60]], [0.0052, 9.6178665897e-5], 1e-11)
    assert_relative(*(learning_curve(k, 3, 1000, [1], 99).error for k in (kernel, same)), 1e-8)
    with pytest.raises(ValueError, match="constant is unknown"):
        _ = compare(kernel, Laplace()).a_in_b


@pytest.mark.slow
def test_a_bump_late_in_the_table_is_found():
    product = NTK(2, activation="sigmoid") * (WIDE + 1e-3 * NARROW)
    assert_relative(product.remainder(20), 1.17618371724e-3, 1e-10)
    kernel = NTK(2, activation="silu") + NARROW
    found = compare(kernel, Laplace())
    assert found.a_in_b_at == 1001
    ratio = kernel.coefficient(1001) / Laplace().coefficient(1001)
    rounded_up_by = found.bounds[0].margin
    assert 0 < rounded_up_by < 1e-10
    assert_relative(found.a_in_b, ratio * (1 + rounded_up_by), 1e-12)
    ratios = kernel.eigenvalues(3, 200) / Laplace().eigenvalues(3, 200)
    assert_relative(compare(kernel, Laplace(), dim=3).a_in_b, ratios.max(), 1e-10)


@pytest.mark.slow
def test_a_bump_too_faint_to_show_in_the_trace():
    kernel = Formula(lambda u, m: 1 / (2 - u) + 1e-40 * m.exp(200 * (u - 1)))
    exact = Formula(lambda u, m: 1 / (2 - u)) + 1e-40 * ExpPower(2, 0.01)
    assert_relative(kernel.eigenvalues(3, 80), exact.eigenvalues(3, 80), 1e-11)
    assert_relative(kernel.remainder(90), exact.remainder(90), 1e-10)


def test_the_law_of_a_product_counts_a_factors_bump():
    factor = NNGP(1, activation="sigmoid") + 1e-6 * ExpPower(2, 0.005)
    law = (factor * Laplace()).asymptotics()
    assert_relative(law.even, factor(1.0) * Laplace().asymptotics().even, 1e-12)
