"""Models, in scikit-learn and in PyTorch"""

import math

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

import fastntk
from fastntk import NTK, fit

RIDGES = np.geomspace(1e-4, 1e3, 20)


def task(count, width):
    random = np.random.default_rng(0)
    x = random.standard_normal((count, width))
    return x, np.sin(x[:, 0]) + 0.3 * random.standard_normal(count)


@pytest.mark.parametrize("count", [300, 4000])
def test_choosing_the_ridge(race, count):
    x, y = task(count, 64)
    kernel = NTK(3, 0.1)

    def search():
        """Five folds, on a matrix that is computed once, which is the search's quickest form."""
        ridge = KernelRidge(kernel="precomputed")
        GridSearchCV(ridge, {"alpha": RIDGES}).fit(kernel.gram(x), y)

    timed = race.best if count < 1000 else race.once
    ours = race.best(lambda: fit(kernel, x, y, RIDGES).weights)
    singly = timed(lambda: [fit(kernel, x, y, ridge).loo_error for ridge in RIDGES], "singly")
    job = f"twenty ridges on {count:,} rows"
    race.faster(f"{job}, against a fit and its `loo_error` for each", ours, singly)
    race.faster(f"{job}, against `GridSearchCV` over `KernelRidge`", ours, timed(search, "peer"))


def test_the_variance(race):
    x, y = task(2000, 16)
    z, _ = task(100_000, 16)
    model = fit(NTK(3, 0.1), x, y, 0.1)
    process = GaussianProcessRegressor(fastntk.sklearn.NTK(3, 0.1), alpha=0.1, optimizer=None)
    process.fit(x, y)
    race.faster(
        "mean and `variance` at 100,000 rows after 2,000, against `GaussianProcessRegressor`",
        lambda: (model.predict(z), model.variance(z)),
        lambda: process.predict(z, return_std=True),
    )
    setup = (
        "z = numpy.random.default_rng(0).standard_normal((100_000, 16))\n"
        "model = fastntk.fit(fastntk.NTK(3, 0.1), z[:2000], z[:2000, 0], 0.1)\n"
        "model.variance(z[:1])"
    )
    idle, peak = race.peak(setup, "model.variance(z)")
    race.record(
        "its memory, where the 100,000 × 2,000 matrix takes 1,600 MB", (peak - idle) / 1e6, " MB"
    )


def plain_ntk(x, activation, depth, bias_var):
    """The recursion as people write it. The clamp keeps the diagonal's gradient finite."""
    covariance = tangent = x @ x.T + bias_var
    for _ in range(depth):
        variances = covariance.diagonal()
        if activation == "relu":
            size = torch.outer(variances.sqrt(), variances.sqrt())
            cosine = (covariance / size).clamp(-1 + 1e-7, 1 - 1e-7)
            slope = 1 - torch.acos(cosine) / math.pi
            covariance = size * (cosine * slope + torch.sqrt(1 - cosine**2) / math.pi) + bias_var
        else:
            over_root = (variances + 0.5).rsqrt()
            over_size = torch.outer(over_root, over_root)
            sine = covariance * over_size
            slope = 4 / math.pi * over_size * torch.rsqrt(1 - sine**2)
            covariance = 4 / math.pi * torch.asin(sine) + bias_var
        tangent = covariance + slope * tangent
    return tangent


@pytest.mark.parametrize(
    ("count", "activation", "bias_var", "dtype"),
    [
        (1000, "relu", 0, torch.float64),
        (1000, "relu", 0.1, torch.float64),
        (1000, "relu", 0, torch.float32),
        (1000, "erf", 0.1, torch.float64),
        (100, "relu", 0, torch.float64),
        (4000, "relu", 0.1, torch.float32),
    ],
)
def test_gradients(race, count, activation, bias_var, dtype):
    x = torch.tensor(task(count, 64)[0] / 8, dtype=dtype, requires_grad=True)
    weights = torch.randn(count, count, dtype=dtype)
    kernel = NTK(3, activation=activation, weight_var=2, bias_var=bias_var)

    def ours():
        return torch.autograd.grad(fastntk.torch.gram(kernel, x), x, weights)[0]

    def peer():
        return torch.autograd.grad(plain_ntk(x, activation, 3, bias_var), x, weights)[0]

    assert (ours() - peer()).norm() < 1e-2 * ours().norm()
    precision = str(dtype).removeprefix("torch.")
    job = f"{count:,} × 64 in {precision}, depth 3, {activation}, `bias_var={bias_var}`"
    race.faster(f"`torch.gram` forward and backward, {job}, against autograd", ours, peer)
