"""Kernels as values, K(u), and bad arguments."""

import dataclasses
import math
import pickle

import mpmath
import numpy as np
import pytest
from support import EPS, assert_relative, load

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, reference
from fastntk.cli import words

KERNELS = [NTK(0, 2), NTK(1), NTK(3, 0.1), NNGP(1), NNGP(7), Laplace(2), ExpPower(0.3, 1e-2)]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_kernels_are_frozen_values(kernel):
    assert (
        len({kernel, pickle.loads(pickle.dumps(kernel)), words.kernel(str(kernel))._in_floats()})
        == 1
    )
    assert [other for other in KERNELS if other == kernel] == [kernel]
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(kernel, dataclasses.fields(kernel)[0].name, 1)


def test_numbers_of_any_type_give_one_kernel():
    assert NTK(np.int8(4), np.float32(0.5)) == NTK(4.0, 0.5) != NNGP(4)
    assert NTK(2, -1).taylor(3).tolist() == NTK(2, 1).taylor(3).tolist()
    assert len(NTK(2).taylor(1e2)) == 101


@pytest.mark.parametrize("kernel", [*KERNELS, NTK(10**5, 1), NNGP(10**5)], ids=str)
def test_values_to_a_few_eps_up_to_both_ends(kernel):
    gaps = np.geomspace(EPS / 2, 1, 12)
    u = np.concatenate([[-1, 1], 1 - gaps, gaps - 1, np.linspace(-0.99, 0.99, 20)])
    big, model = reference.tools.context(60), reference.functions.model_of(kernel)
    exact = [float(model.value(big, 1 - big.mpf(x))) for x in u.tolist()]
    assert abs(kernel(u) - exact).max() <= 4 * EPS * kernel(1)


def test_values_match_neural_tangents():
    data = load("neural_tangents")
    for case in data["cases"]:
        kernel = NTK(case["depth"], case["beta"])
        # neural-tangents keeps half of its digits at u = ±1.
        allowed = np.where(abs(np.array(data["u"])) == 1, 1e-7, 1e-13) * kernel(1)
        assert (abs(kernel(data["u"]) - case["value"]) <= allowed).all()


def test_shapes_and_rounded_cosines():
    kernel, u = NTK(2, 1), np.full((2, 3), 1 + 4 * EPS)
    assert kernel(u).tolist() == [[6.0] * 3] * 2
    assert (u > 1).all()
    assert kernel(np.float32(1 + 1e-7)) == 6.0
    assert kernel(-1 - 4 * EPS) == kernel(-1)
    assert kernel([]).shape == kernel.coefficient([]).shape == (0,)
    assert type(kernel(0)) is type(kernel.coefficient(5)) is float


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[
            (lambda x=x: NTK(x), "depth must")
            for x in (-1, 1.5, True, math.nan, 10**5 + 1, "2", None)
        ],
        *[(lambda x=x: NTK(1, x), "beta must") for x in (math.nan, math.inf, 1e101, 1j, True)],
        *[(lambda x=x: ExpPower(x), "gamma must") for x in (0, -1, 2.1, math.nan)],
        *[(lambda x=x: Laplace(x), "sigma must") for x in (0, -1, math.inf, 10**400)],
        *[
            (lambda x=x: NTK(2).taylor(x), "order must")
            for x in (-1, 0.5, True, math.inf, 10**5000)
        ],
        *[
            (lambda x=x: NTK(2).coefficient(x), "n must")
            for x in ([1, -1], 0.5, True, "1", 10**400)
        ],
        *[(lambda x=x: NTK(2)(x), "u must") for x in (1.001, math.nan, [0, -2], 1j, "0")],
        (lambda: NTK(2).coefficient(10**15 + 1), "n must .* 1e15"),
        (lambda: NTK(2).taylor(10**9 + 1), "order .* coefficient.*fastntk table"),
        (lambda: NTK(2).taylor(10**7 + 1, "series"), "order .* 1e7"),
        (lambda: Laplace().taylor(10**6 + 1, "series"), "order .* 1e6"),
        (lambda: NTK(2).coefficient([1, True]), "n must .* booleans"),
        (lambda: NTK(2)([[1]], [[1]]), "gram.*fastntk.sklearn"),
        (lambda: NTK(2).taylor(5, "fft"), "method must"),
        (lambda: NTK(2).taylor(5, log="yes"), "log must"),
        (lambda: NTK(2).coefficient(5, log=1), "log must"),
        (lambda: reference.taylor(NTK(2), 10**6 + 1), "order must"),
        (lambda: reference.taylor(NTK(2), 5, 0), "digits must"),
        (lambda: reference.coefficient(NTK(2), 5, 1001), "digits must"),
        (lambda: reference.taylor("ntk", 5), "kernel must"),
        (lambda: fastntk.validate(NTK(2), -1), "order must"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_gaussian_whose_peak_lies_past_every_order():
    """Its coefficients are Poisson's probabilities at the rate 2/σ."""
    n = 10**15
    with mpmath.workdps(60):
        rate = 2 / mpmath.mpf(1e-20)
        exact = n * mpmath.log(rate) - rate - mpmath.loggamma(n + 1)
    assert_relative(ExpPower(2, 1e-20).coefficient(n, log=True), exact, 1e-15)
