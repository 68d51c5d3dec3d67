"""Proven bounds hold values that were found in other ways, and a bound too small is caught."""

import itertools
import pickle
import random
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field
from decimal import Decimal
from fractions import Fraction

import flint
import mpmath
import numpy as np
import pytest
from support import load

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, proof, reference
from fastntk.kernels import registry
from fastntk.proof import balls, contours, decimals, laplace, layers, supremum
from fastntk.proof.balls import acb, arb
from fastntk.proof.family import Domain
from fastntk.proof.layers import Network
from fastntk.proof.network import ReluNetwork


@registry.frozen
class Gaussian(ExpPower):
    """It has no parameter γ, as `Laplace` has none."""

    gamma: float = field(default=2.0, init=False, repr=False)


def assert_holds(bounds, value, digits, known=45):
    """The value is right to `known` digits, and the bounds are tight to `digits`."""
    low, high = bounds
    with mpmath.workdps(max(digits, known) + 20):
        value = mpmath.mpf(value)
        slack = value * mpmath.mpf(10) ** -known
        assert low <= value + slack
        assert value - slack <= high
        assert high - low <= low * mpmath.mpf(10) ** -digits


def random_kernel(draws):
    depth = draws.choice([1, 1, 2, 3, 4, 6, 9])
    beta = draws.choice([0, 1, draws.uniform(0, 3), Fraction(1, 10)])
    return draws.choice(
        [NTK(depth, beta), NTK(depth, beta), NNGP(depth), Laplace(10 ** draws.uniform(-1.2, 2))]
    )


def network_of(depth, beta=0, is_tangent=True):
    return Network(depth, Fraction(beta) ** 2, is_tangent)


@pytest.mark.parametrize("case", [x for x in load("digits") if "slope" not in x["parameters"]])
def test_stored_digits(case):
    parameters = {
        k: Fraction(v) if isinstance(v, str) else v for k, v in case["parameters"].items()
    }
    pairs = proof.enclose(getattr(fastntk, case["kernel"])(**parameters), case["n"], digits=50)
    for bounds, value in zip(pairs, case["value"], strict=True):
        assert_holds(bounds, value, digits=50, known=58)


@pytest.mark.parametrize("seed", range(20))
def test_thousands_of_seeded_enclosures_hold_the_float_values(seed):
    """Few digits leave the bounds far wider than float64's errors, so a wrong bound shows."""
    draws = random.Random(seed)
    for _ in range(4):
        kernel = random_kernel(draws)
        orders = [int(10 ** draws.uniform(0, draws.choice([2.5, 5, 15]))) for _ in range(50)]
        digits = draws.choice([1, 2, 4, 8])
        pairs = proof.enclose(kernel, orders, digits)
        for bounds, value in zip(pairs, kernel.coefficient(orders), strict=True):
            assert_holds(bounds, value, digits, known=12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "n"),
    [
        (NTK(20, 0.5), 3),
        (NTK(30, 1), 2501),  # by Cauchy's integral
        (NNGP(100), 10**15),
        (NTK(100, 2), 10**6 + 1),
        (NTK(1, 1e-30), 1001),  # whose two singularities cancel to 60 digits
        (Laplace(1e-3), 10**6),
        (Laplace(1e300), 10**15),
    ],
)
def test_far_settings_against_mpmath(kernel, n):
    assert_holds(proof.enclose(kernel, n), reference.coefficient(kernel, n, 40), 30, known=39)


@pytest.mark.parametrize("network", [network_of(3, 0.5), network_of(7, is_tangent=False)])
@pytest.mark.parametrize("n", [400, 401])
def test_the_three_ways_to_a_coefficient_overlap(network, n):
    with balls.precision(300):
        family = ReluNetwork(network)
        ways = (
            layers.table(network, n)[n],
            contours.coefficient(network, n, 90),
            family.by_series(n, 40),
        )
        assert all(balls.is_tight(value, 40) for value in ways)
        assert all(x.overlaps(y) for x, y in itertools.combinations(ways, 2))


def misses_of_the_series(family, exact):
    """Count the orders and lengths at which the series' ball does not hold the coefficient."""
    cases = itertools.product(range(1, len(exact)), range(8))
    return sum(not family.by_series(n, terms).contains(exact[n]) for n, terms in cases)


@pytest.mark.parametrize("depth", [1, 2, 5, 12, None])
def test_the_remainder_bound_holds_from_order_one_and_a_smaller_one_is_caught(depth):
    def make():
        return ReluNetwork(network_of(depth, 0.5)) if depth else laplace.Laplace(Fraction(1))

    with balls.precision(400):
        family = make()
        exact = family.coefficients(list(range(150)), 300)
        assert misses_of_the_series(family, exact) == 0
        too_sure = make()
        too_sure.__dict__["domain"] = Domain(family.domain.h, family.domain.bound / 10**4)
        assert misses_of_the_series(too_sure, exact) > 0


