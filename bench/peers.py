"""The one table of peers: each at its fastest setting that still gives the right answer."""

import flint
import mpmath
import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist
from skntk import NeuralTangentKernel


def flint_ntk(depth, beta, order):
    """Compose N_depth on `arb_series` at 53 bits, on both cores, with the radii dropped.

    The radii blow up long before the midpoints do, and would make FLINT give up.
    """
    flint.ctx.prec, flint.ctx.cap, flint.ctx.threads = 53, order + 1, 2

    def midpoints(series):
        return flint.arb_series([c.mid() for c in series.coeffs()], prec=order + 1)

    pi, bias = flint.arb.pi(), flint.arb(beta) ** 2
    f = flint.arb_series([0, 1])
    tangent = f + bias
    for _ in range(depth):
        start, slope = f[0], f.derivative()
        kappa0_start = 1 - start.acos() / pi
        kappa1_start = start * kappa0_start + (1 - start**2).sqrt() / pi
        root = midpoints(midpoints(1 - f * f).rsqrt())
        kappa0 = midpoints((slope * root).integral() / pi + kappa0_start)
        f = midpoints((kappa0 * slope).integral() + kappa1_start)
        tangent = midpoints(f + tangent * kappa0 + bias)
    return np.array([float(c) for c in tangent.coeffs()])


def mpmath_ntk(depth, beta, order):
    """Differentiate the closed form numerically, as `mpmath.taylor` does."""

    def value(u):
        tangent = u + beta**2
        for _ in range(depth):
            kappa0 = 1 - mpmath.acos(u) / mpmath.pi
            u = u * kappa0 + mpmath.sqrt(1 - u * u) / mpmath.pi
            tangent = u + tangent * kappa0 + beta**2
        return tangent

    return np.array(mpmath.taylor(value, 0, order), float)


def convolve(a, b):
    return np.convolve(a, b)[: len(a)]


def levy_stable(a, t):
    return stats.levy_stable.pdf(t, a, 1, scale=np.cos(np.pi * a / 2) ** (1 / a))


def gauss_gegenbauer(kernel, dim, degree, nodes=2000):
    """Integrate K·P_ℓ on SciPy's nodes, with all P_ℓ from one pass of their recurrence."""
    u, weights = special.roots_gegenbauer(nodes, dim / 2 - 1)
    weighted = kernel(u) * weights / weights.sum()
    values, previous, current = np.empty(degree + 1), np.zeros(nodes), np.ones(nodes)
    for k in range(degree + 1):
        values[k] = weighted @ current
        previous, current = (
            current,
            ((2 * k + dim - 2) * u * current - k * previous) / (k + dim - 2),
        )
    return values


def scikit_ntk(depth, beta, points):
    """Return N_depth divided by (depth + 1)(1 + β²)."""
    return NeuralTangentKernel(depth=depth, bias=beta)(points)


def laplace_by_cdist(points):
    distances = cdist(points, points)
    return np.exp(np.negative(distances, out=distances), out=distances)
