"""Networks with random biases, weight scales, slopes and skip connections."""

import copy
import math
import pickle
import re

import mpmath
import numpy as np
import pytest
from support import (
    EPS,
    assert_against_mpmath,
    assert_entries,
    assert_known_coefficients,
    assert_known_eigenvalues,
    assert_known_entries,
    assert_logs,
    assert_relative,
    case_name,
    coefficient_bound,
    kernel_of,
    load,
)

import fastntk
from fastntk import NNGP, NTK, Laplace, cli, compare, reference
from fastntk.cli import words

DATA = load("networks")


def leaky(kind, depth, slope, **more):
    return kind(depth, activation="leaky_relu", slope=slope, **more)


@pytest.mark.parametrize("case", DATA["coefficients"], ids=case_name)
def test_reference_coefficients(case):
    assert_known_coefficients(case, composed_to=2e6 / kernel_of(case).depth)


@pytest.mark.parametrize("case", DATA["eigenvalues"], ids=case_name)
def test_reference_eigenvalues(case):
    assert_known_eigenvalues(case)


@pytest.mark.parametrize("case", DATA["gram"], ids=case_name)
def test_reference_gram_matrices(case):
    assert_known_entries(case, np.array(DATA["rows"]), diagonal_bound=1e-13)
    exact = reference.gram(kernel_of(case), DATA["rows"], 17)
    assert_entries(np.array(exact, float), case["value"], EPS)


def test_neural_tangents():
    data, tried = load("neural_tangents_general"), 0
    for case in data["cases"]:
        if case["parameters"]["activation"] in ("relu", "leaky_relu", "abs"):
            converted = {"weight_var": case["W_std"] ** 2, "bias_var": case["b_std"] ** 2}
            converted["input_var"] = case["W_std"] ** 2 / len(data["X"][0])
            for kind, theirs in ((NTK, case["ntk"]), (NNGP, case["nngp"])):
                matrix = kind(**case["parameters"] | converted).gram(data["X"])
                assert_relative(matrix, theirs, np.where(np.eye(5), 1e-7, 1e-11))
                tried += 1
    assert tried >= 8


HARD = [
    NTK(0, 2, bias_var=0.5, input_var=3),
    NNGP(0, bias_var=1e-30),
    NTK(1, 1e-20, bias_var=1e-30, input_var=1e12),
    NTK(1, 1e100, weight_var=1e-12, residual=True),
    NNGP(1, activation="abs", bias_var=1e-20),
    NTK(3, 1e-170, activation="abs"),
    NTK(4, 3, activation="abs", weight_var=1e12, bias_var=1e-25),
    NTK(30, 0.5, activation="abs", weight_var=0.7),
    NNGP(2, weight_var=1e-12, bias_var=2e-6),  # whose two cuts nearly cancel
    NTK(3, weight_var=1e-12, bias_var=1e12, input_var=1e-12),
    NTK(30, 2, weight_var=1e12, bias_var=1),  # past float64
    NTK(30, weight_var=1e-12),  # below it
    NTK(4, activation="abs", weight_var=50, residual=True),
    leaky(NTK, 3, -0.9),
    leaky(NNGP, 3, 0.8, bias_var=0.003),
    leaky(NTK, 2, 0.999999, bias_var=0.1),
]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", HARD, ids=str)
def test_hard_networks_against_mpmath(kernel):
    seam = kernel._expansion.source.seam
    n = sorted(
        {0, 1, 2, 3, 40, 41, seam - 2, seam - 1, seam, seam + 1, 10**9, 10**9 + 1, 10**15 - 1}
    )
    exact = reference.taylor(kernel, 41, 17)
    exact = [exact[k] for k in n[:6]] + reference.coefficient(kernel, n[6:], 17)
    assert_logs(kernel.coefficient(n, log=True), exact, coefficient_bound(kernel, n))
    assert_logs(kernel.eigenvalues(5, 7, log=True), reference.eigenvalues(kernel, 5, 7, 14), 1e-11)


