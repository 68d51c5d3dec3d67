"""Write tests/data/pytorch_recipes.json: real networks, for each recipe in docs/pytorch.md.

    pip install torch
    python tools/make_pytorch_recipes.py

Each result is a mean over random networks, and has its standard error beside it.
"""

import json
from pathlib import Path

import torch
from torch import nn

OUTPUT = Path(__file__).resolve().parent.parent / "tests" / "data" / "pytorch_recipes.json"
FEW_INPUTS = [[0.5, 0.25, -0.75, 0.125], [1.25, -0.5, 0.25, 0.75]]
WIDTHS = [512, 256]
INPUTS = 32  # enough for uniform weights to give Gaussian sums
NETWORKS = 400
TRAINED_NETWORKS = 40
STEPS = 100


def network(inputs, outputs=1, biases=("random",) * 3, layer_norm=False):
    """Return Linear, ReLU, Linear, Tanh, Linear. Each bias is "random", "zero" or "none"."""
    sizes = [inputs, *WIDTHS, outputs]
    layers = []
    for k, activation in enumerate([nn.ReLU(), nn.Tanh(), None]):
        linear = nn.Linear(sizes[k], sizes[k + 1], bias=biases[k] != "none")
        if biases[k] == "zero":
            nn.init.zeros_(linear.bias)
        layers.append(linear)
        if activation is not None:
            if layer_norm:
                layers.append(nn.LayerNorm(sizes[k + 1], elementwise_affine=False))
            layers.append(activation)
    return nn.Sequential(*layers)


def summary(samples):
    """Return the mean of some tensors, and its standard error."""
    samples = torch.stack(samples)
    stderr = samples.std(0) / len(samples) ** 0.5
    return {"mean": samples.mean(0).tolist(), "stderr": stderr.tolist()}


def tangent_kernel(model, rows):
    """Return J·Jᵀ, where J has the gradient by all parameters at each row."""
    gradients = [torch.autograd.grad(model(x).sum(), list(model.parameters())) for x in rows]
    jacobian = torch.stack([torch.cat([part.ravel() for part in parts]) for parts in gradients])
    return jacobian @ jacobian.T


def kernel_case(rows, **options):
    kernels = [tangent_kernel(network(rows.shape[1], **options), rows) for _ in range(NETWORKS)]
    return {"X": rows.tolist()} | options | summary(kernels)


def train(model, rows, labels, start, reduction, lr, steps):
    """Train the model less its output `start`, so that it starts from 0."""
    loss = nn.MSELoss(reduction=reduction)
    optimiser = torch.optim.SGD(model.parameters(), lr=lr)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(model(rows) - start, labels).backward()
        optimiser.step()


def training_case(rows, outputs, reduction, lr):
    """Return the predictions at the training rows, after SGD on random labels."""
    labels = torch.randn(len(rows), outputs).round(decimals=2) / 8
    predictions = []
    for _ in range(TRAINED_NETWORKS):
        model = network(INPUTS, outputs)
        start = model(rows).detach()
        train(model, rows, labels, start, reduction, lr, STEPS)
        predictions.append(model(rows).detach() - start)
    task = {"X": rows.tolist(), "y": labels.tolist(), "reduction": reduction, "lr": lr}
    return task | {"steps": STEPS} | summary(predictions)


def curve_case(dim=8, samples=2000, lr=0.5, steps=10):
    """Return the test error of a linear model, for a linear target of mean square 1 on a sphere."""
    target = torch.eye(1, dim) * dim**0.5
    errors = []
    for _ in range(TRAINED_NETWORKS):
        rows = nn.functional.normalize(torch.randn(samples, dim))
        model = nn.Linear(dim, 1, bias=False)
        nn.init.zeros_(model.weight)
        train(model, rows, rows @ target.T, 0, "mean", lr, steps)
        errors.append((model.weight.detach() - target).square().sum() / dim)
    return {"dim": dim, "samples": samples, "lr": lr, "steps": steps} | summary(errors)


def main():
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    rows = torch.randn(4, INPUTS).round(decimals=2)
    content = {
        "about": f"PyTorch {torch.__version__}, in float64",
        "widths": WIDTHS,
        "kernels": [
            kernel_case(torch.tensor(FEW_INPUTS)),
            kernel_case(rows[:2] / 8, biases=["none", "random", "none"]),
            kernel_case(rows[:2] / 8, biases=["zero", "zero", "zero"]),
            kernel_case(rows[:2] / 8, biases=["zero", "random", "none"]),
            kernel_case(rows[:2], layer_norm=True),
        ],
        "training": [
            training_case(rows, outputs=1, reduction="mean", lr=2e-4),
            training_case(rows, outputs=3, reduction="mean", lr=6e-4),
            training_case(rows, outputs=2, reduction="sum", lr=5e-5),
        ],
        "curve": curve_case(),
    }
    OUTPUT.write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
