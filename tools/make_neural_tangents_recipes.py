"""Write tests/data/neural_tangents_recipes.json: its output for each recipe in docs/kernels.md.

    pip install neural-tangents==0.6.5 jax==0.4.30 jaxlib==0.4.30 "numpy<2"
    python tools/make_neural_tangents_recipes.py

The file has the networks in the terms of neural-tangents; tests/test_recipes.py converts them.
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
NEW = [[0.5, 0.5, 0.5], [-1.0, 0.25, 0.0]]
LABELS = [[1.0, -0.5], [0.25, 2.0], [-1.5, 0.75]]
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
    widths = [8, 8 if options.get("residual") else 12, 8][: len(activations)]
    last = 8 if options.get("residual") else 1
    dense = list(zip([*widths, last], (1.25, 1.5, 0.75), b_stds, strict=False))
    return {"X": X, "dense": dense, "activations": activations} | options


def networks():
    relus = [["Relu"], ["Relu"]]
    for parameterization in ("ntk", "standard"):
        chosen = {"parameterization": parameterization}
        for layer in NAMED:
            yield network([layer] if layer[0] == "RectifiedMonomial" else [layer, layer], **chosen)
        for b_stds in ([None] * 3, [0] * 3, [0.5, 0, 0.25], [0, 0.5, None], [0, None, 0]):
            yield network(relus, b_stds, **chosen)
        yield network([["Erf"], ["Erf"]], [0, 0.5, 0], **chosen)
        yield network(relus, eps=0.125, **chosen)
        yield network(relus, residual=True, **chosen)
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
    first, *later = (
        stax.Dense(*dense, parameterization=case["parameterization"]) for dense in case["dense"]
    )
    layers = [first]
    for named, dense in zip(case["activations"], later, strict=True):
        block = [stax.LayerNorm(eps=case["eps"])] if "eps" in case else []
        block += [activation(*named), dense]
        if case.get("residual"):
            branches = stax.parallel(stax.serial(*block), stax.Identity())
            block = [stax.FanOut(2), branches, stax.FanInSum()]
        layers += block
    return stax.serial(*layers)[2]


def with_kernels(case):
    jumps = case["activations"][0] in (["Sign"], ["RectifiedMonomial", 0])
    rows = np.array(case["X"], float)
    kinds = ["nngp"] if jumps else ["nngp", "ntk"]
    matrices = {get: np.array(kernel_function(case)(rows, None, get)) for get in kinds}
    return case | {get: np.where(np.isnan(x), None, x).tolist() for get, x in matrices.items()}


def predictions():
    case = network([["Erf"], ["Erf"]], parameterization="ntk")
    results = []
    for is_absolute in (False, True):
        options = {"learning_rate": 0.5, "diag_reg": 0.125, "diag_reg_absolute_scale": is_absolute}
        predict = nt.predict.gradient_descent_mse_ensemble(
            kernel_function(case), np.array(X), np.array(LABELS), **options
        )
        for get in ("ntk", "nngp"):
            for t in (3.0, None):
                mean, covariance = predict(t, np.array(NEW), get, compute_cov=True)
                outputs = {"mean": mean.tolist(), "covariance": covariance.tolist()}
                results.append(options | {"get": get, "t": t} | outputs)
    return {"network": case, "y": LABELS, "Z": NEW, "cases": results}


if __name__ == "__main__":
    about = f"neural-tangents {nt.__version__} on JAX {jax.__version__}, in float64"
    content = {"networks": list(map(with_kernels, networks())), "predictions": predictions()}
    OUTPUT.write_text(json.dumps({"about": about} | content) + "\n")
