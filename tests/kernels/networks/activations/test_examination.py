"""One examination of a user's activation serves every path, and finds what the manual says."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_against_mpmath, assert_entries, assert_logs, assert_relative

from fastntk import NNGP, NTK, Activation, reference
from fastntk._numerics import multiprecision
from fastntk.kernels.networks.activations.examination.cells import RangeError

slow = pytest.mark.slow


def one_layer(function, kinks=(), **keywords):
    return NNGP(1, activation=Activation(function, kinks), weight_var=1, **keywords)


def bump_coefficient(steepness, centre, variance, j):
    """Return h_j of exp(−steepness·(x − centre)²), which is a Hermite function of the centre."""
    spread = variance + 1 / mpmath.mpf(2 * steepness)
    z = centre / mpmath.sqrt(spread)
    size = mpmath.exp(-z * z / 2) / mpmath.sqrt(2 * steepness * spread * mpmath.factorial(j))
    return size * (variance / spread / 2) ** (j / 2) * mpmath.hermite(j, z / mpmath.sqrt(2))


@slow
@pytest.mark.parametrize(
    ("steepness", "centre", "variances"),
    [
        (400, 3.14, [4, 0.05, 1e-3]),
        (10**10, -2.5, [4]),
        (5 * 10**5, 7.1234, [9]),
        (4, 300, [10**4]),
    ],
)
def test_a_line_with_a_bump_is_no_polynomial(steepness, centre, variances):
    own = Activation(lambda x, m: x + m.exp(-steepness * (x - centre) ** 2))
    for variance in variances:
        kernel = NNGP(1, activation=own, weight_var=1, input_var=variance)
        with mpmath.workdps(40):
            h = [bump_coefficient(steepness, centre, variance, j) for j in range(6)]
            h[1] += mpmath.sqrt(variance)
            assert_logs(kernel.taylor(5, log=True), [x * x for x in h], 1e-12)
        assert_relative(kernel.gram([[1.0]])[0, 0], kernel.trace(), 1e-14)


@slow
def test_the_eigenvalues_that_only_a_bump_gives():
    """The kernel of the bump alone is a bivariate normal density, and the line adds to degree 1."""
    own = Activation(lambda x, m: x + m.exp(-400 * (x - 3) ** 2))
    kernel = NNGP(1, activation=own, weight_var=1, input_var=0.0625)
    with mpmath.workdps(20):
        spread = 0.0625 + 1 / mpmath.mpf(800)

        def value(u):
            return mpmath.exp(-9 / (spread + u / 16)) / 800 / mpmath.sqrt(spread**2 - u * u / 256)

        ends = [-1, 0, 0.5, 0.8, 0.9, 0.95, 0.99, 1]
        mean = value(1) * mpmath.quad(lambda u: value(u) / value(1), ends) / 2
    assert_logs(kernel.eigenvalues(3, 0, log=True), [mean], 1e-11)
    with pytest.raises(ValueError, match=r"no eigenvalues .* use a larger input_var"):
        NNGP(1, activation=own, weight_var=1, input_var=0.01).eigenvalues(3, 0)


@slow
def test_every_path_and_the_reference_see_a_narrow_bump():
    own = Activation(lambda x, m: m.tanh(x) + m.exp(-(10**5) * (x - 0.3) ** 2))
    kernel = NTK(1, activation=own, weight_var=1)
    exact = reference.gram(kernel, [[1.0]], 14)[0][0]
    assert_relative(float(exact), 152.0208658, 1e-9)
    paths = [kernel.trace(), kernel(1), kernel.gram([[1.0]])[0, 0], kernel.diag([[1.0], [50]])[0]]
    assert_relative(paths, [exact] * 4, 1e-13)
    assert_relative(kernel.taylor(3), reference.taylor(kernel, 3, 12), 1e-12)


@slow
def test_a_faint_part_keeps_its_own_digits():
    """The even eigenvalues are the bump's alone, so they go with the square of its height."""
    strong, faint = (
        one_layer(lambda x, m, h=h: x**3 / (1 + x * x) + 1 / (1 + 9 * x * x) / h).eigenvalues(3, 4)[
            ::2
        ]
        for h in (1, 10**12)
    )
    assert_relative(faint * 1e24, strong, 1e-11)


@pytest.mark.parametrize(
    ("low", "high"), [(2.98, 3.02), (-0.4321, -0.431), (1.69999, 1.70001), (71.23, 71.34)]
)
def test_an_undeclared_notch_is_found(low, high):
    with pytest.raises(ValueError, match=f"at about x = {low} that is not declared"):
        one_layer(lambda x, m: 0 if low < x < high else x, input_var=9).gram([[1.0]])


