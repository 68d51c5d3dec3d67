"""Gauss rules for any weight, and many integrals of positive functions at once.

The latter go by adaptive Clenshaw–Curtis rules in log x. Their integrands and results are
logarithms, so neither has to lie in float64's range.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from fastntk._runtime.types import Floats, Integers

_DEGREE = 32
_TOLERANCE = 1e-11  # on the last Chebyshev coefficients; the rule's error is far below them
_RESOLVED = 3.0  # a larger step in the logarithm next to the highest sample may hide a peak
_WATCHED = [20, 24, 28, 30, 31, 32]  # Chebyshev coefficients, of which the last three always count
_NOISY = 1e-7  # above this, those three may sink below the noise by chance
_NEGLIGIBLE = 55.0  # e^−55 of the highest sample counts for nothing, even if that peak is narrow
_EPS = np.finfo(np.float64).eps
_FLOOR = -1e300  # stands for the logarithm of zero
_MOST_PIECES = 256  # of one integral in one round; only noise would need more
_ROUNDS = 70  # more halvings than a float64 interval allows


@functools.cache
def _rule() -> tuple[Floats, Floats]:
    """Return nodes on [0, 1], and rows for the integral, the mean, and some coefficients."""
    k = np.arange(_DEGREE + 1)
    ends = np.where(k % _DEGREE, 1.0, 0.5)
    coefficients = np.cos(np.outer(k, k) * np.pi / _DEGREE) * np.outer(ends, ends) * 2 / _DEGREE
    weights = coefficients[:, ::2] @ (1 / (1 - k[::2] ** 2.0))
    columns = np.column_stack([weights, ends / _DEGREE, coefficients[:, _WATCHED]])
    return np.sin(k * np.pi / (2 * _DEGREE)) ** 2, columns.T.copy()


def log_integrals(
    log_integrand: Callable[[Integers, Floats], Floats],
    edges: Floats,
    beside: Floats | None = None,
    sizes: Floats | None = None,
    floors: Floats | None = None,
) -> Floats:
    """Return log ∫ f_i(x) dx from edges[i, 0] to edges[i, −1], for each row i.

    `log_integrand(i, x)` gives log f_i(x), for a column of indices and a row of points for each.
    Edges are positive and do not decrease; between two of them, f has one peak at most. `beside`
    are logarithms of terms to add to the integrals, which spare the work on far smaller ones.
    `sizes` are those of any logarithms that have cancelled in f's, and left their rounding errors.
    `floors` spare work as `beside` do, but are not added.
    """
    nodes, rows_of_rule = _rule()
    # Each total is e^highest·sum, so that a huge logarithm is rounded once, not in each addition.
    highest = np.full(len(edges), _FLOOR) if beside is None else np.maximum(beside, _FLOOR)
    sums = (highest > _FLOOR).astype(np.float64)
    owner, piece = np.nonzero(edges[:, 1:] > edges[:, :-1])
    low, high = edges[owner, piece], edges[owner, piece + 1]
    for _ in range(_ROUNDS):
        if not len(owner):
            sums[sums == 0] = 1.0  # where noise alone made a sample the highest
            return highest + np.log(sums)
        if len(owner) > _MOST_PIECES * (len(edges) + 100):
            break
        width = np.log1p((high - low) / low)
        x = low[:, None] * np.exp(np.outer(width, nodes))
        logs = np.maximum(log_integrand(owner, x) + np.log(x), _FLOOR)
        rows, peak = np.arange(len(owner)), logs.argmax(axis=1)
        top, before, after = logs[rows, peak], abs(peak - 1), _DEGREE - abs(peak + 1 - _DEGREE)
        step = top - np.minimum(logs[rows, before], logs[rows, after])
        rounded = abs(top) if sizes is None else abs(top) + sizes[owner]
        noise = _EPS * (8 * rounded + 100 / width)  # from rounding the logarithms and the nodes
        resolved, previous = step <= _RESOLVED + noise, highest.copy()
        np.maximum.at(highest, owner, top)
        with np.errstate(under="ignore"):
            sums *= np.exp(previous - highest)
            moments = np.einsum("ij,kj->ik", np.exp(logs - top[:, None]), rows_of_rule)
            size = width * np.exp(top - highest[owner])
            moments[noise < _NOISY, 2:-3] = 0.0
            last = abs(moments[:, 2:]).max(axis=1) - noise * moments[:, 1]  # less its own noise
            integral, error = size * moments[:, 0], size * last
            estimate = sums + np.bincount(owner, integral * resolved, len(sums))
            done = resolved & (error <= _TOLERANCE * estimate[owner])
            sums += np.bincount(owner, integral * done, len(sums))
        levels = highest if floors is None else np.maximum(highest, floors)
        split = ~done & (top + step >= levels[owner] - _NEGLIGIBLE)
        middle = (low * np.exp(width / 2))[split]
        owner = np.tile(owner[split], 2)
        low, high = np.concatenate([low[split], middle]), np.concatenate([middle, high[split]])
    raise ArithmeticError("an integral did not converge; please report the call that led here")


def gauss_rule(x: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """Return Gauss's nodes, and weights that add up to 1, from a fine rule by Lanczos's method."""
    basis = [np.sqrt(masses / masses.sum())]
    while len(basis) < count:
        vector = x * basis[-1]
        for earlier in basis * 2:
            vector = vector - (vector * earlier).sum() * earlier
        basis.append(vector / math.sqrt((vector * vector).sum()))
    nodes, vectors = np.linalg.eigh(np.einsum("in,n,jn->ij", basis, x, basis))
    return nodes, vectors[0] ** 2 / math.fsum(vectors[0] ** 2)
