"""Networks of any activation: the nine names on that engine, against stored values and mpmath."""

import importlib.util
import math

import numpy as np
import pytest
from support import (
    assert_against_mpmath,
    assert_known_eigenvalues,
    assert_known_entries,
    assert_logs,
    assert_relative,
    case_name,
    kernel_of,
    load,
    python,
)

import fastntk
from fastntk import NNGP, NTK, Laplace, Matern, cli, compare, reference

DATA = load("layers")
NAMES = ("elu", "selu", "relu2", "step", "hard_tanh", "relu6", "sin", "mish", "gelu_tanh")
slow = pytest.mark.slow


def network(depth, name, **keywords):
    return (NNGP if name == "step" else NTK)(depth, activation=name, **keywords)


def rows(count, dim, seed=0):
    draws = np.random.default_rng(seed)
    x = draws.standard_normal((count, dim))
    return x * (draws.uniform(0.5, 2, count) / np.linalg.norm(x, axis=1))[:, None]


@pytest.mark.parametrize("case", DATA["coefficients"], ids=case_name)
def test_known_coefficients(case):
    kernel, n = kernel_of(case), np.array(case["n"])
    on_offer = n <= 10**15
    assert_relative(kernel.coefficient(n[on_offer]), np.array(case["value"])[on_offer], 1e-12)


@slow
@pytest.mark.parametrize("case", DATA["eigenvalues"], ids=case_name)
def test_known_eigenvalues(case):
    assert_known_eigenvalues(case)


@pytest.mark.parametrize("case", DATA["gram"], ids=case_name)
def test_known_entries(case):
    assert_known_entries(case, np.array(DATA["rows"]), 1e-14)


@slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(2, 0.3, activation="elu", bias_var=1e-6, residual=True),  # the second cut starts late
        NTK(2, activation="elu", input_var=0.01),  # and here it has a second branch point
        NTK(2, activation="selu", weight_var=1.2),  # which here lies off the axis
        NTK(1, 1e-3, activation="elu"),  # the two cuts nearly cancel
        NNGP(3, activation="relu2", weight_var=0.5, bias_var=30, input_var=0.1),  # a narrow gap
        NNGP(6, activation="step", bias_var=0.1, residual=True),
    ],
    ids=str,
)
def test_both_sides_of_the_seam(kernel):
    seam = kernel._expansion.source.seam
    orders = [seam - 1, seam, 4 * seam + 1, 10**12]
    assert_relative(kernel.coefficient(orders), reference.coefficient(kernel, orders, 14), 1e-12)


@slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(2, 1, activation="hard_tanh", weight_var=0.7, bias_var=0.5, input_var=0.02),
        NTK(1, activation="hard_tanh", input_var=0.01),  # whose kinks are ten deviations out
        NNGP(2, activation="relu6", input_var=1e4, residual=True),
        NTK(2, activation="mish", input_var=0.05, residual=True),
        NTK(1, 0.5, activation="sin", input_var=20),
    ],
    ids=str,
)
def test_tables_without_a_tail(kernel):
    assert fastntk.validate(kernel, 60)


@slow
def test_a_parity_that_only_a_far_kink_gives():
    kernel = NTK(1, activation="relu6", residual=True)
    logs = kernel.eigenvalues(3, 5, log=True)
    assert logs[5] < logs[4] - 10
    assert_logs(logs, reference.eigenvalues(kernel, 3, 5, 12), 1e-11)


@slow
@pytest.mark.parametrize("name", NAMES)
def test_awkward_rows(name):
    x, y = np.array([0.6, -0.3, 0.2]), np.array([0.1, 0.5, -0.4])
    points = np.array([x, x, x + 1e-9 * y, -x + 1e-7 * y, 1.5 * x, 1e-30 * y, 0 * x])
    if name in ("mish", "gelu_tanh"):  # whose reference takes seconds for each length
        points = points[[0, 2, 3, 6]]
    assert_against_mpmath(network(2, name, residual=name == "elu"), points)


@slow
def test_an_unstable_variance_keeps_its_digits():
    points = np.array([[0.6, 0.8], [0.8, 0.6], [-0.28, 0.96]])
    assert_against_mpmath(NTK(20, activation="relu2"), points)


@slow
@pytest.mark.parametrize("name", ["elu", "selu", "step"])
def test_fifty_layers(name):
    kernel = network(50, name, bias_var=0.01)
    assert_relative(kernel.coefficient([10**6]), reference.coefficient(kernel, [10**6], 13), 5e-12)
    assert_against_mpmath(kernel, rows(2, 3))
    assert kernel.taylor(200).sum() + kernel.remainder(200) == pytest.approx(
        kernel(1), rel=1e-12, abs=0
    )


@pytest.mark.parametrize(
    ("kernel", "nu"),
    [
        (NTK(2, activation="elu"), 1.5),
        (NNGP(2, activation="elu"), 2.5),
        (NTK(2, activation="selu", bias_var=0.1), 0.5),
        (NTK(2, activation="relu2"), 1.5),
        (NNGP(3, activation="step"), 0.125),
        (NTK(2, activation="relu6"), 0.5),
    ],
    ids=str,
)
def test_the_matern_kernel_of_the_same_rkhs(kernel, nu):
    assert kernel.asymptotics().exponent == -1 - nu
    assert compare(kernel, Matern(nu)).relation == "equal"


@pytest.mark.parametrize(
    "kernel", [NTK(1, activation="elu"), NTK(3, 1, activation="selu")], ids=str
)
def test_a_law_has_the_constants_of_the_tail(kernel):
    law, n = kernel.asymptotics(), 10**15 - 1
    assert kernel.coefficient(n) * float(n) ** -law.exponent == pytest.approx(
        law.odd, rel=1e-6, abs=0
    )


