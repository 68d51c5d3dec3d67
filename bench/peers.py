"""The one table of peers: each at its fastest setting that still gives the right answer."""

import functools

import flint
import jax
import jax.numpy as jnp
import mpmath
import numpy as np
from scipy import special, stats
from sklearn.metrics.pairwise import euclidean_distances
from skntk import NeuralTangentKernel

jax.config.update("jax_enable_x64", True)


def _start_flint(order, bits=53):
    flint.ctx.prec, flint.ctx.cap, flint.ctx.threads = bits, order + 1, 2
    return flint.arb_series([0, 1])


def _midpoints(series):
    """Drop the radii, which blow up long before the midpoints do and would make FLINT give up."""
    return flint.arb_series([c.mid() for c in series.coeffs()], prec=flint.ctx.cap)


def _floats(series):
    return np.array([float(c) for c in series.coeffs()])


def flint_network(order, depth, beta=0, **keywords):
    """Return the coefficients of `flint_network_series` at 53 bits, as floats."""
    return _floats(flint_network_series(order, depth, beta, **keywords))


def flint_network_series(
    order, depth, beta=0, bits=53, *, tangent=True, weight_var=2, bias_var=0, residual=False
):
    """Compose a ReLU network's kernel on `arb_series`, on both cores."""
    sigma = _start_flint(order, bits) + bias_var
    pi = flint.arb.pi()
    variance = 1 + flint.arb(bias_var)
    kernel, half = sigma + beta**2, flint.arb(weight_var) / 2
    for _ in range(depth):
        f = sigma if variance == 1 else sigma / variance
        start, slope = f[0], f.derivative()
        kappa0_start = 1 - start.acos() / pi
        kappa1_start = start * kappa0_start + (1 - start**2).sqrt() / pi
        root = _midpoints(_midpoints(1 - f * f).rsqrt())
        kappa0 = _midpoints((slope * root).integral() / pi + kappa0_start)
        branch, factor = (kappa0 * slope).integral() + kappa1_start, kappa0
        if (weight_var, bias_var, residual) != (2, 0, False):
            branch, factor = branch * (half * variance) + bias_var, kappa0 * half + int(residual)
        sigma = _midpoints(sigma + branch if residual else branch)
        variance = (variance * (half + residual) + bias_var).mid()
        if tangent:
            kernel = _midpoints(branch + kernel * factor + beta**2)
    return kernel if tangent else sigma


def _logs(series):
    return np.array([float(c.log()) for c in series.coeffs()])


def _closed_moments(activation, q, covariance, lib):
    """Return E[φφ] and E[φ′φ′] of erf or GELU at variances q, with `lib`'s asin and 1/√x."""
    (p, q), (arcsine, rsqrt, pi) = q, lib
    width = 0.5 if activation == "erf" else 1.0
    square = (p + width) * (q + width)
    inverse = rsqrt(square - covariance * covariance)
    angle = arcsine(covariance, square, inverse)
    if activation == "erf":
        return angle * (2 / pi), inverse * (2 / pi)
    quarter, ratio = angle / (2 * pi) + 0.25, covariance * inverse / (2 * pi)
    product = covariance * (quarter + ratio * ((1 - p * q) / square)) + inverse * (p * q / (2 * pi))
    return product, quarter + ratio * (inverse * inverse + (p + q + 2) / square)


def flint_closed(order, depth, activation, weight_var, bias_var, bits):
    """Compose an erf or GELU network's NTK, and return the logarithms of its coefficients."""

    def arcsine(x, square, inverse):
        return (x.derivative() * inverse).integral() + (x[0] / square.sqrt()).asin()

    sigma = kernel = _start_flint(order, bits) + bias_var
    q, pi = 1 + flint.arb(bias_var), flint.arb.pi()
    on_series = arcsine, lambda x: _midpoints(_midpoints(x).rsqrt()), pi
    on_numbers = lambda x, square, _: (x / square.sqrt()).asin(), flint.arb.rsqrt, pi
    for _ in range(depth):
        product, slope = _closed_moments(activation, (q, q), sigma, on_series)
        sigma = _midpoints(product * weight_var + bias_var)
        kernel = _midpoints(sigma + kernel * slope * weight_var)
        q = (_closed_moments(activation, (q, q), q, on_numbers)[0] * weight_var + bias_var).mid()
    return _logs(kernel)


def flint_tabled(order, layers, bias_var, bits):
    """Compose an NTK from each layer's Σ(0) and its series of w·E[φ′φ′] in Σ − Σ(0).

    Those come free of charge, and the first layer needs no composition.
    """
    rise = _start_flint(order, bits)
    kernel = rise + bias_var
    for k, (start, terms) in enumerate(layers):
        slope = flint.arb_series(terms)
        slope = _midpoints(slope(rise)) if k else slope
        rise = _midpoints((slope * rise.derivative()).integral())
        kernel = _midpoints(rise + start + kernel * slope)
    return _logs(kernel)


def flint_exp_power(order, gamma, sigma):
    """Return the coefficients of `flint_exp_power_series` at 53 bits, as floats."""
    return _floats(flint_exp_power_series(order, gamma, sigma))


def flint_exp_power_series(order, gamma, sigma, bits=53):
    """Take the exponential of the binomial series likewise."""
    power = 2 - 2 * _start_flint(order, bits)
    if gamma != 2:
        power = power ** (gamma / 2)
    return (power / -sigma).exp()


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


