"""Each recipe of docs/kernels.md, followed to the letter, against the other library's output."""

import math

import numpy as np
import pytest
from sklearn.gaussian_process import kernels as scikit_learn
from support import ROOT, assert_entries, assert_relative, load

from fastntk import NNGP, NTK, Activation, ExpPower, Matern, fit, training_curve

NEURAL_TANGENTS = load("neural_tangents_recipes")
PYTORCH = load("pytorch_recipes")
NAMES = {"Relu": "relu", "Abs": "abs", "Erf": "erf", "Sin": "sin", "Gelu": "gelu"}
FUNCTIONS = {  # as neural-tangents applies them to a finite network
    "Sign": lambda x, m: m.sign(x),
    "Cos": lambda x, m: m.cos(x),
    "Exp": lambda x, m, a, b: a * m.exp(b * x),
    "Gaussian": lambda x, m, a, b: a * m.exp(b * x * x),
    "Rbf": lambda x, m, gamma: m.sqrt(2) * m.sin(m.sqrt(2 * gamma) * x + m.pi / 4),
    "Gabor": lambda x, m: m.exp(-x * x) * m.sin(x),
    "Hermite": lambda x, m, n: m.hermite(n, x / m.sqrt(2)) / m.sqrt(2**n * m.factorial(n)),
    "Monomial": lambda x, m, n: x**n,
    "Polynomial": lambda x, m, terms: sum(a * x**n for n, a in enumerate(terms)),
    "Sigmoid_like": lambda x, m: (1 + m.erf(x / 2.4020563531719796)) / 2,
    "ElementwiseNumerical": lambda x, m: m.tanh(x),
    "Erf": lambda x, m, a, b, c: a * m.erf(b * x) + c,
    "ABRelu": lambda x, m, a, b: a * min(x, 0) + b * max(x, 0),
}


def converted_activation(name, constants, widths):
    """Return the activation, its slope, and a factor for the next weight_var and these widths."""
    if name == "Gelu" or (name in NAMES and not constants):
        return NAMES[name], None, 1
    if name == "RectifiedMonomial":
        return {0: "step", 2: "relu2"}[constants[0]], None, 1
    if name == "LeakyRelu":
        return "leaky_relu", constants[0], 1
    if name == "ABRelu" and all(n * constants[1] ** 2 % 1 == 0 for n in widths):
        a, b = constants
        return "leaky_relu", a / b, b**2
    kinks = [0] if name in ("Sign", "ABRelu") else []
    return Activation(lambda x, m: FUNCTIONS[name](x, m, *constants), kinks), None, 1


def converted(case, get):
    is_standard = case["parameterization"] == "standard"
    widths, w_stds, b_stds = zip(*case["dense"], strict=True)
    name, *constants = case["activations"][0]  # all layers have the same
    hidden = widths[:-1] if is_standard else []
    activation, slope, factor = converted_activation(name, constants, hidden)
    keywords = {
        "activation": activation,
        "slope": slope,
        "input_var": w_stds[0] ** 2 / len(case["X"][0]),
        "weight_var": [factor * w_std**2 for w_std in w_stds[1:]],
        "bias_var": [(b_std or 0) ** 2 for b_std in b_stds],
        "residual": case.get("residual", False),
    }
    if "eps" in case:
        keywords |= {"layer_norm": True, "norm_eps": case["eps"]}
    if get == "nngp":
        return NNGP(len(widths) - 1, **keywords)
    if is_standard:
        keywords |= {"parameterization": "standard", "width": [factor * n for n in hidden]}
        if all(b_std == 0 for b_std in b_stds):
            keywords["beta"] = 1
        else:
            keywords["bias_var"] = [1e-30 if b_std == 0 else (b_std or 0) ** 2 for b_std in b_stds]
    return NTK(len(widths) - 1, **keywords)


def name_of(case):
    b_stds = [b_std for *_, b_std in case["dense"]]
    options = sorted(case.keys() & {"eps", "residual"})
    return "-".join(map(str, [*case["activations"][0], case["parameterization"], b_stds, *options]))