@slow
def test_coefficients_swing_about_their_law():
    kernel, n = NTK(2, activation="hard_tanh", bias_var=0.1), np.arange(1, 3000)
    law, window = kernel.asymptotics(), np.sin(np.pi * np.sqrt(n / 3000)) ** 8 / np.sqrt(n)
    ratios = kernel.taylor(2999)[1:] * n**1.5 / law.even
    assert ratios[-1000:].min() < 0.7 < 1.3 < ratios[-1000:].max()
    assert np.average(ratios, weights=window) == pytest.approx(1, rel=0.1)


def test_one_layer_of_sines_is_a_gaussian_kernel_in_its_odd_part():
    kernel, n = NNGP(1, activation="sin", weight_var=1, input_var=3), np.arange(1, 2000, 2)
    exact = n * math.log(3) - 3 - np.array([math.lgamma(k + 1) for k in n])
    np.testing.assert_allclose(kernel.taylor(2000, log=True)[n], exact, rtol=1e-14)
    assert compare(kernel, fastntk.ExpPower(2, 2 / 3)).relation == "smaller"
    assert (
        compare(NNGP(2, activation="sin", bias_var=1), fastntk.ExpPower(2, 1)).relation == "larger"
    )


@slow
@pytest.mark.parametrize("name", ["elu", "relu6", "sin", "mish"])
def test_remainders_and_curves(name):
    kernel = network(2, name, bias_var=0.1)
    assert_logs(kernel.remainder(40, log=True), reference.remainder(kernel, 40, digits=12), 1e-10)
    by_degree = kernel.eigenvalues(8, 3) @ fastntk.multiplicities(8, 3)
    assert by_degree + kernel.remainder(3, 8) == pytest.approx(kernel(1), rel=1e-11)
    ridged = fastntk.learning_curve(kernel, 8, [100], {1: 1.0}, ridge=0.1).error
    trained = fastntk.training_curve(kernel, 8, 100, [1e9], {1: 1.0}, ridge=0.1).error
    assert_relative(trained, ridged, 1e-7)
    assert compare(kernel, Laplace()).relation == ("equal" if name == "relu6" else "smaller")


def test_a_jump_has_no_ntk(capsys):
    with pytest.raises(ValueError, match=r"step jumps at x = 0.* no NTK"):
        NTK(2, activation="step")
    assert cli.main(["coefficient", "nngp:depth=1,activation=step", "1"]) == 0
    assert float(capsys.readouterr().out.split(",")[-1]) == pytest.approx(
        1 / math.pi, rel=1e-14, abs=0
    )


def test_limits_are_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"below 1e\+60 .* layer 7; use a smaller"):
        NTK(10, activation="relu2", weight_var=3).taylor(3)
    with pytest.raises(ValueError, match="at most 34 with the default weight_var"):
        NTK(50, activation="relu2")
    with pytest.raises(ValueError, match=r"10,?000.* a kink away from 0"):
        NTK(2, activation="hard_tanh").taylor(10**4 + 1)


@slow
def test_scikit_learn_has_gradients():
    points, step = rows(5, 3), 1e-4
    kernel = fastntk.sklearn.NTK(
        2, 0.5, activation="elu", weight_var=1.5, bias_var=0.1, input_var=2
    )
    gradient = kernel(points, eval_gradient=True)[1]
    for k, move in enumerate(np.eye(4) * step):
        up, down = (kernel.clone_with_theta(kernel.theta + x)(points) for x in (move, -move))
        np.testing.assert_allclose(gradient[..., k], (up - down) / (2 * step), atol=1e-6)


@slow
def test_relu_imports_none_of_this():
    code = "import sys, fastntk; fastntk.NTK(4, 1).taylor(1000); print(*sys.modules)"
    general_engine = "fastntk.kernels.networks.sphere.general"
    assert importlib.util.find_spec(general_engine)
    assert general_engine not in python(code)


@pytest.mark.parametrize(("bias_var", "seam"), [(8e-6, 128), (4.8e-6, 512)])
def test_a_parity_that_only_a_faint_bias_gives(bias_var, seam):
    """The two cuts nearly cancel there, so the panels must bear noise, or the seam move out."""
    kernel = NNGP(1, activation="step", bias_var=bias_var, input_var=1.93)
    assert kernel._expansion.source.seam == seam
    orders = [seam - 2, seam, seam + 2, 10**5]
    exact = np.array(reference.coefficient(kernel, orders, 16), float)
    assert_relative(kernel.taylor(10**5)[orders], exact, 1e-12)
    assert kernel.remainder(10) > kernel.remainder(1000) > 0


def test_no_long_tables_are_tried_for_a_constant_over_coefficients_that_swing(monkeypatch):
    swinging, smooth = (NNGP(1, activation=name, bias_var=0.1) for name in ("hard_tanh", "sin"))
    tried = []
    lengths = fastntk.coefficients.bounds.lengths
    monkeypatch.setattr(
        "fastntk.coefficients.bounds.lengths", lambda x: (tried.append(n) or n for n in lengths(x))
    )
    found = fastntk.compare(smooth, swinging)
    assert (found.relation, max(tried)) == ("smaller", 128)
    with pytest.raises(ValueError, match="swing"):
        float(found.a_in_b)


@slow
def test_the_reference_where_a_far_kink_alone_gives_the_odd_orders():
    """They rise by 20 digits before they fall, which a circle's aliases must not show."""
    kernel = NNGP(1, activation="relu6", input_var=0.5, weight_var=2)
    exact = np.array(reference.taylor(kernel, 9, 16), float)
    assert_relative(exact[3], math.exp(-72) * 72 / (12 * math.pi), 1e-15)
    assert_relative(kernel.taylor(9), exact, 1e-12)
