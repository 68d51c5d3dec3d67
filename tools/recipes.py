"""The recipes of docs/kernels.md, followed to the letter: other libraries' networks as kernels.

A `case` is a record of tests/data/neural_tangents_recipes.json or pytorch_recipes.json, which
describes a network in that library's own terms. The tests and `check_data.py` both convert it here.
"""

import math
from typing import NamedTuple

from fastntk import NNGP, NTK, Activation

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
FAINTEST_BIAS = 1e-30  # stands for a bias that starts at 0 and is trained


class Conversion(NamedTuple):
    activation: str | Activation
    slope: float | None = None
    gain: float = 1  # a factor for the next weight_var, and for the widths


def _convert_activation(name, constants, widths):
    if name == "Gelu" or (name in NAMES and not constants):
        return Conversion(NAMES[name])
    if name == "RectifiedMonomial":
        return Conversion({0: "step", 2: "relu2"}[constants[0]])
    if name == "LeakyRelu":
        return Conversion("leaky_relu", slope=constants[0])
    if name == "ABRelu":
        left, right = constants
        if all(width * right**2 % 1 == 0 for width in widths):  # a width must stay whole
            return Conversion("leaky_relu", slope=left / right, gain=right**2)
    kinks = [0] if name in ("Sign", "ABRelu") else []
    return Conversion(Activation(lambda x, m: FUNCTIONS[name](x, m, *constants), kinks))


def from_neural_tangents(case, get):
    """Return the kernel that neural-tangents gives for `get`, which is "ntk" or "nngp"."""
    widths, w_stds, b_stds = zip(*case["dense"], strict=True)
    depth = len(widths) - 1
    is_standard = case["parameterization"] == "standard"
    hidden_widths = widths[:-1] if is_standard else []
    name, *constants = case["activations"][0]  # all layers have the same
    activation, slope, gain = _convert_activation(name, constants, hidden_widths)
    keywords = {
        "activation": activation,
        "slope": slope,
        "input_var": w_stds[0] ** 2 / len(case["X"][0]),
        "weight_var": [gain * w_std**2 for w_std in w_stds[1:]],
        "bias_var": [(b_std or 0) ** 2 for b_std in b_stds],
        "residual": case.get("residual", False),
    }
    if "eps" in case:
        keywords |= {"layer_norm": True, "norm_eps": case["eps"]}
    if get == "nngp":
        return NNGP(depth, **keywords)
    if is_standard:
        keywords["parameterization"] = "standard"
        keywords["width"] = [gain * width for width in hidden_widths]
        if all(b_std == 0 for b_std in b_stds):
            keywords["beta"] = 1
        else:
            keywords["bias_var"] = [
                FAINTEST_BIAS if b_std == 0 else (b_std or 0) ** 2 for b_std in b_stds
            ]
    return NTK(depth, **keywords)


def ridge_of_neural_tangents(case, mean_diagonal):
    """Return the ridge that `diag_reg` stands for, given the mean of K(x, x) in training."""
    if case["diag_reg_absolute_scale"]:
        return case["diag_reg"]
    return case["diag_reg"] * mean_diagonal


def time_of_neural_tangents(case, outputs):
    """Return the time that `t` stands for, with so many outputs."""
    if case["t"] is None:
        return math.inf
    return case["learning_rate"] * case["t"] / outputs


def from_pytorch(case, widths):
    """Return the NTK of Linear, ReLU, Linear, Tanh and Linear, as PyTorch initialises them."""
    dim = len(case["X"][0])
    biases = case.get("biases", ["random"] * 3)
    all_zero = set(biases) == {"zero"}
    bias_var = [
        {"random": 1 / (3 * fan_in), "none": 0, "zero": 0 if all_zero else FAINTEST_BIAS}[bias]
        for fan_in, bias in zip((dim, *widths), biases, strict=True)
    ]
    return NTK(
        len(widths),
        beta=int(all_zero),
        activation=["relu", "tanh"],
        parameterization="standard",
        width=widths,
        weight_var=1 / 3,
        input_var=1 / (3 * dim),
        bias_var=bias_var,
        layer_norm=case.get("layer_norm", False),
    )


def time_of_pytorch(case):
    """Return the time that the steps of SGD on `MSELoss` add up to."""
    samples = len(case["y"])
    outputs = len(case["y"][0])
    factor = {"mean": 2 / outputs, "sum": 2 * samples}[case["reduction"]]
    return factor * case["lr"] * case["steps"]
