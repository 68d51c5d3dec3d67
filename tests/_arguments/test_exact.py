"""Fractions, decimals and mpmath's numbers as parameters, and lists in a kernel's word."""

import copy
import dataclasses
import pickle
import random
from argparse import ArgumentTypeError
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import fastntk
from fastntk import NNGP, NTK, Activation, ExpPower, Laplace, Matern, Polynomial, cli, reference
from fastntk._runtime import mpf
from fastntk.cli import words
from fastntk.reference.rational import Rational
from fastntk.reference.tools import context

BIG = context(80)
THIRD = Fraction(1, 3)
TENTH = Decimal("0.1")
LONG = mpf.rounded(1 / BIG.pi, 200)
third = BIG.one / 3
tenth = BIG.one / 10


def ramp(x, m):
    return max(x - m.mpf(1) / 3, 0)


def assert_digits(value, expected, digits=40):
    assert abs(BIG.convert(value) / expected - 1) < BIG.mpf(10) ** -digits


def test_decimals_in_the_command_are_exact(capsys):
    assert cli.main(["coefficient", "ntk:depth=2,beta=0.1", "0", "--digits", "30"]) == 0
    assert capsys.readouterr().out.split() == [
        'n,"ntk:depth=2,beta=0.1"',
        "0,0.704755365009350504722262948358",
    ]


def erf_square(q):
    return 2 * BIG.asin(2 * q / (1 + 2 * q)) / BIG.pi


TRACES = [  # each kernel's K(1), by hand
    (NTK(2, TENTH), 3 * (1 + tenth**2)),
    (NTK(2, 0.1), 3 * (1 + BIG.mpf(0.1) ** 2)),
    (NTK(0, LONG), 1 + 1 / BIG.pi**2),
    (NTK(0, 10**30 + 1), 1 + BIG.mpf(10**30 + 1) ** 2),
    (NNGP(2, weight_var=THIRD, input_var=TENTH), tenth / 36),
    (NNGP(1, bias_var=THIRD, residual=True), 2 * (1 + third) + third),
    (NNGP(2, weight_var=[TENTH, 0.1]), tenth * BIG.mpf(0.1) / 4),
    (NNGP(1, bias_var=[TENTH, THIRD]), 1 + tenth + third),
    (NNGP(1, activation="leaky_relu", slope=-THIRD, weight_var=2), 1 + third**2),
    (
        NNGP(
            3, activation=["leaky_relu", "relu", "leaky_relu"], slope=[TENTH, 0, 0.1], weight_var=2
        ),
        (1 + tenth**2) * (1 + BIG.mpf(0.1) ** 2),
    ),
    (NNGP(1, layer_norm=True, norm_eps=THIRD), 1 / (1 + third)),
    (
        NTK(1, parameterization="standard", width=4, weight_var=THIRD, input_var=TENTH),
        2 * tenth + third / 2,
    ),
    (NNGP(1, activation="erf", weight_var=THIRD, input_var=TENTH), erf_square(tenth) / 3),
    (NNGP(1, activation="sin", weight_var=TENTH, input_var=THIRD), -BIG.expm1(-2 * third) / 20),
    (Polynomial([THIRD, 0, TENTH, LONG]), third + tenth + 1 / BIG.pi),
    (Polynomial(np.array([THIRD, 0.5], object)), third + 0.5),
    (THIRD * Laplace() + TENTH, third + tenth),
    (LONG * Laplace() + Laplace() * TENTH, 1 / BIG.pi + tenth),
    (TENTH + Laplace() / Fraction(3), tenth + third),
    (Fraction(2) * Laplace() / 3 * 0.1, 2 * third * BIG.mpf(0.1)),
    (Laplace() / 3, BIG.mpf(1 / 3)),
    ((THIRD * NNGP(1, input_var=TENTH)) ** 2, (third * tenth) ** 2),
]


@pytest.mark.parametrize(("kernel", "trace"), TRACES, ids=range(len(TRACES)))
def test_every_parameter_reaches_the_reference(kernel, trace):
    names = {"NTK": NTK, "NNGP": NNGP, "Laplace": Laplace, "Polynomial": Polynomial}
    copies = [
        kernel,
        pickle.loads(pickle.dumps(kernel)),
        copy.copy(kernel),
        copy.deepcopy(kernel),
        dataclasses.replace(kernel),
        eval(repr(kernel), names | {"Fraction": Fraction, "Decimal": Decimal}),
    ]
    assert len(set(copies)) == 1
    for each in copies:
        assert_digits(reference.gram(each, [[1]], 45)[0][0], trace)


