"""The conventions against finite networks, with their exact Jacobians."""

import numpy as np
import pytest

from fastntk import NTK

WIDTH, NETWORKS = 1000, 48
POINTS = np.array([[0.6, -0.8, 0.0], [1.0, 0.5, -1.0], [-0.2, 0.1, 0.4]])
FUNCTIONS = {
    "relu": lambda h: (np.maximum(h, 0), h > 0),
    "tanh": lambda h: (np.tanh(h), 1 - np.tanh(h) ** 2),
    "elu": lambda h: (np.where(h > 0, h, np.expm1(h)), np.where(h > 0, 1, np.exp(h))),
}


def empirical(kernel, draws):
    """Return one network's covariance of its last layer, and its tangent kernel of one unit."""
    depth, is_standard = kernel.depth, kernel.parameterization == "standard"
    names, weights = (np.broadcast_to(x, depth) for x in (kernel.activation, kernel.weight_var))
    biases, widths = (
        np.broadcast_to(kernel.bias_var, depth + 1),
        np.broadcast_to(kernel.width or WIDTH, depth),
    )
    scales, x, passed = np.sqrt([kernel.input_var, *weights / widths]), POINTS, []
    skipped = 0
    for k, width in enumerate([*widths, WIDTH]):
        matrix = scales[k] * draws.standard_normal((x.shape[1], width))
        h = x @ matrix + np.sqrt(biases[k]) * draws.standard_normal(width) + skipped
        skipped = h if kernel.residual else 0
        passed.append([x, matrix])
        if k < depth:
            size = np.sqrt(h.var(axis=1, keepdims=True) + kernel.norm_eps)
            h = (h - h.mean(axis=1, keepdims=True)) / size if kernel.layer_norm else h
            x, slopes = FUNCTIONS[names[k]](h)
            passed[k] += [slopes, h, size]
    tangent, back = 0, np.tile(np.eye(1, WIDTH), (len(POINTS), 1))
    for k in range(depth, -1, -1):
        x, matrix = passed[k][:2]
        own = x @ x.T + (biases[k] > 0) if is_standard else scales[k] ** 2 * x @ x.T + biases[k]
        tangent += (back @ back.T) * (own + kernel.beta**2)
        if k:
            slopes, normal, size = passed[k - 1][2:]
            around = back if kernel.residual else 0
            back = back @ matrix.T * slopes
            if kernel.layer_norm:
                along = normal * (back * normal).mean(axis=1, keepdims=True)
                back = (back - back.mean(axis=1, keepdims=True) - along) / size
            back = back + around
    return h @ h.T / WIDTH, tangent


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(2, 0.5, weight_var=[3, 0.5], bias_var=[0.5, 0, 0.2], input_var=2),
        NTK(
            2,
            weight_var=1 / 3,
            bias_var=[0.1, 1e-3, 0],
            input_var=0.1,
            parameterization="standard",
            width=[WIDTH, 600],
        ),
        NTK(2, 0.5, activation="tanh", bias_var=0.2, input_var=3, layer_norm=True, norm_eps=0.5),
        NTK(
            2,
            activation="elu",
            bias_var=0.1,
            layer_norm=True,
            parameterization="standard",
            width=WIDTH,
        ),
        NTK(3, 0.5, bias_var=0.2, input_var=5, layer_norm=True, residual=True),
        NTK(3, activation=["relu", "tanh", "elu"], weight_var=[2, 4, 1], bias_var=0.1),
    ],
    ids=str,
)
def test_a_wide_network_has_the_kernel(kernel):
    draws = np.random.default_rng(0)
    found = np.mean([empirical(kernel, draws) for _ in range(NETWORKS)], axis=0)
    for matrix, limit in zip(found, (kernel.nngp(), kernel), strict=True):
        exact = limit.gram(POINTS)
        sizes = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
        assert (abs(matrix - exact) / sizes).max() < 0.06  # three times the noise of such a mean