@pytest.mark.parametrize("kernel", HARD, ids=str)
def test_the_two_methods_agree_in_both_parities(kernel):
    n = np.arange(20_001)
    table, composed = (kernel.taylor(n[-1], method, log=True) for method in ("auto", "series"))
    assert (np.isneginf(table) == np.isneginf(composed)).all()
    live = ~np.isneginf(table)
    allowed = np.maximum(
        coefficient_bound(kernel, n, "series")[live], 4 * np.spacing(abs(table[live]))
    )
    assert (abs(table[live] - composed[live]) <= allowed).all()


@pytest.mark.parametrize("kernel", [*HARD[:10], *HARD[11:], leaky(NTK, 5, -1 + 1e-9)], ids=str)
@pytest.mark.parametrize("unit", [False, True])
def test_gram_matrices_of_hard_rows(kernel, unit):
    x, y = np.random.default_rng(0).standard_normal((2, 4))
    points = np.array([x, x, x + 1e-9 * y, -x, 1e-7 * y - x, x * (1 + 1e-9), y, 1e-8 * y, 1e5 * x])
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    in_range = kernel if kernel.trace(log=True) > -700 else kernel.normalized()
    assert_against_mpmath(in_range, points / norms if unit else np.vstack([points, 0 * x]))
    u = np.array([-1, -1 + EPS, -0.3, 0, 0.7, 1 - EPS, 1])
    big, model = reference.tools.context(60), reference.functions.model_of(kernel)
    exact = [float(model.value(big, 1 - big.mpf(cosine))) for cosine in u.tolist()]
    assert abs(kernel(u) - exact).max() <= 8 * EPS * kernel(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel", [NTK(3000, bias_var=3e-4), NTK(3000, 1, weight_var=1e-3, residual=True)], ids=str
)
def test_deep_gram_matrices(kernel):
    x = np.random.default_rng(0).standard_normal(3) / 2
    assert_against_mpmath(kernel, np.array([x, x * (1 + 1e-15), -x, 0 * x]))


@pytest.mark.parametrize("bias_var", [1e-5, 0.3])
def test_a_hundred_thousand_layers_on_the_diagonal(bias_var):
    """At the critical weight_var, layer k adds ‖x‖² + (k + 1)·bias_var."""
    lengths, layers = np.array([0.7, 1.3]), 10**5 + 1
    exact = layers * lengths**2 + bias_var * layers * (layers + 1) / 2
    assert_relative(NTK(10**5, bias_var=bias_var).gram(np.diag(lengths)).diagonal(), exact, 1e-13)


def test_true_zeros_stay_exact():
    for kernel in (NTK(3, activation="abs"), leaky(NNGP, 50, -1, weight_var=3)):
        for method in ("auto", "series"):
            table = kernel.taylor(9000, method)
            assert not table[1::2].any()
            assert table[::2].all()
        assert np.isneginf(kernel.eigenvalues(4, 400, log=True)).tolist() == [
            k % 2 for k in range(401)
        ]
        assert kernel.asymptotics().odd == 0
    assert not leaky(NTK, 1, 0.3, residual=True).taylor(3000)[3::2].any()


def test_a_moved_seam_keeps_the_bits_of_each_order():
    kernel = leaky(NTK, 2, -0.95)
    table, seam = copy.copy(kernel).taylor(10**5), kernel._expansion.source.seam
    assert seam > 20_000
    for n in (100, 511, 512, 1500, 8191, 8192, seam - 1, seam):
        assert copy.copy(kernel).coefficient(n) == table[n]
        assert (kernel.taylor(n) == table[: n + 1]).all()