@pytest.mark.parametrize("depth", [1, 4, 20])
def test_the_bounds_of_the_lemmas_hold_at_sample_points(depth):
    network = network_of(depth, 1)
    draws = random.Random(depth)
    with balls.precision(600):
        h, bound = ReluNetwork(network).domain
        for sign in (1, -1):
            terms = layers.local_terms(network, sign, 60)
            radius = balls.ball(h * 3 / 2).sqrt()
            assert all(abs(term) * radius**m < bound for m, term in enumerate(terms))
            for _ in range(50):
                z = acb(draws.uniform(0, h), draws.uniform(h, 1.57))
                assert abs(layers.value(network, sign * z.exp())) < bound


def test_a_disc_bound_holds_on_its_rim_and_is_withheld_at_a_cut():
    network = network_of(3, 1)
    with balls.precision(200):
        centre = acb(0.9, 0.5)
        bound = layers.disc_bound(network, centre, arb(0.25))
        rim = [centre + acb(k / 16).exp_pi_i() / 4 for k in range(32)]
        largest = max(float(abs(layers.value(network, u))) for u in rim)
        assert largest < bound < 2 * largest
        for touching in (acb(1.2, 0.2), acb(0.8), acb(-3, 0.2), acb(-0.9, 0.1)):
            assert layers.disc_bound(network, touching, arb(0.25)) is None
        assert layers.local_bound(network_of(20), Fraction(1, 2)) is None
        assert contours.region_bound(network, Fraction(3), Fraction(1, 2), slope=0) is None


def test_zeros_are_exact():
    for kernel, n in [(NTK(1), 3), (NNGP(1), 10**15 - 1), (NTK(0), 0), (NTK(0, 1), 2)]:
        assert proof.enclose(kernel, n) == (0, 0)
    assert proof.enclose(NTK(0, 0.5), [0, 1]) == [(0.25, 0.25), (1, 1)]


def test_the_constants_of_the_paper():
    result = proof.compare(NTK(4, 1), Laplace(), digits=40)
    with mpmath.workdps(70):
        at_zero = mpmath.mpf(load("digits")[0]["value"][0]) * mpmath.exp(mpmath.sqrt(2))
        assert_holds(result.a_in_b, at_zero, 40, known=55)
        assert_holds(result.b_in_a, mpmath.pi / 20, 40, known=55)
    assert (result.relation, result.a_in_b_at, result.b_in_a_at) == ("equal", 0, mpmath.inf)
    assert pickle.loads(pickle.dumps(result)) == result
    assert b"functions" not in pickle.dumps(result)


def assert_bounds_every_ratio(a, b, bounds, order):
    """Hold a constant against the float64 ratios to order 1e5, and at far orders."""
    orders = np.concatenate([np.arange(10**5), 10 ** np.arange(6, 16) - 1, 10 ** np.arange(6, 16)])
    tops, bottoms = a.coefficient(orders, log=True), b.coefficient(orders, log=True)
    logs = tops[tops > -np.inf] - bottoms[tops > -np.inf]
    if order is None:
        assert bounds == (mpmath.inf, mpmath.inf)
        assert logs.max() > logs[:10].min() + 15
    else:
        assert_holds(bounds, mpmath.exp(logs.max()), 12, known=11)


@pytest.mark.parametrize("seed", range(30))
def test_seeded_comparisons(seed):
    draws = random.Random(seed)
    a, b = random_kernel(draws), random_kernel(draws)
    result = proof.compare(a, b, digits=12)
    assert result.relation == fastntk.compare(a, b).relation
    assert_bounds_every_ratio(a, b, result.a_in_b, result.a_in_b_at)
    assert_bounds_every_ratio(b, a, result.b_in_a, result.b_in_a_at)


@pytest.mark.parametrize(
    ("a", "b"), [(Laplace(0.05), NNGP(2)), (NNGP(0), NTK(0, 2)), (NTK(1), NTK(0))]
)
def test_relations_at_the_edges(a, b):
    assert proof.compare(a, b, 5).relation == fastntk.compare(a, b).relation


@pytest.mark.parametrize(
    ("sigma", "depth"), [(0.2, 20), pytest.param(0.09, 40, marks=pytest.mark.slow)]
)
def test_a_supremum_that_is_neither_among_the_first_orders_nor_a_limit(sigma, depth):
    a, b = Laplace(sigma), NTK(depth)
    result = proof.compare(a, b, digits=12)
    assert 16 < result.a_in_b_at == (a.taylor(10**5) / b.taylor(10**5)).argmax() < 10**4
    assert_bounds_every_ratio(a, b, result.a_in_b, result.a_in_b_at)