def test_coefficients_and_eigenvalues_of_exact_kernels():
    c = 2 / tenth
    assert_digits(reference.coefficient(ExpPower(2, TENTH), 7), BIG.exp(-c) * c**7 / 5040)
    c = 2 ** (third / 2) / tenth
    assert_digits(reference.taylor(ExpPower(THIRD, TENTH), 1)[1], BIG.exp(-c) * c * third / 2)
    z = 2 * BIG.sqrt(third) / tenth
    first = 2 * (z / 2) ** third * BIG.besselk(third, z) / BIG.gamma(third)
    assert_digits(reference.coefficient(Matern(THIRD, TENTH), 0), first)
    linear = NNGP(1, activation="leaky_relu", slope=TENTH, weight_var=THIRD)
    assert_digits(reference.taylor(linear, 1)[1], (1 + tenth) ** 2 / 12)
    assert_digits(reference.eigenvalues(Polynomial([THIRD, 0, TENTH]), 3, 0)[0], third + tenth / 3)


def test_a_gamma_that_rounds_to_2_keeps_its_tail():
    """Far out, a_n is c·(1 − a)/n² to first order in 1 − a and in 1/n."""
    kernel = ExpPower(2 - Fraction(1, 10**60))
    assert_digits(reference.coefficient(kernel, 10**15, 15), BIG.mpf(10) ** -90, 13)
    assert kernel.taylor(3).tolist() == ExpPower(2).taylor(3).tolist()


def test_rows_are_exact_too():
    entry = reference.gram(NNGP(0), [[THIRD, True], [TENTH, LONG]])[0][1]
    assert_digits(entry, third * tenth + 1 / BIG.pi)


@pytest.mark.slow
def test_kinks_are_exact():
    activation = pickle.loads(pickle.dumps(Activation(ramp, kinks=[THIRD])))
    assert activation == Activation(ramp, THIRD) != Activation(ramp, 1 / 3)
    assert repr(activation).endswith("kinks=[Fraction(1, 3)])")
    mean = BIG.npdf(third) - third * BIG.ncdf(-third)
    kernel = NNGP(1, activation=activation, weight_var=1)
    assert_digits(reference.gram(kernel, [[1, 0], [0, 1]], 45)[0][1], mean**2)


def test_equality_goes_by_value():
    half = [0.5, Fraction(1, 2), Decimal("0.50"), mpmath.mpf(0.5), np.longdouble(0.5)]
    assert len({NTK(2, x) for x in half}) == 1
    assert len({Laplace(TENTH), ExpPower(1, Fraction(1, 10)), Laplace(0.1)}) == 2
    assert len({TENTH * Laplace(), Laplace() / Fraction(10), 0.1 * Laplace()}) == 2
    assert NTK(2, weight_var=[TENTH, Fraction(1, 10)]) == NTK(2, weight_var=TENTH)
    assert THIRD * Laplace() * 3 == Laplace() != (1 + Fraction(1, 10**30)) * Laplace()
    assert NTK(2, 1, bias_var=THIRD).nngp().parameters()["bias_var"] == THIRD


@pytest.mark.parametrize(
    "make",
    [
        lambda x: NTK(2, x, weight_var=[x, 2], bias_var=x, input_var=x),
        lambda x: NTK(2, activation="leaky_relu", slope=x),
        lambda x: x * ExpPower(x, x) + Matern(x, x) + Polynomial([x, x]),
    ],
)
def test_float64_takes_the_nearest_floats(make):
    exact, rounded = make(THIRD), make(1 / 3)
    assert exact._in_floats() == rounded != exact
    assert exact.taylor(200).tolist() == rounded.taylor(200).tolist()
    assert exact.gram(np.eye(2) + 1).tolist() == rounded.gram(np.eye(2) + 1).tolist()


def test_validate_holds_float64_to_the_floats_that_it_was_given():
    """Rounding this γ moves the far coefficients by 1e-7 of themselves."""
    kernel = words.kernel("exppower:gamma=1.999999999")
    report = fastntk.validate(kernel, 60)
    assert report.ok
    assert report.kernel is kernel