@pytest.mark.slow
def test_eigenvalues_do_not_inherit_the_errors_of_a_long_head():
    """On the circle they are Fourier coefficients, and the integrand is smooth in the angle."""
    kernel, big = leaky(NTK, 2, 0.985), reference.tools.context(40)
    model, edges = reference.functions.model_of(kernel), big.linspace(0, big.pi, 126)

    def integrand(angle):
        return model.value(big, 1 - big.cos(angle)) * big.cos(497 * angle) / big.pi

    exact = big.quad(integrand, edges, method="gauss-legendre", maxdegree=4)
    assert_logs(kernel.eigenvalues(2, 497, log=True)[-1:], [str(exact)], 1e-11)


@pytest.mark.slow
def test_a_seam_past_a_million_refuses_only_what_needs_it():
    kernel = NTK(2, weight_var=1e-6, residual=True)
    n = [0, 1, 2, 3, 2000, 2001]
    assert_relative(
        kernel.coefficient(n), reference.coefficient(kernel, n, 17), coefficient_bound(kernel, n)
    )
    assert_logs(
        kernel.eigenvalues(100, 5, log=True), reference.eigenvalues(kernel, 100, 5, 14), 1e-11
    )
    assert_relative(
        kernel.asymptotics().even, reference.coefficient(kernel, 10**15) * 1e15**1.5, 1e-6
    )
    with pytest.raises(ValueError, match=r"to 1e6, not 1000001; .* nearly linear"):
        kernel.coefficient(10**6 + 1)
    assert_logs(kernel.eigenvalues(2, 2, log=True), reference.eigenvalues(kernel, 2, 2, 14), 1e-11)
    with pytest.raises(ValueError, match=r"degree.* dim = 2.* nearly linear"):
        kernel.eigenvalues(2, 10**5)
    assert compare(kernel, Laplace()).relation == "equal"


def test_comparisons_and_laws():
    kernel, n = NTK(3, weight_var=1.5, bias_var=1e-3), np.array([10**15, 10**15 - 1])
    law = kernel.asymptotics()
    assert law.even == law.odd
    assert_relative(kernel.coefficient(n) * n**1.5, [law.even, law.odd], 1e-11)
    even = NTK(2, activation="abs")
    assert compare(even, Laplace()).relation == "smaller"
    for other in (kernel, NTK(2, activation="abs", bias_var=1e-4), leaky(NTK, 3, 0.9)):
        result, ratios = compare(Laplace(), other), Laplace().taylor(10**6) / other.taylor(10**6)
        assert result.relation == "equal"
        assert ratios.max() * (1 - 1e-10) <= result.a_in_b <= ratios.max() * 1.01
    chaotic = NTK(2000, weight_var=4).asymptotics()
    assert_relative(float(mpmath.ldexp(chaotic.even, -2000)), NTK(2000).asymptotics().even, 1e-13)


