"""Networks whose layers differ, are normalised, or have the standard parameterization."""

import math
import pickle

import numpy as np
import pytest
from support import assert_against_mpmath, assert_entries, assert_logs, assert_relative

import fastntk
from fastntk import NNGP, NTK, Activation, compare, reference
from fastntk.cli import words

POINTS = np.array([[0.5, 0.25], [0.5, 0.25 + 1e-8], [-1, -0.5], [0.125, -1.25], [0, 0]])
PRE_NORM = {"layer_norm": True, "residual": True}
STANDARD = {"parameterization": "standard", "width": 40}
slow = pytest.mark.slow


def test_a_list_of_equal_entries_is_the_one_value():
    listed = NTK(2, activation=["elu", "ELU"], weight_var=np.array([2, 2]), bias_var=(0.5,) * 3)
    single = NTK(2, activation="elu", weight_var=2, bias_var=0.5)
    assert (listed, hash(listed), str(listed)) == (single, hash(single), str(single))
    assert NTK(0, activation=[], weight_var=[], bias_var=[0.5]) == NTK(0, bias_var=0.5)


@pytest.mark.parametrize(
    "word",
    [
        "ntk:depth=3,beta=0,activation=[relu,tanh,elu],bias_var=[0,0.125,0,1e-05]",
        "nngp:depth=2,activation=leaky_relu,slope=[0.25,-0.5],weight_var=[2,1.5],layer_norm=true",
        "ntk:depth=3,beta=1,activation=[leaky_relu,abs,leaky_relu],slope=[0.5,0,0.25]",
        "ntk:depth=2,beta=0,parameterization=standard,width=[64,32]",
    ],
)
def test_words_and_pickles_keep_a_stack(word):
    kernel = words.kernel(word)
    assert str(kernel) == word
    assert pickle.loads(pickle.dumps(kernel)) == kernel == type(kernel)(**kernel.parameters())


def test_defaults_and_slopes_follow_each_activation():
    kernel = NTK(3, activation=["relu", "leaky_relu", "abs"], slope=0.5)
    assert (kernel.weight_var, kernel.slope) == ((2, 1.6, 1), 0.5)
    assert kernel == NTK(3, activation=kernel.activation, slope=[None, 0.5, 0])
    assert kernel.nngp()(1) == pytest.approx(1, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"weight_var": [1, 2]}, "weight_var must be one value or a list of 3"),
        ({"bias_var": [0, 0, 0]}, "bias_var must be one value or a list of 4, for the input"),
        ({"activation": ["relu"]}, "activation must be one value or a list of 3"),
        ({"weight_var": [1, -2, 1]}, "each entry of weight_var must be"),
        ({"activation": ["relu", "step", "relu"]}, "no NTK"),
        ({"slope": [0.1, 0.2, 0.3]}, "slope needs activation='leaky_relu'"),
        ({"norm_eps": 0.1}, "norm_eps needs layer_norm"),
        ({"parameterization": "standard"}, "needs width"),
        ({"width": 64}, "width needs parameterization='standard'"),
        ({**STANDARD, "width": [1, 2]}, "width must be one value or a list of 3"),
    ],
)
def test_what_is_refused(keywords, complaint):
    with pytest.raises(ValueError, match=complaint):
        NTK(3, **keywords)


def test_other_libraries_keywords_get_our_spelling():
    with pytest.raises(TypeError, match=r"'last_w_std'; give weight_var a list"):
        NTK(3, last_w_std=1)
    with pytest.raises(TypeError, match="here that is sigma"):
        fastntk.Matern(1.5, length_scale=2)
    with pytest.raises(ValueError, match=r"ExpPower\(gamma=2"):
        fastntk.Matern(nu=math.inf)


@slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(1, 0.5, bias_var=[1e-6, 0.5], **STANDARD),  # symmetric but for N₀'s constant
        NTK(1, bias_var=2, input_var=0.01, **STANDARD),  # which here is negative
        NTK(3, activation="abs", bias_var=0.01, residual=True, **STANDARD),
        NTK(3, 1, activation=["abs", "relu", "relu"], bias_var=[1e-4, 0, 1, 0], **STANDARD),
        NTK(4, 2, bias_var=[0, 0, 0, 0.5, 0]),  # a row of zeros has no variance at first
        NTK(4, 0.5, bias_var=0.25, input_var=9, layer_norm=True, norm_eps=0.125),
        NTK(2, 0.5, activation="erf", bias_var=0.1, layer_norm=True, **STANDARD),
        NTK(4, 0.5, bias_var=0.25, input_var=9, norm_eps=0.125, **PRE_NORM),
        NTK(3, activation="abs", input_var=1e-3, norm_eps=0, **PRE_NORM),
        NTK(1, 1, input_var=5, **PRE_NORM, **STANDARD),
        NNGP(3, activation="gelu", bias_var=0.1, input_var=0.1, **PRE_NORM),
        NTK(2, 0.5, activation="tanh", input_var=4, **PRE_NORM),
        NTK(2, 0.5, activation="elu", bias_var=0.1, input_var=0.25, **PRE_NORM),
        NTK(1, activation="relu6", input_var=7, **PRE_NORM),
        NTK(2, 0.5, activation=["gelu", "erf"], weight_var=[3, 0.5], bias_var=[0, 0.2, 0]),
        NTK(2, activation=["erf", "gelu"]),
        NTK(3, 0.5, activation="erf", weight_var=0.3, bias_var=[0, 0.2, 0, 0]),  # −R is singular
        NNGP(2, activation="erf", bias_var=[0, 0, 1]),
        NTK(2, 0.5, activation="tanh", weight_var=1 / 3, bias_var=0.01, **STANDARD),
        NTK(2, activation=["silu", "tanh"], input_var=0.5),
        NTK(2, 1, activation=["sin", "selu"], input_var=3, layer_norm=True, **STANDARD),
        NNGP(3, activation=["elu", "step", "relu"]),
        NTK(2, activation=["hard_tanh", "erf"], bias_var=[0, 0, 0.5]),
    ],
    ids=str,
)
def test_against_mpmath(kernel):
    assert fastntk.validate(kernel, 40, dim=3, degree=3)
    assert_against_mpmath(kernel, POINTS)
    if kernel._expansion.has_tail and reference.functions.model_of(kernel).affordable() == math.inf:
        orders = [10**4, 10**9 + 1]
        exact = reference.coefficient(kernel, orders, 14)
        assert_logs(kernel.coefficient(orders, log=True), exact, 1e-12)


def test_a_smooth_layer_hands_a_kink_on():
    own = Activation(lambda x, m: m.tanh(x))
    for activations in (["tanh", "relu"], ["relu", own]):
        kernel = NTK(2, activation=activations, bias_var=0.1)
        law = kernel.asymptotics()
        assert law.exponent == -1.5
        assert_relative(kernel.taylor(10**6)[-1] * 1e9, law.even, 1e-2)
        assert compare(kernel, fastntk.Laplace()).relation == "equal"


def test_normalising_without_an_epsilon_forgets_the_weights():
    plain = NTK(30, activation="gelu", layer_norm=True, norm_eps=0)
    scaled = NTK(
        30,
        activation="gelu",
        weight_var=[50] * 29 + [plain.weight_var],
        input_var=1e-3,
        layer_norm=True,
        norm_eps=0,
    )
    assert_relative(scaled.taylor(50), plain.taylor(50), 1e-12)
    assert_relative(plain.taylor(50), NTK(30, activation="gelu").taylor(50), 1e-12)


def test_variances_that_swing_stay_in_range():
    weights = [1e12] * 30 + [1e-12] * 30
    kernel = NNGP(120, weight_var=weights * 2, bias_var=[0.5] + [0] * 120)
    points = POINTS[[0, 3, 4]]
    assert_entries(
        kernel.gram(points), NNGP(120, weight_var=1, bias_var=kernel.bias_var).gram(points)
    )


@slow
def test_scikit_learn_tunes_each_entry_of_a_list():
    keywords = {"weight_var": [2, 2], "bias_var": [0.1, 0, 0.3], "input_var": 0.5, **STANDARD}
    kernel, step = fastntk.sklearn.NTK(2, 0.5, normalized=True, **keywords), 1e-4
    assert_relative(np.exp(kernel.theta), [0.5, 0.5, 2, 2], 1e-15)  # a bias of 0 holds its list
    assert kernel.bounds.shape == (4, 2)
    gradient = kernel(POINTS, eval_gradient=True)[1]
    for k, move in enumerate(np.eye(4) * step):
        up, down = (kernel.clone_with_theta(kernel.theta + x)(POINTS) for x in (move, -move))
        np.testing.assert_allclose(gradient[..., k], (up - down) / (2 * step), atol=1e-7)
    assert "weight_var=[2, 2]" in repr(kernel)


def test_a_row_of_zeros_beside_a_very_long_one():
    kernel, points = NTK(3, 1, bias_var=[0, 0, 1, 0]), np.array([[1e90, 0], [0, 0]])
    assert_against_mpmath(kernel, points)
    assert_relative(kernel.diag(points), kernel.gram(points).diagonal(), 1e-14)
