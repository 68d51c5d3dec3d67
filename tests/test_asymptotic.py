"""`asymptotic_series` against stored values, the contour integrals and the float64 path."""

import dataclasses
import pickle
from fractions import Fraction

import mpmath
import pytest
from support import assert_digits, case_name, kernel_of, load

import fastntk
from fastntk import (
    NNGP,
    NTK,
    ExpPower,
    Formula,
    Laplace,
    Matern,
    Polynomial,
    asymptotic_series,
    reference,
)

KERNELS = [
    NTK(1),
    NTK(3, 1e-30, activation="abs"),
    NTK(3, 0.5, activation="leaky_relu", slope=0.9, residual=True, input_var=3),
    NTK(3, 0.5, activation="elu"),
    NNGP(1, activation="elu"),
    NTK(2, activation="selu", bias_var=0.1),
    NNGP(2, activation="relu2"),
    NNGP(2, activation=["abs", "elu"], bias_var=[0, 0.5, 0.25]),
    NTK(3, 0.5, input_var=3, layer_norm=True, residual=True),
    NTK(2, activation=["elu", "relu"], layer_norm=True, parameterization="standard", width=[7, 3]),
    Matern(1.3, 2),
    ExpPower(1.5, 0.5),
    NTK(2) * Laplace() + 3 * Matern(2.5),
    (NTK(2) * Matern(0.75) * Polynomial([1, 2]) * NNGP(1, bias_var=1) ** 2).normalized(),
]


@pytest.mark.parametrize("case", load("expansions"), ids=case_name)
def test_stored_series(case):
    series = asymptotic_series(kernel_of(case))
    assert series.exponents == [-power for power in case["powers"]]
    assert_digits(series.even + series.odd, case["even"] + case["odd"], 24)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_the_sum_is_the_contour_integral(kernel):
    series = asymptotic_series(kernel, 16, digits=20)
    orders = [10**7, 10**7 + 1]
    assert_digits(map(series, orders), reference.coefficient(kernel, orders, 20), 20)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_eigenvalues_and_first_terms_are_those_of_float64(kernel):
    for dim in (None, 2, 3, 10):
        series = asymptotic_series(kernel, 24, dim)
        law = kernel.asymptotics(dim)
        first = [float(column[0]) for column in (series.exponents, series.even, series.odd)]
        assert first == pytest.approx([law.exponent, law.even, law.odd], rel=1e-11, abs=0)
        if dim:
            sums = [float(series(degree)) for degree in (1000, 1001)]
            assert sums == pytest.approx(kernel.eigenvalues(dim, 1001)[1000:], rel=1e-10, abs=0)


def test_eigenvalues_that_are_known_in_closed_form():
    """On the circle, κ₁ has λ_n = 4/(π²(n² − 1)²) at even n."""
    series = asymptotic_series(NNGP(1), 100, dim=2, digits=60)
    assert series.exponents == [-4 - 2 * j for j in range(100)]
    assert not any(series.odd)
    with mpmath.workdps(80):
        assert_digits(series.even, [4 * (j + 1) / mpmath.pi**2 for j in range(100)], 60)


@pytest.mark.parametrize(
    ("kernel", "terms", "dim"),
    [
        (NTK(100, Fraction(1, 10)), 8, None),
        (NTK(3, activation="leaky_relu", slope=1 - 2**-53), 12, None),
        (NNGP(30, weight_var=1e-12, bias_var=1e12), 8, None),
        (NTK(5, weight_var=1e-12, residual=True), 12, 3),
        (NTK(2, activation="elu", input_var=1e12, weight_var=1e12), 6, None),
        (NNGP(3, activation="elu", input_var=1e-12, weight_var=1e-12), 6, None),
        (NTK(2), 100, 10**6),
        (ExpPower(1e-300), 20, None),
        (ExpPower(2 - Fraction(1, 10**40), 1e300), 20, None),
        (Laplace(1e-300), 20, 5),
        (Matern(100 - Fraction(1, 10**30), 1e-6), 20, None),
    ],
    ids=str,
)
def test_every_digit_of_every_term(kernel, terms, dim):
    short = asymptotic_series(kernel, terms, dim, digits=12)
    long = asymptotic_series(kernel, terms, dim, digits=70)
    assert len(set(short.exponents)) == terms
    assert short.exponents == sorted(short.exponents, reverse=True)
    assert all(short.even)
    assert_digits(short.even + short.odd, long.even + long.odd, 13)


def test_terms_that_vanish_are_exact_zeros_and_tiny_ones_are_not():
    assert not any(asymptotic_series(NTK(3, activation="abs")).odd)
    elu = asymptotic_series(NNGP(1, activation="elu"), 3)  # whose φ″ jumps in its odd part alone
    assert [bool(x) for x in elu.even + elu.odd] == [False, True, True, True, True, True]

    tiny = asymptotic_series(NTK(1, 2.0**-1000), 4)
    with mpmath.workdps(50):
        scaled = [mpmath.ldexp(x, 2000) for x in tiny.odd]
    assert_digits(scaled, asymptotic_series(NTK(1, 1), 4).odd, 30)

    faint = NNGP(300, weight_var=1e-12)
    beside_even = asymptotic_series(NNGP(1) + faint, 2)
    assert_digits(beside_even.odd, asymptotic_series(faint, 2).odd, 30)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (Polynomial([1, 2]) + NTK(0), "it is a polynomial"),
        (NTK(2) + ExpPower(2), "Gaussian kernel fall faster"),
        (NTK(2, activation="erf") * Laplace(), "smooth activation"),
        (NTK(2, activation=["relu", "relu6"]), "kink away from 0"),
        (NNGP(2, activation="step"), "only relu"),
        (Matern(2), "logarithms"),
        (Formula(lambda u, m: m.exp(u)), "formula"),
    ],
    ids=str,
)
def test_other_kernels_are_refused_with_the_reason(kernel, reason):
    with pytest.raises(ValueError, match=f"has no asymptotic series here, as .*{reason}"):
        asymptotic_series(kernel)


@pytest.mark.parametrize("wrong", [{"terms": 0}, {"terms": 101}, {"dim": 1}, {"digits": 1001}])
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be a whole number"):
        asymptotic_series(Laplace(), **wrong)


def test_the_result_prints_pickles_and_is_frozen():
    series = asymptotic_series(Laplace(), 2)
    assert str(series) == "a_n ~ 0.39894228·n^-1.5 - 0.049867785·n^-2.5 + …"
    assert series._repr_latex_() == (
        r"$\displaystyle a_n \sim 0.39894228\,n^{-1.5} - 0.049867785\,n^{-2.5} + \cdots$"
    )
    by_parity = asymptotic_series(1e-20 * NNGP(1), 1, dim=2, digits=3)
    assert str(by_parity) == "λ_n ~ 4.05e-21·n^-4 + …  (n even)\nλ_n ~ 0 + …  (n odd)"
    assert r"4.05 \cdot 10^{-21}\,n^{-4} + \cdots & n \text{ even}" in by_parity._repr_latex_()

    assert {type(x) for x in series.exponents + series.even + by_parity.odd} == {mpmath.mpf}
    stored = pickle.dumps(series, 0)
    assert b"cfastntk\nAsymptoticSeries" in stored
    assert b"gmpy2" not in stored
    with mpmath.workdps(5):
        assert pickle.loads(stored) == series
    assert type(series) is fastntk.AsymptoticSeries
    with pytest.raises(dataclasses.FrozenInstanceError):
        series.dim = 3
    with pytest.raises(ValueError, match="n must be a whole number"):
        series(0)
