"""Write tests/data/neural_tangents_recipes.json: its output for each recipe in docs/kernels.md.

    pip install neural-tangents==0.6.5 jax==0.4.30 jaxlib==0.4.30 "numpy<2"
    python tools/make_neural_tangents_recipes.py

The file has the networks in the terms of neural-tangents; tools/recipes.py converts them.
"""

import json
from pathlib import Path

import jax
import neural_tangents as nt
import numpy as np
from neural_tangents import stax

jax.config.update("jax_enable_x64", True)

OUTPUT = Path(__file__).resolve().parent.parent / "tests" / "data" / "neural_tangents_recipes.json"
X = [[0.25, 0.75, -0.5], [-0.625, 0.5, 0.125], [1.0, -0.25, 0.375]]
UNIT_VARIANCE = [[1, 1, 1], [1, -1, 1], [0.2, 1.4, -1]]  # mean squares of 1
NEW_ROWS = [[0.5, 0.5, 0.5], [-1.0, 0.25, 0.0]]
W_STDS = (1.25, 1.5, 0.75)
LABELS = [[1.0, -0.5], [0.25, 2.0], [-1.5, 0.75]]
# A layer is its name in `stax` and its arguments. These have names in fastntk too.
NAMED = [
    ["Relu"],
    ["Abs"],
    ["Erf"],
    ["Sin"],
    ["Gelu"],
    ["Gelu", True],
    ["LeakyRelu", 0.25],
    ["ABRelu", -0.5, 2.0],
    ["ABRelu", 0.5, 1.25],
    ["RectifiedMonomial", 2],
    ["RectifiedMonomial", 0],
]
# These need an `Activation`.
OWN = [
    ["Sign"],
    ["Cos"],
    ["Exp", 1.5, 0.5],
    ["Gaussian", 1.5, -0.5],
    ["Rbf", 0.75],
    ["Gabor"],
    ["Monomial", 3],
    ["Polynomial", [0.5, -1.0, 0.25]],
    ["Sigmoid_like"],
    ["ElementwiseNumerical"],
    ["Erf", 1.5, 0.5, 0.25],
]


def network(activations, b_stds=(0.5, 0.25, 0.125), **options):
    """Return a network's description. Each `Dense` is its n, W_std and b_std."""
    if options.get("residual"):  # a skip connection needs equal widths
        widths = [8] * (len(activations) + 1)
    else:
        widths = [*[8, 12][: len(activations)], 1]
    dense = list(zip(widths, W_STDS, b_stds, strict=False))
    return {"X": X, "dense": dense, "activations": activations} | options


def networks():
    """Yield a description for each recipe."""
    relus = [["Relu"], ["Relu"]]
    for parameterization in ("ntk", "standard"):
        options = {"parameterization": parameterization}
        for layer in NAMED:
            depth = 1 if layer[0] == "RectifiedMonomial" else 2  # its NaN would spread
            yield network([layer] * depth, **options)
        for b_stds in ([None] * 3, [0] * 3, [0.5, 0, 0.25], [0, 0.5, None], [0, None, 0]):
            yield network(relus, b_stds, **options)
        yield network([["Erf"], ["Erf"]], [0, 0.5, 0], **options)
        yield network(relus, eps=0.125, **options)
        yield network(relus, residual=True, **options)
    for layer in OWN:
        yield network([layer], parameterization="ntk")
    at_unit_variance = {"X": UNIT_VARIANCE, "dense": [[8, 1, None], [1, 1.5, 0.25]]}
    yield network([["Hermite", 3]], parameterization="ntk") | at_unit_variance
    one_point = {"X": [[1.0]], "dense": [[8, 1, None], [1, 1, None]]}
    yield network([["ABRelu", 0, 2]], parameterization="standard") | one_point


def activation(name, *constants):
    if name == "ElementwiseNumerical":
        return stax.ElementwiseNumerical(jax.numpy.tanh, deg=200)
    return getattr(stax, name)(*constants)


def kernel_function(case):
    """Build the network of a description, and return its `kernel_fn`."""
    first, *later = (
        stax.Dense(*dense, parameterization=case["parameterization"]) for dense in case["dense"]
    )
    layers = [first]
    for layer, dense in zip(case["activations"], later, strict=True):
        block = [activation(*layer), dense]
        if "eps" in case:
            block.insert(0, stax.LayerNorm(eps=case["eps"]))
        if case.get("residual"):
            branches = stax.parallel(stax.serial(*block), stax.Identity())
            block = [stax.FanOut(2), branches, stax.FanInSum()]
        layers += block
    _, _, kernel_fn = stax.serial(*layers)
    return kernel_fn


def with_kernels(case):
    """Return a description with its Gram matrices, in which None stands for NaN."""
    has_jump = case["activations"][0] in (["Sign"], ["RectifiedMonomial", 0])
    rows = np.array(case["X"], float)
    matrices = {}
    for get in ["nngp"] if has_jump else ["nngp", "ntk"]:
        matrix = np.array(kernel_function(case)(rows, None, get))
        matrices[get] = np.where(np.isnan(matrix), None, matrix).tolist()
    return case | matrices


def predictions():
    """Return means and covariances of one network, for both meanings of `diag_reg`."""
    case = network([["Erf"], ["Erf"]], parameterization="ntk")
    results = []
    for is_absolute in (False, True):
        options = {"learning_rate": 0.5, "diag_reg": 0.125, "diag_reg_absolute_scale": is_absolute}
        predict = nt.predict.gradient_descent_mse_ensemble(
            kernel_function(case), np.array(X), np.array(LABELS), **options
        )
        for get in ("ntk", "nngp"):
            for t in (3.0, None):
                mean, covariance = predict(t, np.array(NEW_ROWS), get, compute_cov=True)
                outputs = {"mean": mean.tolist(), "covariance": covariance.tolist()}
                results.append(options | {"get": get, "t": t} | outputs)
    return {"network": case, "y": LABELS, "Z": NEW_ROWS, "cases": results}


def main():
    content = {
        "about": f"neural-tangents {nt.__version__} on JAX {jax.__version__}, in float64",
        "networks": [with_kernels(case) for case in networks()],
        "predictions": predictions(),
    }
    OUTPUT.write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