def test_a_kernel_against_itself_and_against_a_near_twin():
    assert proof.compare(NTK(3), NTK(3)).a_in_b == (1, 1)
    twins = proof.compare(NTK(3, 1), NTK(3, 1 + Fraction(1, 10**20)), digits=25)
    with mpmath.workdps(40):
        assert 1e-21 < twins.b_in_a[0] - 1 < 3e-20
        assert -3e-20 < twins.a_in_b[1] - 1 < -1e-21


def test_ratios_that_are_constant_in_one_parity_or_in_both():
    assert proof.compare(NTK(3, 1), NTK(3, -1), digits=200).a_in_b == (1, 1)
    low, high = proof.compare(NTK(1, 2), NTK(1, 1), digits=120).a_in_b
    assert low <= 4 <= high < 4 + 1e-15


def test_a_tiny_beta_takes_longer_series():
    beta = Fraction(1, 10**70)
    with mpmath.workdps(50):  # the odd coefficients approach β²·n^(−3/2)·√2/π^(3/2)
        limit = mpmath.pi / 2 * mpmath.mpf(10) ** 140
    assert_holds(proof.compare(Laplace(), NTK(1, beta)).a_in_b, limit, 30)


def test_too_much_work_is_refused(monkeypatch):
    monkeypatch.setattr(supremum, "_MOST_TERMS", 48)
    with pytest.raises(ValueError, match="series of 48 terms; use fewer digits"):
        proof.compare(NTK(1, 2), NTK(1, 1), digits=200)
    monkeypatch.setattr(supremum, "_MOST_STRETCHES", 20)
    with pytest.raises(ValueError, match="too flat at a far maximum"):
        proof.compare(Laplace(0.2), NTK(20))


def test_ctrl_c_ends_an_integral_at_once(monkeypatch):
    calls = []

    def interrupted(*_):
        calls.append(None)
        raise KeyboardInterrupt

    monkeypatch.setattr(layers, "value", interrupted)
    with balls.precision(200), pytest.raises(KeyboardInterrupt):
        contours.coefficient(network_of(3), 400, 90)
    assert len(calls) == 1


def test_horner_s_rule_bounds_a_polynomial_from_above():
    draws = np.random.default_rng(0)
    for _ in range(300):
        terms = draws.standard_normal(6)
        least, most = np.sort(draws.uniform(0, 2, 2))
        bound = supremum.largest_value([arb(x) for x in terms], arb(least), arb(most))
        values = np.polynomial.polynomial.polyval(np.linspace(least, most, 50), terms)
        assert values.max() <= float(bound) + 1e-13


@pytest.mark.parametrize(
    "value", ["1e-700", "0.00012345678", "0.999999999", "1", "12.5", "3e15", "7e22"]
)
def test_text_is_rounded_outward(value):
    with mpmath.workdps(40):
        number = mpmath.mpf(value)
    mantissa, exponent = map(int, number.man_exp)
    low, high = (Fraction(Decimal(text)) for text in decimals.outward_decimals((number, number), 3))
    assert low <= mantissa * Fraction(2) ** exponent <= high <= low * Fraction(1001, 1000)


def test_python_flint_s_settings_are_left_alone_also_by_threads():
    before = flint.ctx.prec, flint.ctx.cap
    jobs = [(NTK(3, 1), 200 + k, 10 + 20 * k) for k in range(6)]
    with ThreadPoolExecutor(3) as pool:
        in_threads = list(pool.map(lambda job: proof.enclose(*job), jobs))
    assert in_threads == [proof.enclose(*job) for job in jobs]
    assert (flint.ctx.prec, flint.ctx.cap) == before


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: proof.enclose(NTK(2, bias_var=0.1), 3), "kernel must be one of the paper's"),
        (lambda: proof.enclose(NTK(2, activation="abs"), 3), "one of the paper's"),
        (lambda: proof.enclose(ExpPower(1.5), 3), "one of the paper's"),
        (lambda: proof.compare(NTK(2), 2 * Laplace()), "b must be one of the paper's"),
        (lambda: proof.enclose(NTK(101), 3), "depth of kernel must be .* 100"),
        (lambda: proof.enclose(Laplace(1e-7), 3), "sigma of kernel must be at least 1e-06"),
        (lambda: proof.compare(Laplace(0.001), NTK(2)), "sigma of a must be at least 0.005"),
        (lambda: proof.compare(Laplace(), NTK(1, 1e-80)), "beta of b must be 0 or at least"),
        (lambda: proof.enclose(Gaussian(), 3), "one of the paper's"),
        (lambda: proof.enclose(NTK(2), 10**15 + 1), "n must be"),
        (lambda: proof.enclose(NTK(2), [[1]]), "n must be an order or a list"),
        (lambda: proof.enclose(NTK(2), 3, digits=0), "digits must be"),
    ],
)
def test_refusals(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call()


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "flint", None)
    with pytest.raises(ModuleNotFoundError, match=r'python-flint is not .* "\.\[proof\]"'):
        runpy.run_path(balls.__file__)
