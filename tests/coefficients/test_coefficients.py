"""Coefficients by both methods, against python-flint's values, mpmath and each other."""

import copy
import math
import pickle

import numpy as np
import pytest
from support import (
    assert_logs,
    assert_relative,
    case_name,
    coefficient_bound,
    is_dear,
    kernel_of,
    load,
    series_bound,
)

from fastntk import NNGP, NTK, ExpPower, Laplace, paper, reference
from fastntk._runtime import allowance
from fastntk.campaign.draws import Draws
from fastntk.campaign.places import pair_of_orders
from fastntk.coefficients import expansion
from fastntk.kernels.exp_power import cut
from fastntk.kernels.networks.sphere.piecewise import cuts as branch_cuts

CASES = load("coefficients")


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_reference_values(case):
    kernel, n, exact = kernel_of(case), np.array(case["n"]), np.array(case["value"], float)
    assert_relative(kernel.coefficient(n), exact, 1e-13)
    fits = n <= 10**6 + 1
    assert_relative(kernel.taylor(n[fits].max())[n[fits]], exact[fits], 1e-13)
    fits = n <= 10**5
    composed = kernel.taylor(n[fits].max(), "series")[n[fits]]
    assert_relative(composed, exact[fits], series_bound(n[fits]))


@pytest.mark.parametrize(
    ("kernel", "order"),
    [
        (NTK(4, 1), 10**6),
        (NTK(1, 1e-8), 10**6),
        (NTK(2, 1e50), 10**6),
        (NNGP(3), 10**6),
        (NTK(10**4, 0.3), 300),
        (ExpPower(2, 1e-5), 10**6),
        (ExpPower(0.5, 0.001), 10**5),
        (Laplace(0.001), 10**5),
        (ExpPower(2 - 1e-12, 0.001), 10**4),
        (ExpPower(1e-3, 0.01), 10**4),
        (ExpPower(1.9, 1e300), 10**4),
    ],
    ids=str,
)
def test_the_two_methods_agree_everywhere(kernel, order):
    table, composed = kernel.taylor(order), kernel.taylor(order, "series")
    assert table.min() >= 0
    assert composed.min() >= 0
    assert_relative(composed, table, series_bound(np.arange(order + 1)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_random_kernels_at_the_seam_and_at_panel_edges(seed):
    draws = Draws(f"coefficients {seed}")
    kernel = draws.kernel()
    while is_dear(kernel):
        kernel = draws.kernel()
    seam = min(kernel._expansion.source.seam, 10**4) if kernel._expansion.has_tail else 128
    orders = [0, seam - 1, seam, seam + 1, *pair_of_orders(draws, kernel)]
    exact, bounds = reference.coefficient(kernel, orders, 17), coefficient_bound(kernel, orders)
    assert_logs(kernel.coefficient(orders, log=True), exact, bounds)
    if kernel.trace(log=True) < 700:
        assert_relative(kernel.coefficient(orders), exact, bounds)


@pytest.mark.parametrize(
    ("gamma", "sigma"),
    [(1, 0.2), (1, 0.0295), (0.5, 0.05), (1.5, 0.03), (1.999, 0.0108), (0.02, 0.18)],
)
def test_across_the_change_from_descent_to_the_cut(gamma, sigma):
    kernel, a = ExpPower(gamma, sigma), gamma / 2
    change = int(cut.first_order(a, 2**a / sigma))
    orders = [change // 2, change - 1, change, change + 1]
    assert_relative(kernel.coefficient(orders), reference.coefficient(kernel, orders, 17), 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [2, 2 - 4e-16, 2 - 1e-7, 1.9])
def test_a_narrow_bulk_far_out(gamma):
    kernel = ExpPower(gamma, 1e-12)
    centre = 2 * 1e12 ** (2 / gamma)
    width = max(centre**0.5, centre * (1 - gamma / 2))
    orders = [int(centre + k * width) for k in (-5, 0, 9, 30)]
    assert_relative(kernel.coefficient(orders), reference.coefficient(kernel, orders, 17), 1e-13)


@pytest.mark.parametrize("method", ["auto", "series"])
def test_zeros_are_exact_and_underflow_spares_its_neighbours(method):
    for kernel in (NTK(1), NNGP(1)):
        table = kernel.taylor(5000, method)
        assert not table[3::2].any()
        assert table[::2].all()
    assert NTK(0, 3).taylor(100, method).tolist() == [9, 1] + [0] * 99
    assert NNGP(0).taylor(0, method).tolist() == [0]
    for kernel in (Laplace(0.001), ExpPower(2), NTK(1, 1e-160)):
        table = kernel.taylor(400, method)
        assert 0 < (table == 0).sum() < 400
        assert_relative(table, reference.taylor(kernel, 400, 17), 1e-13)


@pytest.mark.parametrize("kernel", [NTK(4, 1), ExpPower(0.5, 0.004), ExpPower(2, 1e-5)], ids=str)
@pytest.mark.parametrize("log", [False, True])
def test_an_order_has_the_same_bits_however_it_is_asked_for(kernel, log, monkeypatch):
    table = copy.copy(kernel).taylor(10**6, log=log)
    orders = np.random.default_rng(0).integers(0, 10**6, (100, 50)) >> np.arange(50) % 16
    used = copy.copy(kernel)  # which keeps what it has computed
    for count in (1, 3):
        monkeypatch.setattr(allowance, "MOST", count)
        assert [used.coefficient(n, log) for n in orders[count].tolist()] == [*table[orders[count]]]
        assert (copy.copy(kernel).coefficient(orders, log) == table[orders]).all()
        for start, stop in [(0, 10), (3, 50), (127, 129), (128, 129), (131, 999), (77777, 900001)]:
            for asked in (copy.copy(kernel), used):
                rows = asked._rows(start, stop - 1, log)
                assert (rows(start, stop) == table[start:stop]).all()


def test_what_a_kernel_keeps_is_bounded_and_stays_out_of_its_pickle(monkeypatch):
    monkeypatch.setattr(expansion, "_CACHED_PANELS", 20)
    kernel, orders = NTK(3, 1), [int(1.7**k) for k in range(60)]
    before = pickle.dumps(kernel), hash(kernel)
    assert [kernel.coefficient(n) for n in orders] == [*NTK(3, 1).coefficient(orders)]
    assert 0 < len(kernel._expansion._panels.rows) <= 20
    kernel(0.5)
    assert (pickle.dumps(kernel), hash(kernel)) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [NTK(1, 1e-170), NNGP(0), ExpPower(2), ExpPower(2, 1e-9), Laplace(1e-4), ExpPower(1.9, 1e-300)],
    ids=str,
)
def test_logarithms_hold_what_float64_does_not(kernel):
    orders = [0, 1, 2, 3, 127, 128, 511, 512, 3001, 10**6 + 1, 10**12, 10**15 - 1]
    exact = reference.coefficient(kernel, orders, 17)
    assert_logs(kernel.coefficient(orders, log=True), exact, 1e-13)
    near = orders[:-3]
    assert_logs(kernel.taylor(3001, "series", log=True)[near], exact[:-3], series_bound(near))


def test_a_disagreement_at_the_seam_is_an_error(monkeypatch):
    jumps = branch_cuts.jumps
    monkeypatch.setattr(branch_cuts, "jumps", lambda *arguments: jumps(*arguments) * (1 + 1e-12))
    with pytest.raises(ArithmeticError, match="composition gives"):
        NTK(3).taylor(1000)


def test_the_table_of_the_paper():
    assert [round(row.value, 6) for row in paper.table()[2:]] == [
        *(0.261069, 0.776014, 1.546067, 2.565592),
        *(0.261069, 0.457426, 0.821694, 1.324724),
    ]
    limits = [row.limit for row in paper.table()[:2]]
    assert_relative(limits, [(2 * math.pi) ** -0.5, 0.5 / math.pi**0.5], 1e-15)
    for order in (10**12, 10**12 + 1):
        assert all(abs(row.value - row.limit) < 1e-10 for row in paper.table(order))


@pytest.mark.parametrize("kernel", [NTK(1, 1e9), NTK(5, 0.3), NNGP(4), ExpPower(1.7, 3)], ids=str)
def test_asymptotics(kernel):
    law, n = kernel.asymptotics(), np.array([10**15, 10**15 - 1])
    assert_relative(kernel.coefficient(n) * n**-law.exponent, [law.even, law.odd], 1e-11)


@pytest.mark.parametrize(("kernel", "reason"), [(NTK(0), "polynomial"), (ExpPower(2), "Gaussian")])
def test_no_power_law(kernel, reason):
    with pytest.raises(ValueError, match=f"no power law.*{reason}"):
        kernel.asymptotics()