@pytest.mark.slow
@pytest.mark.parametrize("case", NEURAL_TANGENTS["networks"], ids=name_of)
def test_the_layers_of_neural_tangents(case):
    """On the diagonal it keeps half of its digits, and for `RectifiedMonomial` it has NaN."""
    is_diagonal = np.eye(len(case["X"]), dtype=bool)
    for get in case.keys() & {"nngp", "ntk"}:
        matrix = converted(case, get).gram(case["X"])
        theirs = np.array(case[get], float)
        assert_entries(matrix, np.where(is_diagonal, matrix, theirs), 1e-12)
        if case["activations"][0][0] != "RectifiedMonomial":
            assert_relative(matrix.diagonal(), theirs.diagonal(), 1e-7)


@pytest.mark.parametrize("case", NEURAL_TANGENTS["predictions"]["cases"])
def test_the_predictions_of_neural_tangents(case):
    given = NEURAL_TANGENTS["predictions"]
    rows = given["network"]["X"]
    kernel = converted(given["network"], case["get"])
    ridge = case["diag_reg"] * (1 if case["diag_reg_absolute_scale"] else kernel.diag(rows).mean())
    outputs = len(given["y"][0])
    time = math.inf if case["t"] is None else case["learning_rate"] * case["t"] / outputs
    prior = kernel.nngp() if case["get"] == "ntk" else None
    model = fit(kernel, rows, given["y"], ridge)
    np.testing.assert_allclose(model.predict(given["Z"], time), case["mean"], rtol=1e-11)
    covariance = model.covariance(given["Z"], time, prior)
    np.testing.assert_allclose(covariance, case["covariance"], rtol=1e-11)


def test_a_random_bias_is_not_beta():
    assert NTK(2, bias_var=1)(1.0) - NTK(2, beta=1)(1.0) == NTK(2, beta=1)(1.0) / 2


def test_the_length_scales_of_scikit_learn():
    rows = NEURAL_TANGENTS["networks"][0]["X"]
    assert_entries(ExpPower(2, 2 * 0.75**2).gram(rows), scikit_learn.RBF(0.75)(rows))
    assert_entries(Matern(1.25, 0.75).gram(rows), scikit_learn.Matern(0.75, nu=1.25)(rows))


def kernel_of_module(case):
    d = len(case["X"][0])
    widths = PYTORCH["widths"]
    biases = case.get("biases", ["random"] * 3)
    all_zero = set(biases) == {"zero"}
    bias_var = [
        {"random": 1 / (3 * m), "none": 0, "zero": 0 if all_zero else 1e-30}[bias]
        for m, bias in zip((d, *widths), biases, strict=True)
    ]
    return NTK(
        len(widths),
        beta=int(all_zero),
        activation=["relu", "tanh"],
        parameterization="standard",
        width=widths,
        weight_var=1 / 3,
        input_var=1 / (3 * d),
        bias_var=bias_var,
        layer_norm=case.get("layer_norm", False),
    )


def is_within_scatter(values, case):
    """Allow four standard errors, and 1% for the finite width."""
    mean = np.array(case["mean"])
    return (abs(values - mean) <= 4 * np.array(case["stderr"]) + 0.01 * abs(mean)).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", PYTORCH["kernels"])
def test_the_kernels_of_pytorch(case):
    assert is_within_scatter(kernel_of_module(case).gram(case["X"]), case)


def test_the_manual_quotes_those_networks():
    first = PYTORCH["kernels"][0]
    means, errors = (np.array(first[name])[np.triu_indices(2)] for name in ("mean", "stderr"))
    quoted = "are {:.2f}, {:.2f} and {:.2f}, with standard errors of {:.2f}, {:.2f} and {:.2f}"
    assert quoted.format(*means, *errors) in (ROOT / "docs" / "kernels.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("case", PYTORCH["training"])
def test_the_time_of_pytorch(case):
    samples, outputs = np.shape(case["y"])
    factor = {"mean": 2 / outputs, "sum": 2 * samples}[case["reduction"]]
    time = factor * case["lr"] * case["steps"]
    model = fit(kernel_of_module(case), case["X"], case["y"])
    assert is_within_scatter(model.predict(case["X"], time), case)
    assert not is_within_scatter(model.predict(case["X"], time / 2), case)


def test_the_learning_rate_of_pytorch():
    case = PYTORCH["curve"]
    task = NTK(0), case["dim"], case["samples"], case["steps"], {1: 1}
    assert is_within_scatter(training_curve(*task, learning_rate=2 * case["lr"]).error, case)
    assert not is_within_scatter(training_curve(*task, learning_rate=case["lr"]).error, case)