@slow
@pytest.mark.parametrize("size", [10**15, 10**30])
def test_a_declared_kink_counts_however_small(size):
    kernel = one_layer(lambda x, m: x + abs(x) / size, [0])
    exact = np.array([2, 0, 1, 0, 1 / 12]) / math.pi / size / size + [0, 1, 0, 0, 0]
    assert_relative(kernel.taylor(4), exact, 1e-13)
    assert kernel.asymptotics().exponent == -2.5


@slow
@pytest.mark.parametrize("power", [1, 3])
def test_rows_in_a_dead_zone_do_not_depend_on_each_other(power):
    kernel = one_layer(lambda x, m: max(x - 1, 0) ** power, [1])
    roots = [0.025, 0.0285, 0.06, 0.1]
    with mpmath.workdps(30):  # E(σz − 1)₊ⁿ is a parabolic cylinder function
        n = 2 * power
        exact = [
            s**n
            * math.factorial(n)
            * mpmath.npdf(1 / s / mpmath.sqrt(2))
            * mpmath.pcfd(-n - 1, 1 / s)
            for s in map(mpmath.mpf, roots)
        ]
    assert_relative(kernel.diag(np.c_[roots]), exact, 1e-12)
    assert_relative([kernel.diag([[s]])[0] for s in roots], exact, 1e-12)


def test_entries_of_a_function_that_grows_quickly():
    points = np.array([[3.0, 0], [0.1, 0.2], [5, 1], [-7, 4], [8, 0]])
    squares = (points**2).sum(axis=1)
    exact = np.exp(np.add.outer(squares, squares) / 2 + points @ points.T)
    assert_entries(one_layer(lambda x, m: m.exp(x)).gram(points), exact, 2e-13)


@pytest.mark.parametrize("activation", ["step", Activation(lambda x, m: x > 0, [0])], ids=str)
def test_a_jump_brings_any_angle_into_view(activation):
    angles = [1e-9, 1e-14, 1e-16, 1e-21, 1e-200]
    points = np.array([[1, 0], [7, 0], *([2, 2 * angle] for angle in angles)])
    exact = np.array([0, 0, *angles])
    for _ in range(10):  # 1 − c becomes θ/π
        gaps = exact / math.pi
        exact = 2 * np.arcsin(np.sqrt(gaps / 2))
    kernel = NNGP(10, activation=activation, weight_var=2)
    assert_relative(kernel.gram(points)[0], 1 - gaps, 1e-13)
    assert kernel.gram([[3, 5, 7]], [[9, 15, 21]]) == pytest.approx(1, abs=1e-14)


def test_a_jump_after_nearly_opposite_rows():
    kernel = NNGP(6, activation=Activation(lambda x, m: m.sign(x), [0]), weight_var=1)
    angle = 1e-40
    for _ in range(6):  # 1 + c becomes 2θ/π
        gap = 2 * angle / math.pi
        angle = 2 * math.asin(math.sqrt(gap / 2))
    assert_relative(kernel.gram([[1, 0]], [[-3, 3e-40]]), [[gap - 1]], 1e-13)


@slow
@pytest.mark.parametrize(
    ("function", "steepness", "mean_square"),
    [
        (lambda x, m: (1 + m.erf(2 * x)) / 2, 2, lambda square: (1 + square) / 4),
        (lambda x, m: m.erf(1000 * x), 1000, lambda square: square),
    ],
)
def test_a_function_that_cancels_or_is_steep_is_taken(function, steepness, mean_square):
    square = 2 / math.pi * math.atan2(2 * steepness**2, math.sqrt(1 + 4 * steepness**2))
    kernel = one_layer(function)
    assert_relative([kernel.trace(), kernel.diag([[1]])[0]], [mean_square(square)] * 2, 1e-14)


@slow
def test_a_wave_is_out_of_range_far_out_and_has_no_kink():
    calls = []
    own = Activation(lambda x, m: calls.append(x) or x + m.sin(x) ** 2)
    for variance in (1e12, 1e50):
        with pytest.raises(RangeError, match="varies too quickly"):
            own._general.mean_square(multiprecision.precise(), variance)
    assert len(calls) < 20_000


@slow
def test_the_reference_keeps_the_digits_of_rows_in_a_dead_zone():
    kernel = one_layer(lambda x, m: max(x - 1, 0), [1])
    assert_relative(float(reference.gram(kernel, [[0.06]], 10)[0][0]), 2.915984e-67, 1e-6)
    assert_against_mpmath(kernel, np.array([[0.125]]))
