"""Gram matrices of networks with a smooth activation."""

import math

import numpy as np
import pytest
from scipy import integrate, special
from support import (
    assert_against_mpmath,
    assert_entries,
    assert_known_entries,
    assert_relative,
    case_name,
    load,
)

from fastntk import NNGP, NTK
from fastntk._numerics import multiprecision, precise_arrays
from fastntk.gram import rows
from fastntk.gram.tile import Tile
from fastntk.kernels.networks.pairs.smooth import precise

DATA = load("smooth")
FUNCTIONS = {
    "erf": special.erf,
    "gelu": lambda x: x * special.ndtr(x),
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
    "softplus": lambda x: np.logaddexp(0, x),
}


@pytest.mark.parametrize("case", DATA["gram"], ids=case_name)
def test_reference_gram_matrices(case):
    assert_known_entries(case, np.array(DATA["rows"]), diagonal_bound=1e-12)


def test_neural_tangents():
    data = load("neural_tangents_general")
    cases = [case for case in data["cases"] if case["parameters"]["activation"] in FUNCTIONS]
    assert len(cases) >= 3
    for case in cases:
        for kind, theirs in ((NTK, case["ntk"]), (NNGP, case["nngp"])):
            kernel = kind(**case["parameters"])
            # Their tanh is a quadrature, which on row 2, the longest, is 3e-9 away from mpmath.
            rows = [0, 1, 3, 4] if kernel.activation == "tanh" else range(5)
            chosen = np.ix_(rows, rows)
            assert_entries(kernel.gram(data["X"])[chosen], np.array(theirs)[chosen], 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("variance", [1e-8, 0.7, 5, 300, 1e8])
def test_one_layer_against_quadrature(name, variance):
    """On a line the rows are parallel or opposite, and the expectation has one dimension."""
    lengths, function = math.sqrt(variance) * np.array([1, 0.6, -0.9]), FUNCTIONS[name]
    edges = np.unique(np.clip(np.outer([-1, 1], [0, 1, 5, 40]) / math.sqrt(variance), -9, 9))

    def mean(x, y):
        def integrand(z):
            return function(x * z) * function(y * z) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

        return integrate.quad(integrand, -10, 10, points=edges, epsabs=0, epsrel=1e-13, limit=200)[
            0
        ]

    matrix = NNGP(1, activation=name, weight_var=1).gram(lengths[:, None])
    assert_entries(matrix, [mean(x, y) for x in lengths for y in lengths], 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "scale"),
    [
        (NTK(3, 0.5, activation="erf", bias_var=0.1), 1e4),
        (NTK(5, activation="gelu", residual=True), 1e3),
        (NTK(100, activation="erf", weight_var=6), 1),  # chaotic
        (NTK(100, activation="gelu"), 1),  # on the unstable fixed point
        (NNGP(100, activation="gelu", weight_var=3, bias_var=1e3), 1e-3),
        (NTK(2, 1, activation="tanh", weight_var=1, input_var=0.5), 1),
        (NTK(2, activation="softplus", bias_var=0.1, residual=True), 1),
    ],
    ids=str,
)
def test_gram_matrices_of_hard_rows(kernel, scale):
    x, y = np.array([[0.6, 0.8], [0.28, -0.96]])
    points = np.array([x, x, x + 1e-9 * y, -x, 1e-6 * y - x, x + 1e-3 * y, y, 0 * x])
    assert_against_mpmath(kernel, scale * points)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(12, activation="erf", weight_var=1e4),
        NNGP(60, activation="erf", weight_var=30, bias_var=0.1),
        NTK(60, 0.5, activation="erf", weight_var=1e12, bias_var=1e-20).normalized(),
        NTK(60, activation="erf", weight_var=1e12).normalized(),
    ],
    ids=str,
)
def test_chaos_in_which_rounding_parts_a_row_from_itself(kernel):
    rows = np.array([[1, 0], [1, 0], [1 + 2**-52, 0], [1, 1e-13], [-1, 0], [0.6, 0.8]])
    assert_against_mpmath(kernel, rows)
    assert_relative(kernel(1.0), kernel.diag(rows)[0], 1e-14)


def test_normalising_a_smooth_network_that_overflows():
    kernel = NTK(1000, activation="erf", weight_var=30)
    assert kernel.trace(log=True) > 1300
    matrix = kernel.normalized().gram([[1, 0], [0.6, 0.8], [1, 0], [0, 0]])
    assert abs(matrix - [[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]]).max() < 1e-12


@pytest.mark.slow
def test_a_row_of_zeros_without_biases_stays_zero_in_the_reference():
    kernel = NNGP(1, activation="silu", residual=True)
    assert_against_mpmath(kernel, np.array([[0.5, 0.25], [0, 0]]))


def by_the_plain_recursion(kernel, points):
    """Every entry in mpmath, with none of the care for near pairs that is under test."""

    read = rows.read(points)[0]
    side = kernel._pairs.side(read)
    whole = slice(0, len(points))
    gaps = Tile(read, whole, read, whole).gaps()
    i, j = np.tril_indices(len(points))
    lib = precise_arrays.DOUBLE_DOUBLE
    if side.plan.closed_forms == 1:
        lib = precise_arrays.of_mpmath(multiprecision.context(400))
    exact = np.empty((len(points), len(points)))
    exact[i, j] = exact[j, i] = precise.by_plain_recursion(lib, side, i, side, j, gaps[i, j])
    return exact


@pytest.mark.parametrize(
    "kernel",
    [
        NTK(20, activation="tanh", weight_var=4),
        NTK(50, activation="tanh", weight_var=4, bias_var=0.05),
        NTK(30, 1, activation="tanh", weight_var=4, residual=True),
        NTK(20, activation="sigmoid", weight_var=200),
        NTK(20, activation="silu", weight_var=4),
        NTK(25, activation="softplus", weight_var=4, bias_var=0.5),
        NTK(30, activation="gelu", weight_var=3),
        NNGP(50, activation="erf", weight_var=4),
    ],
    ids=str,
)
def test_near_pairs_in_networks_that_magnify_them(kernel):
    x, y = np.random.default_rng(1).standard_normal((2, 3))
    near = [x + 10.0**-k * y for k in (2, 4, 6, 9)] + [x * (1 + 10.0**-k) for k in (1, 2, 5, 11)]
    points = np.array([x, x, -x, 1e-5 * y - x, y, 0 * x, 1e-9 * x, *near])
    assert_entries(kernel.gram(points), by_the_plain_recursion(kernel, points))


@pytest.mark.parametrize("name", ["tanh", "silu"])
def test_rows_that_need_few_terms_many_and_too_many(name):
    draws = np.random.default_rng(2)
    points = draws.standard_normal((60, 3)) * np.geomspace(1e-3, 1.5, 60)[:, None]
    points[17] = [12, 0, 1]
    points[40] = [3, 3, 0]
    kernel = NTK(2, activation=name, bias_var=1e-4)
    chosen = np.r_[0:60:6, 17, 40, 59]
    exact = by_the_plain_recursion(kernel, points[chosen])
    assert_entries(kernel.gram(points)[np.ix_(chosen, chosen)], exact, 1e-13)


def test_too_many_pairs_for_mpmath_are_refused(monkeypatch):
    monkeypatch.setattr(precise, "_MOST_IN_MPMATH", 100)  # which one pair in 60 layers is within
    kernel = NNGP(60, activation="erf", weight_var=30)
    points = np.array([[1, 0], [1, 1e-13], [1, 2e-13]])
    with pytest.raises(ValueError, match="too many pairs of rows are so nearly parallel"):
        kernel.gram(points)