def test_words_keep_any_exact_number():
    draws = random.Random(12)
    numbers = [
        THIRD,
        LONG,
        Decimal.from_float(0.1),
        Decimal("1e-300"),
        10**30 + 1,
        -TENTH,
        Fraction(1, 3**99),
    ]
    numbers += [
        Fraction(draws.randint(-(10**20), 10**20), draws.randint(1, 200)) for _ in range(99)
    ]
    for number in numbers:
        kernel = NTK(2, number, weight_var=[THIRD, TENTH])
        assert words.kernel(str(kernel)) == kernel
    assert str(NTK(2, Decimal("1.0e-5"), weight_var=[THIRD, Fraction(5, 2)])) == (
        "ntk:depth=2,beta=1e-05,weight_var=[fraction(1,3),2.5]"
    )


def test_a_range_ends_at_its_decimals():
    assert words.kernel("nngp:depth=1,bias_var=1e-30").bias_var == 1e-30
    assert Matern(Fraction(1, 100), Decimal("1e-6")).nu == 0.01
    for gamma in (2 + Fraction(1, 10**30), Decimal("sNaN"), Decimal("inf"), Fraction(10**400)):
        with pytest.raises(ValueError, match="gamma must be"):
            ExpPower(gamma)
    for beta in (Decimal("1e-999999999"), mpmath.ldexp(1, -(10**12))):
        with pytest.raises(ValueError, match="beta must be 0 or large enough"):
            NTK(1, beta)


def test_a_model_may_use_an_exact_parameter_as_it_would_a_float():
    r = Rational(1, 3)
    value = BIG.mpf(1 - r) + (0.5 * r + 0.25) / BIG.pi + abs(-r) ** BIG.pi + BIG.mpf(2 / r**2)
    assert_digits(value, 1 - third + (third / 2 + 0.25) / BIG.pi + third**BIG.pi + 18, 75)


def test_lists_stand_in_brackets():
    kernel = NTK(2, activation=["relu", "tanh"], weight_var=[2, 1.5])
    assert words.kernel("NTK: weight_var=[2, 1.5,], activation = [ReLU,tanh], depth=2") == kernel
    assert words.kernel("ntk:depth=0,weight_var=[]") == NTK(0)


@pytest.mark.parametrize(
    ("item", "advice"),
    [
        ("weight_var=1/3", ["weight_var=0.3333333333333333", "=fraction(1,3)", "weight_var=[1,3]"]),
        ("weight_var=[1/4,2]", ["weight_var=[0.25,2]", "weight_var=[1,4,2]"]),
        ("bias_var=1/2/4", ["a decimal", "bias_var=[1,2,4]"]),
        ("width=1/0", ["a decimal", "width=[1,0]"]),
        ("activation=relu/elu", ["activation=[relu,elu]"]),
        ("beta=1/10", ["beta=0.1", "[2,1.5]", "beta takes none"]),
        ("weight_var=2,1.5", ["in brackets"]),
        ("weight_var=[2,1.5", ["brackets do not match"]),
        ("weight_var=2],beta=[1", ["brackets do not match"]),
        ("weight_var=[2,,1]", ["must be a number, not ''"]),
        ("weight_var=[[2,1]]", ["must be a number"]),
        ("weight_var=[2]", ["a list of 2"]),
        ("beta=[1,2]", ["beta takes one value"]),
        ("beta=fraction(1,0)", ["must be a number"]),
        ("beta=1e99999999999999999999", ["must be a number"]),
        ("beta=nan", ["must be a number from"]),
    ],
)
def test_a_slash_or_a_broken_list_is_refused(item, advice):
    with pytest.raises(ArgumentTypeError) as refusal:
        words.kernel(f"ntk:depth=2,{item}")
    for text in advice:
        assert text in str(refusal.value)


def test_the_default_weight_of_an_exact_slope_is_exact():
    kernel = NNGP(1, activation="leaky_relu", slope=TENTH)
    with mpmath.workdps(60):
        miss = fastntk.reference.coefficient(kernel, 0) * 101 * mpmath.pi / 81 - 1
    assert abs(miss) < 1e-49
    stacked = NNGP(3, activation=["leaky_relu", "relu", "leaky_relu"], slope=[TENTH, 0, THIRD])
    with mpmath.workdps(60):
        assert abs(fastntk.reference.gram(stacked, [[1]])[0][0] - 1) < 1e-49