def gegenbauer_rule(dim, nodes=2000):
    u, weights = special.roots_gegenbauer(nodes, dim / 2 - 1)
    return u, weights / weights.sum()


def gauss_gegenbauer(kernel, dim, degree, rule):
    """Integrate K·P_ℓ by a rule that is already built, with all P_ℓ from their recurrence."""
    u, weights = rule
    weighted, nodes = kernel(u) * weights, len(u)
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


@functools.partial(jax.jit, static_argnames="depth")
def _jax_ntk(points, depth, beta, weight_var, bias_var, others=None):
    others = points if others is None else others
    sigma = points @ others.T + bias_var
    kernel = sigma + beta**2
    variances = [jnp.sum(rows * rows, axis=1) + bias_var for rows in (points, others)]
    for _ in range(depth):
        product = jnp.outer(*map(jnp.sqrt, variances))
        cosine = jnp.clip(sigma / product, -1, 1)
        kappa0 = 1 - jnp.arccos(cosine) / jnp.pi
        kappa1 = cosine * kappa0 + jnp.sqrt(1 - cosine * cosine) / jnp.pi
        sigma = weight_var / 2 * product * kappa1 + bias_var
        kernel = sigma + weight_var / 2 * kappa0 * kernel + beta**2
        variances = [weight_var / 2 * q + bias_var for q in variances]
    return kernel


@functools.partial(jax.jit, static_argnames="depth")
def _jax_predict(x, y, z, depth, beta, ridge):
    matrix = _jax_ntk(x, depth, beta, 2.0, 0.0) + ridge * jnp.eye(len(x))
    weights = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), y)
    return _jax_ntk(z, depth, beta, 2.0, 0.0, x) @ weights


def jax_predict(x, y, z, depth, beta, ridge):
    """Fit and predict in one compiled function, with the steps of neural-tangents."""
    return _jax_predict(x, y, z, depth, beta, ridge).block_until_ready()


def jax_ntk(points, depth, beta=0.0, weight_var=2.0, bias_var=0.0):
    """Run the plain recursion under `jax.jit` in float64, as neural-tangents does."""
    return _jax_ntk(points, depth, beta, weight_var, bias_var).block_until_ready()


@functools.partial(jax.jit, static_argnames=("depth", "activation"))
def _jax_closed(points, depth, activation, weight_var, bias_var):
    lib = lambda x, square, _: jnp.arcsin(x * jax.lax.rsqrt(square)), jax.lax.rsqrt, jnp.pi
    sigma = kernel = points @ points.T + bias_var
    q = jnp.sum(points * points, axis=1) + bias_var
    for _ in range(depth):
        product, slope = _closed_moments(activation, (q[:, None], q), sigma, lib)
        sigma = weight_var * product + bias_var
        kernel = sigma + weight_var * slope * kernel
        q = weight_var * _closed_moments(activation, (q, q), q, lib)[0] + bias_var
    return kernel


def jax_closed(*arguments):
    """Do likewise for erf or GELU."""
    return _jax_closed(*arguments).block_until_ready()


def laplace_by_scikit_learn(points):
    distances = euclidean_distances(points)
    return np.exp(np.negative(distances, out=distances), out=distances)


# The activations that neural-tangents has no closed form for.
BY_QUADRATURE = {
    name: getattr(jax.nn, name)
    for name in ("tanh", "sigmoid", "silu", "softplus", "elu", "selu", "hard_tanh", "relu6", "mish")
} | {
    "relu2": lambda x: jax.nn.relu(x) ** 2,
    "gelu_tanh": jax.nn.gelu,
    "softsign": jax.nn.soft_sign,
}


@functools.partial(jax.jit, static_argnums=1)
def _jax_by_quadrature(points, activations, weight_vars, bias_var):
    nodes, weights = np.polynomial.hermite_e.hermegauss(25)
    weights = weights / weights.sum()
    tangent = covariance = points @ points.T + bias_var
    for activation, weight_var in zip(activations, weight_vars, strict=True):
        function = BY_QUADRATURE.get(activation, jax.nn.relu)
        both = function, jnp.vectorize(jax.grad(function))
        roots = jnp.sqrt(jnp.diag(covariance))
        along = covariance / roots[:, None]
        across = jnp.sqrt(jnp.maximum(roots**2 - along**2, 0))
        g = along[..., None, None] * nodes[:, None] + across[..., None, None] * nodes
        product, slope = (
            ((f(g) * weights).sum(-1) * (f(roots[:, None] * nodes) * weights)[:, None]).sum(-1)
            for f in both
        )
        covariance = weight_var * product + bias_var
        tangent = covariance + weight_var * slope * tangent
    return tangent


def jax_by_quadrature(*arguments):
    """Take each layer's means by Gauss–Hermite on 25 × 25 nodes, as neural-tangents does."""
    return _jax_by_quadrature(*arguments).block_until_ready()


def numpy_ntk(points, others, depth, beta):
    """Take the recursion of the default network as most people write it."""
    norms = np.outer(*(np.sqrt(np.einsum("ij,ij->i", x, x)) for x in (points, others)))
    covariance = points @ others.T
    tangent = covariance + beta**2
    for _ in range(depth):
        cosine = np.clip(covariance / norms, -1, 1)
        kappa0 = 1 - np.arccos(cosine) / np.pi
        covariance = norms * (cosine * kappa0 + np.sqrt(1 - cosine * cosine) / np.pi)
        tangent = covariance + tangent * kappa0 + beta**2
    return tangent