def test_names_and_defaults():
    assert NTK(3, activation="ReLU", weight_var=2, bias_var=0, input_var=1) == NTK(3)
    assert (str(NTK(3, weight_var=2)), repr(NTK(3))) == (
        "ntk:depth=3,beta=0",
        "NTK(depth=3, beta=0.0)",
    )
    kernel = NNGP(2, activation="leaky_relu", residual=True)
    assert (kernel.slope, kernel.weight_var) == (0.01, pytest.approx(2 / 1.0001, rel=EPS, abs=0))
    assert str(kernel) == "nngp:depth=2,activation=leaky_relu,residual=true"
    assert words.kernel("NNGP:depth=2, Activation=Leaky-ReLU, residual=1") == kernel
    for kernel in HARD:
        assert words.kernel(str(kernel))._in_floats() == kernel
        assert pickle.loads(pickle.dumps(kernel)) == kernel


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slope": 0.1}, "slope needs activation='leaky_relu'"),
        ({"activation": "leaky_relu", "slope": 1}, "slope must be .* not including 1"),
        ({"activation": "swish"}, "activation must be 'relu' or 'leaky_relu' or 'abs'"),
        ({"weight_var": 0}, "weight_var must be .* 1e-12 to 1e12"),
        ({"input_var": 1e13}, "input_var"),
        ({"bias_var": 1e-31}, "bias_var must be 0 or"),
        ({"bias_var": math.nan}, "bias_var"),
        ({"residual": "maybe"}, "residual must be True or False"),
        ({"W_std": 1.5}, r"weight_var=W_std\*\*2, bias_var=b_std\*\*2, input_var=W_std\*\*2/d"),
        ({"b_std": 0.1}, r"bias_var=b_std\*\*2"),
    ],
    ids=str,
)
def test_refusals(options, message, capsys):
    for make in (NTK, NNGP, lambda *a, **k: fastntk.sklearn.NTK(*a, **k).kernel):
        with pytest.raises((ValueError, TypeError), match=message):
            make(2, **options)
    word = ",".join(f"{name}={value}" for name, value in {"depth": 2, **options}.items())
    assert cli.main(["table", f"ntk:{word}", "--order", "3"]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_what_overflows_is_refused():
    kernel = NTK(2000, weight_var=4)
    for call in (
        lambda: kernel.taylor(200),
        lambda: kernel.taylor(5, "series"),
        lambda: kernel.coefficient(10**9),
        lambda: kernel.eigenvalues(3, 3),
        lambda: kernel(0.5),
    ):
        with pytest.raises(ValueError, match=r"overflow.*log=True.*smaller weight_var"):
            call()
    for call in (kernel.gram, kernel.diag):
        with pytest.raises(ValueError, match=r"overflows at row 1.*smaller weight_var"):
            call([[1e-200], [1.0]])
    assert_relative(kernel.gram([[2.0**-1000]]), [[2001]], 1e-14)
    shifted = NTK(2000).taylor(300, log=True) + 2000 * math.log(2)
    np.testing.assert_allclose(kernel.taylor(300, log=True), shifted, rtol=4 * EPS)


def empirical_tangent_kernel(kernel, points, width, rng):
    """Sum ∂f(x)·∂f(y) over the weights and biases of a finite network, by backpropagation.

    The output is one unit of the last layer, so the first layer is as wide as the others.
    """
    slope, bias = kernel.slope or 0.0, kernel.bias_var + kernel.beta**2

    def dense(inputs):
        weights = rng.standard_normal((inputs.shape[1], width))
        return weights, inputs @ weights + math.sqrt(kernel.bias_var) * rng.standard_normal(width)

    inputs, steps = [math.sqrt(kernel.input_var) * points], []
    _, hidden = dense(inputs[0])
    for _ in range(kernel.depth):
        slopes = math.sqrt(kernel.weight_var / width) * np.where(hidden > 0, 1, slope)
        inputs.append(slopes * hidden)
        weights, branch = dense(inputs[-1])
        hidden = branch + kernel.residual * hidden
        steps.append((weights, slopes))
    backward, total = np.eye(1, width).repeat(len(points), axis=0), 0
    for layer in range(kernel.depth, -1, -1):
        total += (backward @ backward.T) * (inputs[layer] @ inputs[layer].T + bias)
        if layer:
            weights, slopes = steps[layer - 1]
            backward = backward @ weights.T * slopes + kernel.residual * backward
    return total


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [NTK(3, 0.8), leaky(NTK, 2, 0.2, weight_var=1.3, bias_var=0.4, input_var=0.6, residual=True)],
    ids=str,
)
def test_wide_networks_approach_the_kernel(kernel):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((6, 4)) / 2
    limit, errors = kernel.gram(points), []
    for width in (16, 128, 1024):
        draws = np.array([empirical_tangent_kernel(kernel, points, width, rng) for _ in range(40)])
        errors.append(np.sqrt(np.mean((draws - limit) ** 2)))
    assert errors[2] < errors[1] / 2 < errors[0] / 4
    assert abs(draws.mean(axis=0) / limit - 1).max() < 0.04
