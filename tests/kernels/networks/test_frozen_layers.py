"""`trainable`: networks in which only some layers are trained."""

import pickle

import numpy as np
import pytest
from support import assert_against_mpmath, assert_entries, assert_relative

import fastntk
from fastntk import NNGP, NTK
from fastntk.cli import words
from fastntk.gram.direction import Direction

ROWS = np.array([[0.5, -1, 0.25], [1, 2, -0.5], [1, -2, 0.5], [-0.5, 1, -0.25], [0, 0, 0]])
NETWORKS = [
    {},
    {"beta": 0.7},
    {"activation": "abs", "beta": 0.7},
    {"activation": "leaky_relu", "slope": 0.2, "bias_var": 0.3, "residual": True},
    {"bias_var": [0, 0.2, 0, 0.1], "beta": 0.5, "parameterization": "standard", "width": 50},
    {"activation": "erf", "weight_var": 2, "bias_var": 0.1, "beta": 0.3},
    {"activation": "gelu", "layer_norm": True, "beta": 0.3},
    {"activation": "tanh"},
    {"activation": ["elu", "relu", "sin"], "bias_var": 0.1},
]


def only(layer, depth):
    return [k == layer for k in range(depth + 1)]


@pytest.mark.parametrize("keywords", NETWORKS, ids=str)
def test_the_kernels_of_single_layers_add_up(keywords):
    whole = NTK(3, **keywords)
    singles = [NTK(3, trainable=only(k, 3), **keywords) for k in range(4)]
    assert_entries(sum(k.gram(ROWS) for k in singles), whole.gram(ROWS))
    assert_relative(sum(k.taylor(40) for k in singles), whole.taylor(40), 1e-12)
    assert_relative(sum(k.eigenvalues(4, 6) for k in singles), whole.eigenvalues(4, 6), 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(3, trainable=[False, True, False, False]),
        NTK(2, trainable=[True, False, False]),
        NTK(1, activation="abs", trainable=[True, False]),
        NTK(2, 0.7, activation="abs", trainable=[False, True, True]),
        NTK(2, 0.7, bias_var=0.1, residual=True, trainable=[False, False, True]),
        NTK(3, 0.5, activation="erf", weight_var=[0.3, 0.2, 2], trainable=only(2, 3)),
        NTK(2, activation="gelu", layer_norm=True, trainable=[True, False, False]),
    ],
    ids=str,
)
def test_against_mpmath(kernel):
    assert fastntk.validate(kernel, 40, dim=3, degree=3).ok
    assert_against_mpmath(kernel, ROWS)


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-40])
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(1, bias_var=[0, 0.3], trainable=[True, False]),
        NTK(2, activation="abs", bias_var=[0, 0, 0.3], trainable=[True, True, False]),
        NTK(2, bias_var=[0, 0.3, 0], weight_var=1e-9, residual=True, trainable=[True, False, True]),
        NTK(1, bias_var=[0, 1], parameterization="standard", width=10**6, input_var=1e-6),
    ],
    ids=str,
)
def test_small_rows_beside_a_bias_that_adds_little_or_nothing(kernel, size):
    assert_against_mpmath(kernel, size * ROWS)


def test_the_last_layer_alone_has_the_law_of_the_nngp():
    last = NTK(3, trainable=only(3, 3))
    assert_relative(last.taylor(1000), NNGP(3).taylor(1000), 1e-13)
    assert last.asymptotics().exponent == -2.5
    assert fastntk.asymptotic_series(last, 2).exponents[0] == -2.5
    assert NTK(3, trainable=only(2, 3)).asymptotics().exponent == -1.5
    assert NTK(1, activation="step", trainable=only(1, 1)).trace() == pytest.approx(1)


@pytest.mark.parametrize("activation", ["relu", "abs"])
def test_the_reference_has_the_odd_orders_that_a_bias_makes_of_even_powers(activation):
    kernel = NTK(1, activation=activation, bias_var=0.1, trainable=[False, True])
    exact = np.array(fastntk.reference.taylor(kernel, 23), float)
    assert_relative(kernel.taylor(23), exact, 1e-12)
    n = 10**6 + 1
    assert_relative(float(fastntk.asymptotic_series(kernel, 2)(n)), kernel.coefficient(n), 1e-6)


@pytest.mark.parametrize("bias_var", [0, 0.1])
@pytest.mark.parametrize("beta", [0, 0.5])
@pytest.mark.parametrize("residual", [False, True])
def test_the_law_of_erf_when_its_singular_layer_gets_no_gradient(bias_var, beta, residual):
    keywords = {"weight_var": [0.05, 0.2, 0.1], "bias_var": bias_var, "input_var": 0.1}
    kernel = NTK(3, beta, activation="erf", residual=residual, trainable=only(2, 3), **keywords)
    law = kernel.asymptotics()
    n = np.array([10**8, 10**8 + 1])
    scaled = np.exp(kernel.coefficient(n, log=True) + n * np.log(law.radius)) / n**law.exponent
    np.testing.assert_allclose(scaled, [law.even, law.odd], rtol=2e-3)


def test_a_deep_ordered_network_keeps_its_first_layers_faint_share():
    kernel = NTK(2000, weight_var=1, bias_var=0.5, trainable=only(0, 2000))
    assert kernel.trace(log=True) == pytest.approx(np.log(1.5) - 2000 * np.log(2), abs=1e-11)
    faint = NTK(500, activation="erf", weight_var=0.1, bias_var=1, trainable=only(0, 500))
    with pytest.raises(ValueError, match="train a later layer"):
        faint.taylor(3)


def test_a_fit_knows_the_smaller_space_of_functions():
    x = np.linspace(0.5, 2, 9)[:, None]
    kernel = NTK(2, bias_var=[0, 0, 1], trainable=[True, True, False])  # which has no constants
    slope = np.linalg.lstsq(x, np.ones(9), rcond=None)[0]
    assert_relative(fastntk.fit(kernel, x, np.ones(9)).predict(x), x @ slope, 1e-12)


def test_a_derivative_by_a_parameter():
    kernel = NTK(2, 0.5, trainable=[False, True, False])
    derivative = np.empty((5, 5))
    kernel._gram_derivative(ROWS, Direction("beta"), derivative)
    of_beta = kernel.gram(ROWS) - NTK(2, trainable=[False, True, False]).gram(ROWS)
    np.testing.assert_allclose(derivative, 2 * of_beta, atol=1e-8)


def test_it_is_a_parameter_like_any_other():
    kernel = NTK(2, trainable=np.array([False, True, True]))
    assert str(kernel) == "ntk:depth=2,beta=0,trainable=[false,true,true]"
    assert words.kernel(str(kernel)) == pickle.loads(pickle.dumps(kernel)) == kernel != NTK(2)
    assert NTK(2, trainable=[True] * 3) == NTK(2)
    assert kernel.nngp() == NNGP(2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"trainable": [True, False]}, "trainable must be one value or a list of 3"),
        ({"trainable": [False] * 3}, "at least one layer"),
        ({"trainable": [1, 2, 3]}, "each entry of trainable"),
        ({"trainable": only(2, 2), "beta": 1e-200}, "beta must be 0 or from"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NTK(2, **keywords)
