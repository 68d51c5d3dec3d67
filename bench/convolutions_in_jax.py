"""The peer for convolutional kernels: the plain recursion under `jax.jit`, in float64.

It is written for speed. A filter is a sum of shifted slices along each axis in turn, each image's
variances are computed once, and only the lower half of the matrix is.
"""

import functools

import numpy as np
from peers import jax, jnp

from fastntk.layers import AvgPool, Conv, Dense, Flatten, GlobalAvgPool, Relu


def _window_sums(array, axes, layer):
    """Sum over a filter's taps, where all these axes move together."""
    length = array.shape[axes[0]]
    size, stride = layer.size, layer.stride or layer.size
    if length == 1:  # the height of a sequence
        return array, 1
    if layer.padding == "same":
        total = max((-(-length // stride) - 1) * stride + size - length, 0)
        widths = [(0, 0)] * array.ndim
        for axis in axes:
            widths[axis] = total // 2, total - total // 2
        array = jnp.pad(array, widths)
    reach = (array.shape[axes[0]] - size) // stride * stride + 1

    def tap(k):
        index = [slice(None)] * array.ndim
        for axis in axes:
            index[axis] = slice(k, k + reach, stride)
        return array[tuple(index)]

    return sum(map(tap, range(size))), size


def _filtered(array, groups, layer):
    for axes in groups:
        array, taps = _window_sums(array, axes, layer)
        array = array / taps
    return array


def _moments(layer, p, q, covariance):
    if isinstance(layer, Relu):
        root = jnp.sqrt(jnp.maximum(p * q - covariance**2, 0))
        turned = jnp.pi - jnp.arctan2(root, covariance)
        return (root + turned * covariance) / (2 * jnp.pi), turned / (2 * jnp.pi)
    root = jnp.sqrt((p + 0.5) * (q + 0.5) - covariance**2)
    return 2 / jnp.pi * jnp.arctan2(covariance, root), 2 / jnp.pi / root


def _recursion(layers, x, y, of_x=None, of_y=None):
    """Return T between two images. Without their variances, return those of x, which is y."""
    has_pairs = any(isinstance(layer, AvgPool | GlobalAvgPool) for layer in layers)
    if of_x is None:  # only a pool before an activation needs pairs for the variances
        has_pairs = any(isinstance(layer, AvgPool) for layer in layers)
    sigma = jnp.einsum("ijc,klc->ikjl" if has_pairs else "ijc,ijc->ij", x, y) / x.shape[-1]
    tangent = jnp.zeros_like(sigma)
    variances = []
    for layer in layers:
        if isinstance(layer, Conv):
            groups = [(0, 1), (2, 3)] if has_pairs else [(0,), (1,)]
            sigma, tangent = (_filtered(array, groups, layer) for array in (sigma, tangent))
        if isinstance(layer, Conv | Dense):
            sigma = layer.weight_var * sigma + layer.bias_var
            tangent = layer.weight_var * tangent + sigma
        elif isinstance(layer, AvgPool):
            groups = [(0,), (1,), (2,), (3,)]
            sigma, tangent = (_filtered(array, groups, layer) for array in (sigma, tangent))
        elif isinstance(layer, Flatten | GlobalAvgPool):
            sigma, tangent = sigma.mean(), tangent.mean()
        else:
            if of_x is None:
                p = q = jnp.einsum("iijj->ij", sigma) if has_pairs else sigma
            else:
                p, q = of_x[len(variances)], of_y[len(variances)]
            variances.append(p)
            if has_pairs:
                p, q = p[:, None, :, None], q[None, :, None, :]
            sigma, slope = _moments(layer, p, q, sigma)
            tangent = tangent * slope
    return variances if of_x is None else tangent


def ntk(layers, batch):
    """Return a function for the Gram matrix of some images, in blocks of batch × batch."""
    variances_of = jax.jit(jax.vmap(lambda x: _recursion(layers, x, x)))
    of_pair = functools.partial(_recursion, layers)
    of_row = jax.vmap(of_pair, (None, 0, None, 0))
    of_block = jax.jit(jax.vmap(of_row, (0, None, 0, None)))

    def gram(images):
        images = images if images.ndim == 4 else images[:, None]
        parts = [jnp.asarray(part) for part in np.split(images, len(images) // batch)]
        variances = [variances_of(part) for part in parts]
        blocks = {
            (i, j): of_block(parts[i], parts[j], variances[i], variances[j])
            for i in range(len(parts))
            for j in range(i + 1)
        }
        count = range(len(parts))
        return np.block(
            [[blocks[i, j] if i >= j else blocks[j, i].T for j in count] for i in count]
        )

    return gram
